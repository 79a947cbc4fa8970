"""Every GPU path against the CPU, on small graphs. A check raises if they differ.

As a program it checks the paths that are named, and stops at the first to fail.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphmill.engines.cuda import open_device
from graphmill.engines.graph import Graph
from graphmill.engines.traversal import betweenness, bfs, components, cores, dijkstra, pagerank
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import without_weights
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaBfs
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import cugraph_calls, memory
from graphmill.tasks.cluster.gpu.check_runner import RESULT_PREFIX
from graphmill.tasks.cluster.gpu.comparison import Mismatch, compare, sample_graph
from graphmill.tasks.cluster.gpu.paths import every
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.stage import resolved

__all__ = ["CHECKS", "Mismatch", "run"]

_PLANS = (
    BlockingPlan("none"),
    BlockingPlan("tocab-pull", 1, 256),
    BlockingPlan("tocab-push", 1, 256),
)
_SOURCE = 1


def _graphs() -> list[Graph]:
    return [sample_graph(False), sample_graph(True)]


def _pagerank_problems(graph: Graph) -> list[pagerank.PageRankProblem]:
    on = partial(pagerank.PageRankProblem.on, graph)
    return [on(), on(weighted=True, personalise=[0, _SOURCE])]


def _pagerank() -> None:
    for problem in _pagerank_problems(sample_graph(True)):
        for plan in _PLANS:
            actual = pagerank.converge(problem, CudaStepper(problem, plan, open_device()))
            compare(
                f"ranks, {plan.blocking}", actual.values, pagerank.pagerank(problem).values, 1e-3
            )


def _bfs() -> None:
    for graph in map(without_weights, _graphs()):
        for plan in _PLANS[:2]:
            actual = CudaBfs(graph, plan, open_device()).run(_SOURCE).depths
            compare(f"depths, {plan.blocking}", actual, bfs.bfs(graph, _SOURCE))


def _betweenness() -> None:
    device = open_device()
    for graph in map(without_weights, _graphs()):
        sources = betweenness.pick_sources(graph.vertices, 3)
        expected = betweenness.Dependencies(graph, len(sources)).of(sources)
        # The number of sources decides whether each gets a thread block or the whole grid.
        for plan, total_sources in [(BlockingPlan(), 10**6), *((plan, 1) for plan in _PLANS)]:
            actual = CudaDependencies(graph, total_sources, plan, device).of(sources)
            compare(f"dependencies, {plan.blocking}", actual, expected, 1e-6)


def _mine() -> None:
    from graphmill.engines.mining.counter import PatternCounter
    from graphmill.engines.mining.cpu.support import SupportCounter
    from graphmill.engines.mining.cuda.runners import DeviceGraph
    from graphmill.engines.mining.job import plan_job
    from graphmill.engines.mining.listing import list_matches, plan_listing
    from graphmill.engines.mining.pattern import parse_pattern
    from graphmill.engines.mining.ranked import RankedGraph

    graph, device = without_weights(sample_graph(False, 80)), open_device()
    ranked = RankedGraph.of(graph, np.arange(graph.vertices, dtype=np.int32) % 2)
    patterns = {name: parse_pattern(name) for name in ("triangle", "4-cycle", "4-clique")}
    resident = DeviceGraph(device, ranked)

    def results(gpu: bool) -> dict[str, Any]:
        actual: dict[str, Any] = {}
        for per_vertex in (False, True):
            job = plan_job(ranked, patterns, per_vertex=per_vertex, gpu=gpu, chunks=2)
            partial_counts = PatternCounter(job, ranked, device=resident if gpu else None).run(
                range(job.chunks)
            )
            if not per_vertex:
                actual |= job.totals(partial_counts)
        for name, counts in job.vertex_counts(partial_counts, ranked).items():
            actual[f"{name} by vertex"] = counts
        blocks: list[Any] = []
        listing = plan_listing(ranked, patterns["triangle"], gpu=gpu)
        roots = np.arange(graph.vertices, dtype=np.uint32)
        list_matches(listing, ranked, roots, blocks.append, device=resident if gpu else None)
        actual["listed triangles"] = sorted(np.sort(np.concatenate(blocks)).tolist())
        labelled = parse_pattern("triangle:a,a,b", ("a", "b"))
        actual["support"] = (resident if gpu else SupportCounter(ranked)).support(labelled, 1)
        return actual

    on_cpu = results(False)
    for name, value in results(True).items():
        compare(name, value, on_cpu[name])


def _train() -> None:
    import torch

    from graphmill.engines.distributed.communicator import Communicator
    from graphmill.engines.gnn.aggregation import adjacency_rows, normalise
    from graphmill.engines.gnn.architecture import Architecture
    from graphmill.engines.gnn.labels import Labels, stratified_splits
    from graphmill.engines.gnn.ops import CpuOps, Ops
    from graphmill.engines.gnn.parts import Part
    from graphmill.engines.gnn.training import Trainer, TrainingPlan

    graph = without_weights(sample_graph(False, 80))
    vertices = np.arange(graph.vertices, dtype=np.int32)
    classes = vertices % 3
    features = np.random.default_rng(0).standard_normal((graph.vertices, 8), np.float32)
    adjacency = adjacency_rows(graph, vertices, vertices, graph.vertices, loops=True)
    operator = normalise(adjacency, "gcn", graph.degrees, graph.degrees)
    parts = [Part(0, vertices, operator @ features, operator)]
    labels = {0: Labels(classes, stratified_splits(classes, 0))}
    # Devices draw dropout's random numbers differently.
    plan = TrainingPlan(Architecture("gcn", 8, 3, 16), epochs=4, dropout=0)

    def losses(ops: Ops) -> list[float]:
        trainer = Trainer(plan, parts, labels, Communicator(), ops)
        trainer.fit()
        return [epoch.loss for epoch in trainer.progress.history]

    device = torch.device("cpu" if devices.emulated() else "cuda:0")
    compare("losses", losses(Ops(device)), losses(CpuOps()), 1e-3)


def _trees() -> None:
    """A GPU draws other samples of rows, so only the quality of its trees can be compared."""
    from graphmill.engines.ranking import trees

    rng = np.random.default_rng(0)
    features = rng.standard_normal((3000, 6), np.float32)
    is_positive = (features[:, 0] > 0) & (features[:, 1] > 0)
    features[rng.random(features.shape) < 0.02] = np.nan
    train, val, test = (trees.Examples(features[at::3], is_positive[at::3]) for at in range(3))

    def precision(gpu: bool) -> float:
        """Among as many of the best as there are positives."""
        margins = trees.margins(trees.fit_classifier(train, val, 0, 1, gpu), test.features, 1)
        return float(test.targets[np.argsort(-margins)[: test.targets.sum()]].mean())

    actual, expected = precision(not devices.emulated()), precision(False)
    if actual < 0.95 * expected:
        raise Mismatch(f"the precision is {actual:.3f}, and {expected:.3f} on the CPU")


def _load() -> None:
    import pyarrow as pa

    from graphmill.storage.frame_renumbering import FrameRenumberer
    from graphmill.storage.renumbering import HostRenumberer, pack

    gpu, cpu, rng = FrameRenumberer(), HostRenumberer(), np.random.default_rng(0)
    ends = rng.integers(40, size=(2, 3000))
    for columns in (ends * 2**40 - 2**44, [[f"{'éZa🙂'[i % 4]}{i}" for i in end] for end in ends]):
        arrays = [pa.array(column) for column in columns]
        (ids, ranks), (expected_ids, expected_ranks) = gpu.number(arrays), cpu.number(arrays)
        compare("ids", ids.to_pylist(), expected_ids.to_pylist())
        compare("indices", ranks, expected_ranks)
    keys = pack(*ends)
    for weights in (None, rng.integers(9, size=len(keys)).astype(np.float64)):
        for rule in ("first", "sum", "min", "count"):
            actual, expected = (each.simplify(keys.copy(), weights, rule) for each in (gpu, cpu))
            for field, value in vars(actual).items():
                compare(f"{field} by the rule {rule}", value, getattr(expected, field))
    _parquet(ends, rng.uniform(size=len(keys)))


def _parquet(ends: Any, weights: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from graphmill.configs.load import LoadSettings
    from graphmill.storage.files import Location
    from graphmill.storage.readers.formats.detect import open_edges
    from graphmill.storage.readers.input_file import InputFile
    from graphmill.storage.readers.tables.frames import on_frames

    times = pa.array(np.arange(len(weights)) * 10**6, pa.timestamp("ms", "UTC"))
    names = [f"é{end}" for end in ends[0]]
    table = pa.table({"src": names, "dst": ends[1], "weight": weights, "time": times})
    with tempfile.TemporaryDirectory() as folder:
        file = Location.of(folder) / "edges.parquet"
        pq.write_table(table, file.url, row_group_size=1000)
        settings = LoadSettings(time="time", since="1970-01-20")
        (piece,) = open_edges(InputFile.at(file.url, file), settings).pieces
        (actual,), (expected,) = on_frames(piece, "cudf")(1), piece(1)
    for column in ("src", "dst", "weight"):
        compare(column, getattr(actual, column).tolist(), getattr(expected, column).tolist())


def _cugraph(name: str, on_cpu: Callable[..., Any], *arguments: int) -> None:
    on_gpu = getattr(cugraph_calls, name)
    for graph in _graphs():
        compare(name, on_gpu(graph, *arguments), on_cpu(graph, *arguments))


def _triangles_by_product(graph: Graph) -> Any:
    graph = graph.undirected()
    matrix = np.zeros((graph.vertices, graph.vertices), np.float32)
    matrix[graph.sources(), graph.targets] = 1
    return (matrix @ matrix * matrix).sum(axis=1) // 2


def _cugraph_pagerank() -> None:
    for problem in (problem for graph in _graphs() for problem in _pagerank_problems(graph)):
        compare(
            "ranks", cugraph_calls.pagerank(problem)[0], pagerank.pagerank(problem).values, 1e-3
        )


def _cugraph_betweenness() -> None:
    for graph in (without_weights(sample_graph(directed, 80)) for directed in (False, True)):
        for samples in (1, 20, None):
            sources = betweenness.pick_sources(graph.vertices, samples)
            expected = betweenness.Dependencies(graph, len(sources)).of(sources)
            compare(
                "dependencies", cugraph_calls.CugraphDependencies(graph).of(sources), expected, 1e-3
            )


CHECKS: dict[str, Callable[[], None]] = {
    "load": _load,
    "mine": _mine,
    "pagerank": _pagerank,
    "bfs": _bfs,
    "betweenness": _betweenness,
    "train": _train,
    "trees": _trees,
    "cugraph sssp": partial(_cugraph, "sssp", dijkstra.sssp, _SOURCE),
    "cugraph bfs": partial(_cugraph, "bfs", bfs.bfs, _SOURCE),
    "cugraph components": partial(_cugraph, "components", components.components),
    "cugraph cores": partial(_cugraph, "cores", cores.cores),
    "cugraph triangles": partial(_cugraph, "triangles", _triangles_by_product),
    "cugraph pagerank": _cugraph_pagerank,
    "cugraph betweenness": _cugraph_betweenness,
}


def run(path: str) -> None:
    if path in CHECKS:
        return CHECKS[path]()
    return resolved(registry.stages()[every()[path].stage].gpu_paths[path].check)()


def _main(paths: list[str]) -> None:
    for path in paths:
        problem = None
        try:
            if not devices.emulated():
                memory.share_pool(with_torch=every()[path].library == "torch")
            run(path)
        except Exception as error:
            kind = "" if isinstance(error, Mismatch) else f"{type(error).__name__}: "
            problem = kind + " ".join(str(error).split())[:300]
        print(RESULT_PREFIX + json.dumps([path, problem]), flush=True)
        if problem:
            return


if __name__ == "__main__":
    _main(sys.argv[1:])
