"""The kernels for arrows, local bitmaps and blocks against the CPU's, on a small graph."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from graphmill.engines.cuda import open_device
from graphmill.engines.edge_blocks import pair_keys
from graphmill.engines.graph import Graph
from graphmill.engines.mining import blocks_cliques, blocks_squares
from graphmill.engines.mining.blocks import MAX_GPU_CLIQUE, Rows, VertexCounts
from graphmill.engines.mining.costs import MAX_GPU_LOCAL
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cuda import blocks
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.formulas import Formula, PatternCompiler
from graphmill.engines.mining.job import MiningJob, assemble, plan_job
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.planner import enumerations
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.tasks.cluster.gpu.comparison import compare

_ROOM = 1 << 17


def _graph(vertices: int) -> RankedGraph:
    """A hub that is adjacent to all, two smaller ones, and a dense core."""
    rng = np.random.default_rng(0)
    src, dst = (vertices * rng.random((2, 3 * vertices)) ** 3).astype(np.int64)
    spokes = np.r_[:vertices, : vertices // 2, : vertices // 5]
    hubs = np.repeat([0, 1, 2], [vertices, vertices // 2, vertices // 5])
    graph = Graph.from_edges(vertices, np.r_[src, hubs], np.r_[dst, spokes], directed=True)
    return RankedGraph.of(graph, directed=True)


def _results(job: MiningJob, graph: RankedGraph, gpu: bool) -> dict[str, list[int]]:
    device = DeviceGraph(open_device(), graph) if gpu else None
    counts = PatternCounter(job, graph, device=device).run(range(job.chunks))
    columns = job.vertex_counts(counts, graph) if job.per_vertex else {}
    return {name: [total, *columns.get(name, ())] for name, total in job.totals(counts).items()}


def _check_job(gpu_job: MiningJob, graph: RankedGraph) -> None:
    patterns = {query.name: query.pattern for query in gpu_job.queries}
    expected = _results(plan_job(graph, patterns, per_vertex=gpu_job.per_vertex), graph, gpu=False)
    for name, found in _results(gpu_job, graph, gpu=True).items():
        compare(name, found, expected[name])


def arrows() -> None:
    graph = _graph(80)
    patterns = {name: parse_pattern(name) for name in ("feed-forward", "directed-3-cycle")}
    _check_job(plan_job(graph, patterns, per_vertex=True, gpu=True, chunks=2), graph)


def bitmaps() -> None:
    """A diamond is searched down from roots of every width. The largest falls back to lists."""
    graph = _graph(MAX_GPU_LOCAL + 20)
    for name, per_vertex in (("4-clique", False), ("diamond", True)):
        pattern = parse_pattern(name)
        options = enumerations(pattern.weighted() if per_vertex else pattern)
        plan = max((option.plan for option in options), key=lambda plan: plan.loops[1].below)
        formula: Formula = {replace(plan, local_graph=True): Fraction(1)}
        request = (name, pattern, False, formula)
        _check_job(assemble(PatternCompiler(graph, gpu=True), [request], per_vertex, 2), graph)


def divided() -> None:
    graph, device, bounds = _graph(80), open_device(), (0, 50, 75, 80)
    src = np.repeat(np.arange(graph.vertices, dtype=np.uint32), graph.degrees)
    dst = graph.csr.targets

    def rows(number: int) -> Rows:
        block = range(*bounds[number : number + 2])
        own = (src >= block.start) & (src < block.stop) & (src < dst)
        return Rows.of(pair_keys(src[own], dst[own]), block)

    def columns(number: int) -> blocks_squares.Columns:
        own = (dst >= bounds[number]) & (dst < bounds[number + 1])
        return pair_keys(src[own], dst[own])

    def results(count: Callable[..., int]) -> list[int]:
        sums = np.zeros(graph.vertices, np.uint64)

        def emit(found: VertexCounts) -> None:
            sums[found.vertices] += found.counts

        return [count(emit=emit), *sums.tolist()]

    for number in range(len(bounds) - 1):
        for size in range(3, MAX_GPU_CLIQUE + 1):
            given = rows(number), size, rows, bounds
            compare(
                f"{size}-clique by blocks",
                results(partial(blocks.count_cliques, device, *given, room=_ROOM)),
                results(partial(blocks_cliques.count_cliques, *given, room=_ROOM, threads=1)),
            )
        compare(
            "4-cycle by blocks",
            results(partial(blocks.count_squares, device, number, columns, bounds)),
            results(partial(blocks_squares.count_squares, number, columns, bounds, threads=1)),
        )
