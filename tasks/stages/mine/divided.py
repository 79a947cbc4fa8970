"""Mining a graph that does not fit one process."""

from collections.abc import Mapping, Sequence

import numpy as np

from graphmill.engines.mining.job import MiningJob, distinct_name, require_64_bits, short_name
from graphmill.engines.mining.terms import Squares, Stars
from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import colour_pieces, divided_counts, findings
from graphmill.tasks.stages.mine.divided_blocks import Ranking, build_blocks, rank_vertices
from graphmill.tasks.stages.mine.divided_counts import Tally
from graphmill.tasks.stages.mine.gpu import gpu_room
from graphmill.tasks.stages.mine.need import Shape, ShapeSum, divides_on_gpu, queries_of, shape_sum
from graphmill.tasks.stages.mine.request import Mined, MiningRequest

# What a task holds for each vertex of its range.
_RANGE_VERTEX_BYTES = 48


def count(context: Context, request: MiningRequest, mined: Mined) -> None:
    """Add the totals to `mined`, and write the table `per_vertex` if it is asked for."""
    settings, queries = context.settings.mine, queries_of(context, request)
    with_arrows = any(query.pattern.directed for query in queries)
    if context.graph.directed and not (with_arrows or settings.uses_events):
        context.warn(findings.DIRECTION_IGNORED)
    formulas = {q.name: f for q in queries if (f := shape_sum(q, settings.per_vertex))}
    shapes = list(dict.fromkeys(shape for f in formulas.values() for shape in f.coefficients))
    gpu = mined.on_gpu = divides_on_gpu(context, queries)
    with Division(context, _RANGE_VERTEX_BYTES, keep_edges=False) as division:
        room = min(division.room, gpu_room(context)) if gpu else division.room
        small = colour_pieces.count_all(division, request, room, gpu=gpu)
        division.ignore_direction()
        with division.timed("prepare", context.seconds):
            ranking = rank_vertices(division)
        tallies, tasks = _count_shapes(division, ranking, shapes, room, gpu=gpu)
        totals = {
            name: sum(tallies[shape].total * times for shape, times in coefficients.items()) // by
            for name, (coefficients, by) in formulas.items()
        }
        totals = {query.name: (totals | small.totals)[query.name] for query in queries}
        job = MiningJob(tuple(queries), (), (), settings.per_vertex, tasks)
        mined.add_job(job, totals, tasks, sum(tally.reused for tally in tallies.values()))
        mined.metrics["counts"] |= {name: totals[name] for name in request.static}
        if settings.motifs:
            census = (name for name in totals if name not in request.static)
            mined.metrics["motifs"] = {short_name(name): totals[name] for name in census}
        mined.shown += findings.counts(job, totals, None)
        colour_pieces.add_results(context, request, small, mined)
        if settings.per_vertex:
            for name, total in (totals | small.totals).items():
                require_64_bits(name, total)
            names = [*totals, *request.timed]
            _write_per_vertex(division, ranking, formulas, tallies, small.arrays, names, mined)


def _count_shapes(
    division: Division, ranking: Ranking, shapes: Sequence[Shape], room: int, *, gpu: bool
) -> tuple[dict[Shape, Tally], int]:
    """Each shape's tally, and the number of tasks that searched for them."""
    tallies: dict[Shape, Tally] = {
        shape: Tally(divided_counts.star_total(ranking, shape.leaves))
        for shape in shapes
        if isinstance(shape, Stars)
    }
    if not (searched := [shape for shape in shapes if not isinstance(shape, Stars)]):
        return tallies, 0
    with division.context.timed("prepare"):
        columns = any(isinstance(shape, Squares) for shape in searched)
        blocks = build_blocks(division, ranking, room, columns=columns)
    tallies.update(divided_counts.count_blocks(division, blocks, searched, room, gpu=gpu).items())
    division.context.scratch.remove("blocks")
    return tallies, len(blocks) * len(searched)


def _write_per_vertex(
    division: Division,
    ranking: Ranking,
    formulas: Mapping[str, ShapeSum],
    tallies: Mapping[Shape, Tally],
    counted: Mapping[str, RangeArray],
    names: Sequence[str],
    mined: Mined,
) -> None:
    """A column for each of `names`: one that is already `counted`, or else by its formula."""
    context, columns = division.context, {}
    with division.timed("kernel", context.seconds):
        by_shape = {
            shape: divided_counts.at_vertices(division, ranking, shape, tally, f"shape-{number}")
            for number, (shape, tally) in enumerate(tallies.items())
        }
        for number, name in enumerate(names):
            if (counts := counted.get(name)) is None:
                counts = division.array(f"counts-{number}", np.int64)
                division.each(_combine, formulas[name], by_shape, counts)
            column = distinct_name(name, context.settings.mine.chosen_patterns())
            columns[column] = ResultColumn(counts, np.int64)
    division.write("per_vertex", columns)
    for name, result in list(columns.items())[: findings.MAX_RANKINGS]:
        best = division.highest(result.array, findings.TOP_VERTICES)
        mined.shown += findings.top_table(context.graph, name, best)


def _combine(
    share: Share, formula: ShapeSum, by_shape: Mapping[Shape, RangeArray], counts: RangeArray
) -> None:
    sums = np.zeros(len(share.vertices), np.uint64)
    for shape, times in formula.coefficients.items():
        sums += by_shape[shape].get(share.number) * np.uint64(times % 2**64)
    counts.put(share.number, sums // np.uint64(formula.divisor))
