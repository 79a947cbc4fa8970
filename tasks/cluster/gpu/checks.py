"""Every GPU path against the CPU, on small graphs. A check raises if they differ.

As a program it checks the paths that are named, and stops at the first to fail.
"""

import json
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmill.engines.cuda import open_device
from graphmill.engines.graph import Graph
from graphmill.engines.traversal import betweenness, bfs, components, cores, dijkstra, pagerank
from graphmill.engines.traversal.blocking import Plan
from graphmill.engines.traversal.checks import without_weights
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaSearch
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import cugraph_calls, memory

# A row of 1,024 arcs or more is summed by other code than a short one.
_WITH_A_LONG_ROW = 1100
_PLANS = (Plan("none"), Plan("tocab-pull", 1, 256), Plan("tocab-push", 1, 256))
_SOURCE = 1


class Mismatch(Exception):
    """The GPU gave another answer than the CPU."""


def _same(what: str, gpu: ArrayLike, cpu: ArrayLike, tolerance: float = 0.0) -> None:
    found, wanted = np.asarray(gpu), np.asarray(cpu)
    if found.shape != wanted.shape:
        raise Mismatch(f"{what}: the shape is {found.shape}, and {wanted.shape} on the CPU")
    alike = np.isclose(found, wanted, tolerance, tolerance * 1e-3) if tolerance else found == wanted
    if not alike.all():
        raise Mismatch(f"{what}: {np.sum(~alike)} of {alike.size} values differ from the CPU's")


@cache
def _graph(directed: bool, vertices: int = _WITH_A_LONG_ROW) -> Graph:
    """Weighted, with a hub, rows of every length, an island and isolated vertices."""
    rng, main = np.random.default_rng(0), np.arange(1, vertices - 5)
    skewed = 1 + (len(main) * rng.random((2, 4 * vertices)) ** 3).astype(np.int64)
    src = np.r_[main, skewed[0], vertices - 3]
    dst = np.r_[np.full_like(main, 2), skewed[1], vertices - 2]
    return Graph.from_edges(vertices, src, dst, rng.integers(1, 9, len(src)), directed=directed)


def _graphs() -> list[Graph]:
    return [_graph(False), _graph(True)]


def _walks(graph: Graph) -> list[pagerank.Walk]:
    on = partial(pagerank.Walk.on, graph)
    return [on(), on(weighted=True, personalise=[0, _SOURCE])]


def _pagerank() -> None:
    for walk in _walks(_graph(True)):
        for plan in _PLANS:
            found = pagerank.converge(walk, CudaStepper(walk, plan, open_device()))
            _same(f"ranks, {plan.blocking}", found.values, pagerank.pagerank(walk).values, 1e-3)


def _bfs() -> None:
    for graph in map(without_weights, _graphs()):
        for plan in _PLANS[:2]:
            found = CudaSearch(graph, plan, open_device()).run(_SOURCE).depths
            _same(f"depths, {plan.blocking}", found, bfs.bfs(graph, _SOURCE))


def _betweenness() -> None:
    device = open_device()
    for graph in map(without_weights, _graphs()):
        sources = betweenness.pick_sources(graph.vertices, 3)
        wanted = betweenness.Dependencies(graph, len(sources)).of(sources)
        # The number of sources in all decides between a thread block and the grid to each.
        for plan, in_all in [(Plan(), 10**6), *((plan, 1) for plan in _PLANS)]:
            found = CudaDependencies(graph, in_all, plan, device).of(sources)
            _same(f"dependencies, {plan.blocking}", found, wanted, 1e-6)


