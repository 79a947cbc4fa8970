"""Mining a graph that does not fit one process: which jobs can be divided, and their results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.job import MOTIF, MiningJob, Query, short_name
from graphmill.engines.mining.pattern import Pattern, motifs, shape_name
from graphmill.engines.mining.terms import PivotCliques, Squares, Stars
from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn, require_room
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.data.footprints import least_need, require_graph_fits
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import colour_pieces, divided_counts, findings
from graphmill.tasks.stages.mine.divided_blocks import Ranking, build_blocks, rank_vertices
from graphmill.tasks.stages.mine.divided_counts import Searched, Tally
from graphmill.tasks.stages.mine.request import Mined, MiningRequest

Shape = Searched | Stars

# The whole path's peak. For an edge: the graph (8), and beside it the ranked graph's targets,
# suffix lengths and higher neighbours (20). Taking the direction off an edge needs more.
_EDGE_BYTES, _DIRECTED_EDGE_BYTES, _VERTEX_BYTES = 28, 32, 104
# Counts per vertex, for each pattern: on each thread, and as they are combined and stored.
_THREAD_COUNT_BYTES, _COUNT_BYTES = 16, 56
# What a divided task holds for each vertex of its range.
_RANGE_VERTEX_BYTES = 48
_ONLY_WHOLE = (
    "list",
    "frequent",
    "estimate",
    "explain",
    "triads",
    "temporal_motifs",
    "around",
    "significance",
    "by_direction",
)


class _Formula(NamedTuple):
    """A count as a sum of shapes' counts, each times its coefficient, over a divisor."""

    coefficients: Mapping[Shape, int]
    divisor: int = 1


def is_needed(context: Context, request: MiningRequest) -> bool:
    """Refuses a job that neither fits nor can be divided."""
    loaded, need = context.graph, colour_pieces.whole_need(context, request)
    if context.settings.mine.uses_edges:
        need = max(need, _whole_need(context, request))
    if obstacle := _obstacle(context, request):
        what = f"mine: {obstacle} cannot be divided, and on {loaded.edges:,} edges it"
        advice = "count only cliques, 4-cycles, stars and patterns of 3 vertices"
        least = least_need(loaded, "mine") if context.settings.mine.uses_edges else None
        require_room(context, what, need, advice, least=least)
        return False
    what = f"mine: a graph of {loaded.edges:,} edges"
    # The driver plans on the whole graph, and each worker then holds it too.
    tighter_here = context.cluster.room(driver=True) < context.cluster.room()
    if loaded.edges and context.must_divide(what, need, driver=tighter_here):
        return True
    require_graph_fits(context, "mine")
    return False


def count(context: Context, request: MiningRequest, mined: Mined) -> None:
    """Add the totals to `mined`, and write the table `per_vertex` if it is asked for."""
    settings, queries = context.settings.mine, _queries(context, request)
    with_arrows = any(query.pattern.directed for query in queries)
    if context.graph.directed and not (with_arrows or settings.uses_events):
        context.warn(findings.DIRECTION_IGNORED)
    if context.cluster.device == "gpu":
        context.note("divided mining runs on the CPU")
    formulas = {q.name: f for q in queries if (f := _formula(q, settings.per_vertex))}
    shapes = list(dict.fromkeys(shape for f in formulas.values() for shape in f.coefficients))
    with Division(context, _RANGE_VERTEX_BYTES, keep_edges=False) as division:
        small = colour_pieces.count_all(division, request)
        division.ignore_direction()
        with division.timed("prepare", context.seconds):
            ranking = rank_vertices(division)
        tallies, tasks = _count_shapes(division, ranking, shapes)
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
            _check_fits_64_bits(totals | small.totals)
            names = [*totals, *request.timed]
            _write_per_vertex(division, ranking, formulas, tallies, small.arrays, names, mined)


