"""The sections of gpu.py that set our traversal kernels beside NVIDIA's libraries."""

import math
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.gpu_checks import require
from benchmarks.gpu_runner import Cases, Figures
from benchmarks.gpu_timing import CORES, beside, kronecker, warm
from benchmarks.harness import Timing, best_of, timed
from graphmill.engines import generators
from graphmill.engines.cuda import open_device
from graphmill.engines.emulation import emulated
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.traversal.betweenness import pick_sources
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaBfs
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.engines.traversal.pagerank import PageRankProblem, converge
from graphmill.tasks.cluster.gpu import cugraph_calls
from graphmill.tasks.cluster.gpu.comparison import Mismatch


def pagerank(options: Namespace) -> Cases:
    device, count = open_device(), options.iterations

    @cache
    def prepared() -> tuple[PageRankProblem, Timing]:
        # A value takes 4 bytes, so a vertex for each byte of the cache makes them 4 times its size.
        scale = options.pagerank_scale or math.ceil(math.log2(device.cache_bytes))
        graph = generators.uniform(scale, options.degree, threads=CORES)
        problem = PageRankProblem.on(graph, iterations=count)
        return problem, _library_pagerank(problem, options.runs)

    def case(mode: str) -> Figures:
        problem, peer = prepared()
        graph = problem.graph
        built = timed(partial(CudaStepper, problem, BlockingPlan(mode, CORES), device))
        # Only the first run starts from the problem's own first shares.
        _require_close("ranks", converge(problem, built.answer).values, peer.answer, 1e-4)

        def steps() -> None:
            for _ in range(count):
                built.answer.step(0.15 / graph.vertices)

        ours = best_of(options.runs, partial(timed, steps))
        each = (Timing(timing.seconds / count) for timing in (ours, peer))
        return beside(*each, "SciPy" if emulated() else "cuSPARSE") | {
            "build_seconds": built.seconds,
            "vertices": graph.vertices,
            "arcs": graph.arcs,
        }

    return {mode: partial(case, mode) for mode in ("none", "tocab-pull", "tocab-push")}


def _library_pagerank(problem: PageRankProblem, runs: int) -> Timing:
    """The same iterations on a library's CSR product. Like ours, each sends a sum to the host."""
    graph, damping, xp = problem.graph, problem.damping, np
    rows = np.ones(graph.arcs, np.float32), graph.targets.view(np.int32), graph.offsets
    matrix = sparse.csr_matrix(rows, shape=(graph.vertices,) * 2)
    if not emulated():
        import cupy as xp
        from cupyx.scipy.sparse import csr_matrix

        matrix = csr_matrix(matrix)
    shares = xp.asarray(1 / np.abs(problem.out_weights))
    dangling = xp.asarray(np.flatnonzero(problem.out_weights < 0))

    def iterate() -> Any:
        ranks = xp.full(graph.vertices, 1 / graph.vertices, np.float32)
        for _ in range(problem.expected_iterations):
            inflow = 1 - damping + damping * float(ranks[dangling].sum())
            ranks = matrix @ (ranks * shares)
            ranks *= damping
            ranks += inflow / graph.vertices
        float(ranks[0])  # Waits for the GPU.
        return ranks

    best = warm(runs, iterate)
    return Timing(best.seconds, best.answer if emulated() else best.answer.get())


def cugraph(options: Namespace) -> Cases:
    """Both sides go from the host's graph to the host's answer."""
    require("cugraph")
    from benchmarks.gpu_graphs import count

    graph, device, plan = kronecker(options.scale), open_device(), BlockingPlan(threads=CORES)
    problem, hub = PageRankProblem.on(graph), int(graph.degrees.argmax())
    sources = pick_sources(graph.vertices, 64)

    def case(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Figures:
        gpu, peer = warm(options.runs, ours), warm(options.runs, theirs)
        is_exact = name in ("bfs", "triangles")
        _require_close(name, gpu.answer, peer.answer, 0 if is_exact else 1e-3)
        return beside(gpu, peer, "cuGraph") | {"edges": graph.edges}

    pairs = {
        "pagerank": (
            lambda: converge(problem, CudaStepper(problem, plan, device)).values,
            lambda: cugraph_calls.pagerank(problem)[0],
        ),
        "bfs": (
            lambda: CudaBfs(graph, plan, device).run(hub).depths,
            lambda: cugraph_calls.bfs(graph, hub),
        ),
        "betweenness": (
            lambda: CudaDependencies(graph, len(sources), plan, device).of(sources),
            lambda: cugraph_calls.CugraphDependencies(graph).of(sources),
        ),
        "triangles": (
            lambda: count(RankedGraph.of(graph), "triangle", device, math.inf).answer,
            lambda: cugraph_calls.triangles(graph).sum() // 3,
        ),
    }
    return {name: partial(case, name, *pair) for name, pair in pairs.items()}


def _require_close(what: str, ours: Any, theirs: Any, tolerance: float) -> None:
    """In the L1 norm, since the least values of a large graph are mostly rounding."""
    distance, size = np.abs(np.subtract(ours, theirs)).sum(), np.abs(ours).sum()
    if not distance <= tolerance * size:
        raise Mismatch(f"{what}: ours and the peer's differ by {distance:.3g} in {size:.3g}")