def _mine() -> None:
    from graphmill.engines.mining.counter import Counter
    from graphmill.engines.mining.cpu.support import SupportCounter
    from graphmill.engines.mining.cuda.runners import DeviceGraph
    from graphmill.engines.mining.job import plan_job
    from graphmill.engines.mining.listing import list_matches, plan_listing
    from graphmill.engines.mining.pattern import parse_pattern
    from graphmill.engines.mining.ranked import RankedGraph

    graph, device = without_weights(_graph(False, 80)), open_device()
    ranked = RankedGraph.of(graph, np.arange(graph.vertices, dtype=np.int32) % 2)
    patterns = {name: parse_pattern(name) for name in ("triangle", "4-cycle", "4-clique")}
    resident = DeviceGraph(device, ranked)

    def answers(gpu: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for per_vertex in (False, True):
            job = plan_job(ranked, patterns, per_vertex=per_vertex, gpu=gpu, chunks=2)
            tally = Counter(job, ranked, device=resident if gpu else None).run(range(job.chunks))
            found |= job.totals(tally) if not per_vertex else {}
        for name, counts in job.vertex_counts(tally, ranked).items():
            found[f"{name} by vertex"] = counts
        blocks: list[Any] = []
        listing = plan_listing(ranked, patterns["triangle"], gpu=gpu)
        roots = np.arange(graph.vertices, dtype=np.uint32)
        list_matches(listing, ranked, roots, blocks.append, device=resident if gpu else None)
        found["listed triangles"] = sorted(np.sort(np.concatenate(blocks)).tolist())
        labelled = parse_pattern("triangle:a,a,b", ("a", "b"))
        found["support"] = (resident if gpu else SupportCounter(ranked)).support(labelled, 1)
        return found

    on_cpu = answers(False)
    for name, value in answers(True).items():
        _same(name, value, on_cpu[name])


def _train() -> None:
    import torch

    from graphmill.engines.gnn import training
    from graphmill.engines.gnn.approximations import Recipe, build_parts
    from graphmill.engines.gnn.labels import Labels, stratified_roles
    from graphmill.engines.gnn.network import Architecture
    from graphmill.engines.gnn.ops import CpuOps, Ops
    from graphmill.engines.gnn.wire import Wire

    graph = without_weights(_graph(False, 80))
    classes = np.arange(graph.vertices, dtype=np.int32) % 3
    features = np.random.default_rng(0).standard_normal((graph.vertices, 8), np.float32)
    parts = build_parts(graph, np.zeros_like(classes), 1, features, Recipe())
    labels = {0: Labels(classes, stratified_roles(classes, 0))}
    # Devices draw dropout's random numbers differently.
    plan = training.Plan(Architecture("gcn", 8, 3, 16), epochs=4, dropout=0)

    def losses(ops: Ops) -> list[float]:
        trainer = training.Trainer(plan, parts, labels, Wire(), ops)
        trainer.fit()
        return [epoch.loss for epoch in trainer.progress.history]

    device = torch.device("cpu" if devices.emulated() else "cuda:0")
    _same("losses", losses(Ops(device)), losses(CpuOps()), 1e-3)


def _load() -> None:
    import pyarrow as pa

    from graphmill.storage.frame_renumbering import FrameRenumberer
    from graphmill.storage.renumbering import HostRenumberer, pack

    gpu, cpu, rng = FrameRenumberer(), HostRenumberer(), np.random.default_rng(0)
    ends = rng.integers(40, size=(2, 3000))
    for columns in (ends * 2**40 - 2**44, [[f"{'éZa🙂'[i % 4]}{i}" for i in end] for end in ends]):
        arrays = [pa.array(column) for column in columns]
        (ids, ranks), (wanted_ids, wanted_ranks) = gpu.number(arrays), cpu.number(arrays)
        _same("ids", ids.to_pylist(), wanted_ids.to_pylist())
        _same("indices", ranks, wanted_ranks)
        _same("ranks", gpu.rank(ids, ids[::-3]), cpu.rank(ids, ids[::-3]))
    keys = pack(*ends)
    for weights in (None, rng.integers(9, size=len(keys)).astype(np.float64)):
        for rule in ("first", "sum", "min", "count"):
            found, wanted = (each.simplify(keys.copy(), weights, rule) for each in (gpu, cpu))
            for field, value in vars(found).items():
                _same(f"{field} by the rule {rule}", value, getattr(wanted, field))
    _parquet(ends, rng.uniform(size=len(keys)))


def _parquet(ends: Any, weights: Any) -> None:
    import tempfile

    import pyarrow as pa
    import pyarrow.parquet as pq

    from graphmill.configs.load import LoadSettings
    from graphmill.storage.files import Location
    from graphmill.storage.readers.frames import on_frames
    from graphmill.storage.readers.input_file import InputFile
    from graphmill.storage.readers.parquet import read_parquet

    times = pa.array(np.arange(len(weights)) * 10**6, pa.timestamp("ms", "UTC"))
    names = [f"é{end}" for end in ends[0]]
    table = pa.table({"src": names, "dst": ends[1], "weight": weights, "time": times})
    with tempfile.TemporaryDirectory() as folder:
        file = Location.of(folder) / "edges.parquet"
        pq.write_table(table, file.url, row_group_size=1000)
        settings = LoadSettings(time="time", since="1970-01-20")
        (piece,) = read_parquet(InputFile.at(file.url, file), settings).pieces
        (found,), (wanted,) = on_frames(piece, "cudf")(1), piece(1)
    for column in ("src", "dst", "weight"):
        _same(column, getattr(found, column).tolist(), getattr(wanted, column).tolist())


def _cugraph(name: str, on_cpu: Callable[..., Any], *arguments: int) -> None:
    for graph in _graphs():
        _same(name, getattr(cugraph_calls, name)(graph, *arguments), on_cpu(graph, *arguments))


def _triangles_by_product(graph: Graph) -> Any:
    graph = graph.undirected()
    matrix = np.zeros((graph.vertices, graph.vertices), np.float32)
    matrix[graph.sources(), graph.targets] = 1
    return (matrix @ matrix * matrix).sum(axis=1) // 2


def _cugraph_pagerank() -> None:
    for walk in (walk for graph in _graphs() for walk in _walks(graph)):
        _same("ranks", cugraph_calls.pagerank(walk)[0], pagerank.pagerank(walk).values, 1e-3)


def _cugraph_betweenness() -> None:
    for graph in (without_weights(_graph(directed, 80)) for directed in (False, True)):
        for samples in (1, 20, None):
            sources = betweenness.pick_sources(graph.vertices, samples)
            wanted = betweenness.Dependencies(graph, len(sources)).of(sources)
            _same(
                "dependencies", cugraph_calls.CugraphDependencies(graph).of(sources), wanted, 1e-3
            )


CHECKS: dict[str, Callable[[], None]] = {
    "load": _load,
    "mine": _mine,
    "pagerank": _pagerank,
    "bfs": _bfs,
    "betweenness": _betweenness,
    "train": _train,
    "cugraph sssp": partial(_cugraph, "sssp", dijkstra.sssp, _SOURCE),
    "cugraph bfs": partial(_cugraph, "bfs", bfs.bfs, _SOURCE),
    "cugraph components": partial(_cugraph, "components", components.components),
    "cugraph cores": partial(_cugraph, "cores", cores.cores),
    "cugraph triangles": partial(_cugraph, "triangles", _triangles_by_product),
    "cugraph pagerank": _cugraph_pagerank,
    "cugraph betweenness": _cugraph_betweenness,
}


def _main(paths: list[str]) -> None:
    from graphmill.tasks.cluster.gpu.verdicts import MARK

    for path in paths:
        problem = None
        try:
            if not devices.emulated():
                memory.share_pool(with_torch=path == "train")
            CHECKS[path]()
        except Exception as error:
            kind = "" if isinstance(error, Mismatch) else f"{type(error).__name__}: "
            problem = kind + " ".join(str(error).split())[:300]
        print(MARK + json.dumps([path, problem]), flush=True)
        if problem:
            return


if __name__ == "__main__":
    _main(sys.argv[1:])