def _whole_need(context: Context, request: MiningRequest) -> int:
    loaded, settings = context.graph, context.settings.mine
    vertex_bytes = _VERTEX_BYTES
    if settings.per_vertex:
        threads = context.cluster.pool(small=True).threads
        patterns = len(_queries(context, request))
        vertex_bytes += patterns * (_COUNT_BYTES + threads * _THREAD_COUNT_BYTES)
    edge_bytes = _DIRECTED_EDGE_BYTES if loaded.directed else _EDGE_BYTES
    return edge_bytes * loaded.edges + vertex_bytes * loaded.vertices


def _obstacle(context: Context, request: MiningRequest) -> str | None:
    """The part of the request that needs the whole graph."""
    settings = context.settings.mine
    for name in _ONLY_WHOLE:
        if getattr(settings, name):
            return f"--{name.replace('_', '-')}"
    for name, timed in request.timed.items():
        if not colour_pieces.can_count(timed.shape):
            return f"the pattern {name!r}"
    for query in _queries(context, request):
        in_pieces = query.pattern.directed and colour_pieces.can_count(query.pattern)
        if _formula(query, False) is None and not in_pieces:
            is_own = query.name in request.static
            return f"the pattern {query.name!r}" if is_own else f"--motifs {settings.motifs}"
    return None


def _queries(context: Context, request: MiningRequest) -> list[Query]:
    settings = context.settings.mine
    census: Mapping[str, Pattern] = motifs(settings.motifs) if settings.motifs else {}
    return [
        *(Query(name, shape, settings.induced, (), 1) for name, shape in request.static.items()),
        *(Query(MOTIF + name, shape, True, (), 1) for name, shape in census.items()),
    ]


def _formula(query: Query, per_vertex: bool) -> _Formula | None:
    pattern = query.pattern
    if not pattern.is_plain:
        return None
    if pattern.size == 2:
        # Either end of an edge is the centre of a star.
        return _Formula({Stars(1, per_vertex): 1}, 2)
    if pattern.is_clique:
        return _Formula({PivotCliques(pattern.size, per_vertex): 1})
    if query.induced:
        open_wedges: dict[Shape, int] = {Stars(2, per_vertex): 1, PivotCliques(3, per_vertex): -3}
        return _Formula(open_wedges) if pattern.size == 3 else None
    if pattern.is_star:
        return _Formula({Stars(pattern.size - 1, per_vertex): 1})
    is_square = pattern.size == 4 and shape_name(pattern) == "4-cycle"
    return _Formula({Squares(per_vertex): 1}) if is_square else None


def _count_shapes(
    division: Division, ranking: Ranking, shapes: Sequence[Shape]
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
        blocks = build_blocks(division, ranking, columns=columns)
    tallies.update(divided_counts.count_blocks(division, blocks, searched).items())
    division.context.scratch.remove("blocks")
    return tallies, len(blocks) * len(searched)


def _check_fits_64_bits(totals: Mapping[str, int]) -> None:
    """No vertex is in more matches than there are, so under this bound nothing wraps."""
    for name, total in totals.items():
        if 2 * total >= 2**64:
            raise Refusal(
                f"{name!r} has too many matches for 64-bit counts per vertex; "
                "its exact total is given without --per-vertex"
            )


def _write_per_vertex(
    division: Division,
    ranking: Ranking,
    formulas: Mapping[str, _Formula],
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
            # A motif keeps its prefix only beside a pattern of the same name.
            is_taken = short_name(name) in context.settings.mine.chosen_patterns()
            columns[name if is_taken else short_name(name)] = ResultColumn(counts, np.int64)
    division.write("per_vertex", columns)
    for name, column in list(columns.items())[: findings.MAX_RANKINGS]:
        best = division.highest(column.array, findings.TOP_VERTICES)
        mined.shown += findings.top_table(context.graph, name, best)


def _combine(
    share: Share, formula: _Formula, by_shape: Mapping[Shape, RangeArray], counts: RangeArray
) -> None:
    sums = np.zeros(len(share.vertices), np.uint64)
    for shape, times in formula.coefficients.items():
        sums += by_shape[shape].get(share.number) * np.uint64(times % 2**64)
    counts.put(share.number, sums // np.uint64(formula.divisor))
