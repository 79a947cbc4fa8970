"""Every CUDA kernel against the CPU, and then the GPU's speed beside its peers.

    python benchmarks/gpu.py [--sections check pagerank training mining cugraph]

It needs only a checkout, NumPy, SciPy, Numba, CuPy, PyTorch and PyG, and uses one GPU. With
GRAPHMILL_CUDA=emulator it runs tiny cases on the CPU, which only tests the script.

check     every kernel, training and any cuGraph against the CPU
pagerank  an iteration in each blocking mode beside cuSPARSE, with values of 4 times the L2 cache
training  a step beside PyG
mining    pattern counts beside our CPU kernels on all cores
cugraph   PageRank, BFS, betweenness and triangles beside cuGraph, if it is installed
"""

# ruff: noqa: E402
import argparse
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
if not __package__:
    sys.path[0] = str(ROOT)
if not find_spec("graphmill"):
    # The checkout's folders are the package's parts.
    sys.modules["graphmill"] = ModuleType("graphmill")
    sys.modules["graphmill"].__path__ = [str(ROOT)]

import numpy as np
from scipy import sparse

from benchmarks.harness import Disagreements, Table, Timing, best_of, describe_machine, timed
from graphmill.engines import generators
from graphmill.engines.cuda import Device, open_device
from graphmill.engines.emulation import emulated
from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.machine import available_cores
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Stopped, stop_when
from graphmill.engines.traversal.betweenness import pick_sources
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaBfs
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.engines.traversal.pagerank import PageRankProblem, converge
from graphmill.tasks.cluster.gpu import checks, cugraph_calls, paths

CORES = available_cores()
LABEL = " (EMULATED: no GPU's times)" if emulated() else ""
TINY = {"pagerank_scale": 8, "scale": 6, "vertices": 300, "iterations": 2, "runs": 1}


def has_cugraph() -> bool:
    return not emulated() and find_spec("cugraph") is not None


