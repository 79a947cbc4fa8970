"""The sections of gpu.py that set the GPU beside our CPU kernels, on one Kronecker graph."""

import time
from argparse import Namespace
from functools import cache, partial

import numpy as np

from benchmarks.gpu_checks import require
from benchmarks.gpu_runner import Cases, Figures
from benchmarks.gpu_timing import CORES, beside, kronecker, warm
from benchmarks.harness import Timing, timed
from graphmill.engines.communities.leiden import leiden
from graphmill.engines.communities.quality import measure
from graphmill.engines.cuda import Device, open_device
from graphmill.engines.features.cuda.neighbours import CudaNeighbours
from graphmill.engines.features.neighbours import aggregate, mutual_neighbours
from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Stopped, stop_when
from graphmill.tasks.cluster.gpu.comparison import compare

# As many float32 columns as the stage aggregates at once.
_COLUMNS = 16


@cache
def _directed(scale: int) -> Graph:
    """Each of an edge's two arcs is kept by chance, so some pairs are mutual."""
    graph = kronecker(scale)
    kept = np.random.default_rng(0).random(graph.arcs, np.float32) < 0.5
    src, dst = graph.sources()[kept], graph.targets[kept]
    return Graph.from_edges(graph.vertices, src, dst, directed=True)


@cache
def _ranked(scale: int, directed: bool) -> RankedGraph:
    graph = _directed(scale) if directed else kronecker(scale)
    return RankedGraph.of(graph, directed=directed, threads=CORES)


def mining(options: Namespace) -> Cases:
    def case(name: str) -> Figures:
        ranked = _ranked(options.scale, parse_pattern(name).directed)
        gpu, cpu = (count(ranked, name, each, options.limit) for each in (open_device(), None))
        compared = not gpu.stopped and not cpu.stopped
        if compared:
            compare("matches", str(gpu.answer), str(cpu.answer))
        return beside(gpu, cpu) | {"matches": gpu.answer, "compared": compared}

    return {name: partial(case, name) for name in options.patterns}


def count(ranked: RankedGraph, name: str, device: Device | None, limit: float) -> Timing:
    """Compiling and uploading are not timed."""
    job = plan_job(ranked, {name: parse_pattern(name)}, gpu=device is not None)
    resident = DeviceGraph(device, ranked) if device else None
    counter = PatternCounter(job, ranked, threads=CORES, device=resident)
    deadline = time.perf_counter() + limit
    try:
        with stop_when(lambda: time.perf_counter() > deadline):
            return timed(lambda: job.totals(counter.run(range(job.chunks)))[name])
    except Stopped:
        return Timing(limit, stopped=True)


def features(options: Namespace) -> Cases:
    def neighbours() -> Figures:
        """From the host's block to the host's results. The graph is on the device already."""
        graph, device = kronecker(options.scale), open_device()
        block = np.random.default_rng(0).random((graph.vertices, _COLUMNS), np.float32)
        resident = CudaNeighbours(graph, device)

        def on_gpu() -> list[np.ndarray]:
            uploaded = device.upload(block)
            return [device.download(each) for each in resident.aggregate(uploaded, uploaded)]

        gpu = warm(options.runs, on_gpu)
        cpu = warm(options.runs, partial(aggregate, graph, block, block, CORES))
        compare("means and maxima", gpu.answer, cpu.answer, 1e-6)
        return beside(gpu, cpu) | {"arcs": graph.arcs, "columns": _COLUMNS}

    def mutual() -> Figures:
        """The graph is uploaded, or transposed for the CPU, in each run."""
        graph, device = _directed(options.scale), open_device()
        gpu = warm(options.runs, lambda: CudaNeighbours(graph, device).mutual())
        cpu = warm(options.runs, partial(mutual_neighbours, graph, CORES))
        compare("mutual neighbours", gpu.answer, cpu.answer)
        return beside(gpu, cpu) | {"arcs": graph.arcs}

    return {"neighbours": neighbours, "mutual": mutual}


def communities(options: Namespace) -> Cases:
    require("cugraph")
    from graphmill.tasks.stages.communities.gpu import by_cugraph

    def case() -> Figures:
        graph = kronecker(options.scale)
        gpu = warm(1, partial(by_cugraph, graph, 1.0, 0))
        cpu = warm(1, partial(leiden, graph, threads=CORES))
        return beside(gpu, cpu) | {
            "gpu_modularity": float(measure(graph, gpu.answer).modularity),
            "peer_modularity": float(measure(graph, cpu.answer).modularity),
        }

    return {"leiden": case}