def check(device: Device, options: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table(f"Against the CPU{LABEL}", {"path": 20, "outcome": 8})
    for path, (_, library) in paths.every().items():
        if library in ("cupy", "torch") or (library == "cugraph" and has_cugraph()):
            try:
                checks.run(path)
                table.row(path, "agrees")
            except checks.Mismatch as mismatch:
                table.row(path, "DIFFERS")
                wrong.append(f"{path}: {mismatch}")


def pagerank(device: Device, options: argparse.Namespace, wrong: Disagreements) -> None:
    # A value takes 4 bytes, so a vertex for each byte of the cache makes them 4 times its size.
    scale = options.pagerank_scale or math.ceil(math.log2(device.cache_bytes))
    graph = generators.uniform(scale, options.degree, threads=CORES)
    walk, count = PageRankProblem.on(graph, iterations=options.iterations), options.iterations
    peer = _library_pagerank(walk, options.runs)
    name = "SciPy" if emulated() else "cuSPARSE"
    table = Table(
        f"Seconds a PageRank iteration{LABEL}: {graph.vertices:,} vertices, {graph.arcs:,} arcs, "
        f"values of {walk.out_weights.nbytes / device.cache_bytes:.2g} times the L2. "
        f"{name} takes {peer.seconds / count:.3g}.",
        {"mode": 10, "build": 8, "iteration": 0, "none / mode": 0, f"{name} / mode": 0},
    )
    plain = None
    for mode in ("none", "tocab-pull", "tocab-push"):
        built = timed(partial(CudaStepper, walk, BlockingPlan(mode, CORES), device))
        # Only the first run starts from the walk's own first shares.
        if np.abs(converge(walk, built.answer).values - peer.answer).sum() > 1e-4:
            wrong.append(f"pagerank: {mode} and {name}")

        def steps(stepper: CudaStepper = built.answer) -> None:
            for _ in range(count):
                stepper.step(0.15 / graph.vertices)

        ours = best_of(options.runs, partial(timed, steps))
        plain = plain or ours
        ratios = plain.against(ours.seconds), peer.against(ours.seconds)
        table.row(mode, built, ours.seconds / count, *ratios)
        del built, steps


def _library_pagerank(walk: PageRankProblem, runs: int) -> Timing:
    """The same iterations on a library's CSR product. Like ours, each sends a sum to the host."""
    graph, xp = walk.graph, np
    rows = np.ones(graph.arcs, np.float32), graph.targets.view(np.int32), graph.offsets
    matrix = sparse.csr_matrix(rows, shape=(graph.vertices,) * 2)
    if not emulated():
        import cupy as xp
        from cupyx.scipy.sparse import csr_matrix

        matrix = csr_matrix(matrix)
    shares = xp.asarray(1 / np.abs(walk.out_weights))
    dangling = xp.asarray(np.flatnonzero(walk.out_weights < 0))

    def iterate() -> Any:
        ranks = xp.full(graph.vertices, 1 / graph.vertices, np.float32)
        for _ in range(walk.expected_iterations):
            inflow = 1 - walk.damping + walk.damping * float(ranks[dangling].sum())
            ranks = matrix @ (ranks * shares)
            ranks *= walk.damping
            ranks += inflow / graph.vertices
        float(ranks[0])  # Waits for the GPU.
        return ranks

    iterate()
    best = best_of(runs, partial(timed, iterate))
    return Timing(best.seconds, best.answer if emulated() else best.answer.get())


def training(device: Device, options: argparse.Namespace, wrong: Disagreements) -> None:
    import torch

    from benchmarks.training import generate, step
    from graphmill.engines.gnn.architecture import Architecture
    from graphmill.engines.gnn.training import TrainingPlan

    data = generate(options.vertices, 20 * options.vertices, 128, 16)
    plan = TrainingPlan(Architecture("gcn", 128, 16, 64), epochs=3 * options.runs + 1)
    print(
        f"\nA training step{LABEL}: {data.graph.vertices:,} vertices, {data.graph.edges:,} edges\n"
    )
    step(data, plan, [CORES], torch.device("cpu" if emulated() else "cuda"))
    torch.cuda.empty_cache()


def mining(device: Device, options: argparse.Namespace, wrong: Disagreements) -> None:
    ranked = RankedGraph.of(generators.kronecker(options.scale, threads=CORES))
    table = Table(
        f"Seconds to count{LABEL}, on a Kronecker graph of scale {options.scale}",
        {"pattern": 10, "matches": 20, "GPU": 8, f"{CORES} threads": 0, "CPU / GPU": 0},
    )
    for name in options.patterns:
        gpu = _count(ranked, name, device, options.limit)
        cpu = _count(ranked, name, None, options.limit)
        if gpu.stopped or cpu.stopped:
            ratio = "" if gpu.stopped else cpu.against(gpu.seconds)
            table.row(name, "not compared", gpu, cpu, ratio)
            continue
        table.row(name, f"{gpu.answer:,}", gpu, cpu, cpu.against(gpu.seconds))
        if gpu.answer != cpu.answer:
            wrong.append(f"{name}: {gpu.answer} on the GPU and {cpu.answer} on the CPU")


def _count(ranked: RankedGraph, name: str, device: Device | None, limit: float) -> Timing:
    job = plan_job(ranked, {name: parse_pattern(name)}, gpu=device is not None)
    resident = DeviceGraph(device, ranked) if device else None
    counter = PatternCounter(job, ranked, threads=CORES, device=resident)
    deadline = time.perf_counter() + limit
    try:
        with stop_when(lambda: time.perf_counter() > deadline):
            return timed(lambda: job.totals(counter.run(range(job.chunks)))[name])
    except Stopped:
        return Timing(limit, stopped=True)


def cugraph(device: Device, options: argparse.Namespace, wrong: Disagreements) -> None:
    if not has_cugraph():
        print("\ncuGraph is not installed, or cannot run under the emulator.")
        return
    beside_cugraph(generators.kronecker(options.scale, threads=CORES), device, options.runs, wrong)


def beside_cugraph(graph: Graph, device: Device, runs: int, wrong: Disagreements) -> None:
    walk, plan = PageRankProblem.on(graph), BlockingPlan(threads=CORES)
    hub = int(graph.degrees.argmax())
    sources = pick_sources(graph.vertices, 64)
    cases: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "pagerank": (
            lambda: converge(walk, CudaStepper(walk, plan, device)).values,
            lambda: cugraph_calls.pagerank(walk)[0],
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
            lambda: _count(RankedGraph.of(graph), "triangle", device, math.inf).answer,
            lambda: cugraph_calls.triangles(graph).sum() // 3,
        ),
    }
    table = Table(
        f"Seconds from the host's graph to the host's answer{LABEL}: {graph.edges:,} edges",
        {"algorithm": 12, "ours": 8, "cuGraph": 8, "cuGraph / ours": 0},
    )
    for name, pair in cases.items():
        mine, theirs = (np.asarray(work()) for work in pair)
        if np.abs(mine - theirs).sum() > (mine.dtype.kind == "f") * 1e-3 * np.abs(mine).sum():
            wrong.append(f"{name}: ours and cuGraph")
        ours, peer = (best_of(runs, partial(timed, work)) for work in pair)
        table.row(name, ours, peer, peer.against(ours.seconds))


SECTIONS = {each.__name__: each for each in (check, pagerank, training, mining, cugraph)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    add("--pagerank-scale", type=int, help="log2 of its vertices (default: by the L2 cache)")
    add("--degree", type=int, default=4, help="edges a vertex in PageRank's graph")
    add("--iterations", type=int, default=20)
    add("--scale", type=int, default=20, help="log2 of the vertices, for mining and cuGraph")
    add("--patterns", nargs="+", default=["triangle", "4-cycle", "4-clique"])
    add("--vertices", type=int, default=1_000_000, help="of the training graph")
    add("--runs", type=int, default=3, help="the best of this many counts")
    add("--limit", type=float, default=25, help="seconds before a count is stopped")
    add("--minutes", type=float, default=6, help="no section starts after this long")
    parser.set_defaults(**TINY if emulated() else {})
    options, start, wrong = parser.parse_args(), time.monotonic(), Disagreements()
    try:
        device = open_device()
    except Refusal as reason:
        parser.error(str(reason))
    print(f"{device.name}{LABEL}; {describe_machine(CORES)}")
    for name in options.sections:
        if time.monotonic() - start > 60 * options.minutes:
            print(f"\n{name} is left out for lack of time: run it alone, with --sections {name}")
        else:
            SECTIONS[name](device, options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
