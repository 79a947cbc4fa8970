"""cuGraph's algorithms on our graphs, under our conventions: an array with one value per vertex.

With a Dask client, `cugraph.dask` distributes the graph over its workers. Otherwise it is on this
process's GPU. A distributed graph cannot have isolated vertices, so they are always left out, and
their values are computed here.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import bfs as cpu_bfs
from graphmill.engines.traversal.checks import check_distances, checked_weights
from graphmill.engines.traversal.pagerank import PageRankProblem
from graphmill.engines.traversal.spmv import Blocking
from graphmill.tasks.cluster.gpu.memory import OutOfMemoryError

# cuGraph counts arcs in the type of the vertex ids, and a cuDF column is no longer than this.
MAX_ARCS = 2_147_483_100
_PIECE_EDGES = 1 << 26
_SUM_TOLERANCE = 1e-3
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class DeviceGraph:
    """A graph in cuGraph, with `weights` for its arcs if they count."""

    def __init__(
        self, graph: Graph, client: Any, weights: Floats | None = None, *, transposed: bool = False
    ) -> None:
        import cugraph

        if graph.arcs > MAX_ARCS and client is None:
            raise OutOfMemoryError(f"{graph.arcs:,} arcs are more than cuGraph holds on one GPU")
        self.id_type = np.int64 if graph.arcs > MAX_ARCS else np.int32
        self._vertices, self._distributed = graph.vertices, client is not None
        sources = graph.sources()
        # cuGraph adds the reverse of an undirected edge itself.
        kept = slice(None) if graph.directed else sources < graph.targets
        ends = {"src": sources, "dst": graph.targets}
        edges = {name: end[kept].astype(self.id_type) for name, end in ends.items()}
        options = {"source": "src", "destination": "dst", "store_transposed": transposed}
        if weights is not None:
            edges["weight"], options["weight"] = weights[kept], "weight"
        self._graph = cugraph.Graph(directed=graph.directed)
        if client is None:
            self._graph.from_cudf_edgelist(_frame(edges), **options)
        else:
            self._graph.from_dask_cudf_edgelist(_distributed_frame(edges, client), **options)

    def call(self, algorithm: str, *arguments: Any, **options: Any) -> Any:
        module = import_module("cugraph.dask" if self._distributed else "cugraph")
        return getattr(module, algorithm)(self._graph, *arguments, **options)

    def values(self, result: Any, column: str, default: Any) -> NDArray[Any]:
        """Rows come in any order, and none comes for an isolated vertex."""
        rows = result.compute() if self._distributed else result
        found = rows[column].to_numpy()
        values = np.full(
            self._vertices, default, np.float64 if found.dtype.kind == "f" else np.int64
        )
        values[rows["vertex"].to_numpy()] = found
        return values


def _frame(columns: dict[str, NDArray[Any]]) -> Any:
    import cudf

    return cudf.DataFrame(columns)


def _distributed_frame(edges: dict[str, NDArray[Any]], client: Any) -> Any:
    """Pieces go from the host to the workers' GPUs, so no one GPU ever holds them all."""
    import dask_cudf

    count, workers = len(edges["src"]), list(client.nthreads())
    size = min(-(-count // (2 * len(workers))), _PIECE_EDGES)
    frames = []
    for number, start in enumerate(range(0, count, size)):
        piece = {name: column[start : start + size] for name, column in edges.items()}
        (sent,) = client.scatter([piece], workers=[workers[number % len(workers)]], hash=False)
        frames.append(client.submit(_frame, sent))
    return dask_cudf.from_delayed(frames)


def _non_isolated(graph: Graph) -> NDArray[np.bool_]:
    """The vertices that have an edge, which are the only ones in cuGraph's results."""
    non_isolated = graph.degrees > 0
    if graph.directed:
        non_isolated[graph.targets] = True
    return non_isolated


def bfs(graph: Graph, source: int, client: Any = None) -> Integers:
    """Hops from the source, or -1."""
    if not graph.degrees[source]:
        return np.where(np.arange(graph.vertices) == source, 0, -1)
    device_graph = DeviceGraph(graph, client)
    depths = device_graph.values(device_graph.call("bfs", source), "distance", -1)
    return np.where(depths == np.iinfo(device_graph.id_type).max, -1, depths)


def sssp(graph: Graph, source: int, client: Any = None) -> Floats:
    """Distances from the source, or infinity. cuGraph's own refuses a graph with no weights."""
    if graph.weights is None or not graph.degrees[source]:
        depths = bfs(graph, source, client)
        return np.where(depths < 0, np.inf, depths)
    check_distances(graph, checked_weights(graph, "sssp"))
    device_graph = DeviceGraph(graph, client, graph.weights)
    distances = device_graph.values(device_graph.call("sssp", source), "distance", np.inf)
    return np.where(distances == np.finfo(np.float64).max, np.inf, distances)


def components(graph: Graph, client: Any = None) -> Integers:
    """For each vertex, the lowest vertex of its weak component. cuGraph's labels are arbitrary."""
    labels = _undirected(graph, client, "weakly_connected_components", "labels", -1)
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    return np.where(labels < 0, np.arange(graph.vertices), firsts[which])


def cores(graph: Graph, client: Any = None) -> Integers:
    return _undirected(graph, client, "core_number", "core_number", 0)


def triangles(graph: Graph, client: Any = None) -> Integers:
    """The triangles that hold each vertex."""
    return _undirected(graph, client, "triangle_count", "counts", 0)


def _undirected(graph: Graph, client: Any, algorithm: str, column: str, default: int) -> Integers:
    """For the algorithms that refuse a directed graph."""
    if not graph.arcs:
        return np.full(graph.vertices, default, np.int64)
    device_graph = DeviceGraph(graph.undirected(), client)
    return device_graph.values(device_graph.call(algorithm), column, default)


def pagerank(problem: PageRankProblem, client: Any = None) -> tuple[Floats, bool]:
    """The ranks, and whether they converged. cuGraph cannot run a set number of iterations."""
    graph, damping = problem.graph, problem.damping
    non_isolated = _non_isolated(graph)
    restarts = problem.restart > 0 if len(problem.restart) else np.ones(graph.vertices, np.bool_)
    known = np.flatnonzero(restarts & non_isolated)
    if not len(known):
        return restarts / float(np.count_nonzero(restarts) or 1), True
    # Without weights it computes in float32, whose rounding is larger than a usual tolerance.
    weights = np.ones(graph.arcs) if graph.weights is None else graph.weights
    device_graph, isolated = (
        DeviceGraph(graph, client, weights, transposed=True),
        restarts & ~non_isolated,
    )
    personalization = {"vertex": known.astype(device_graph.id_type), "values": np.ones(len(known))}
    result, converged = device_graph.call(
        "pagerank",
        alpha=damping,
        personalization=_frame(personalization) if len(problem.restart) else None,
        max_iter=problem.max_iterations,
        # Its tolerance bounds the last change, and ours the error, which isolated vertices add to.
        tol=problem.tolerance / 4 * (1 - damping) ** (2 if isolated.any() else 1),
        fail_on_nonconvergence=False,
    )
    ranks = device_graph.values(result, "pagerank", 0.0)
    # An isolated vertex gets only its share of the teleport mass. The others keep their ratios.
    ranks[isolated] = (1 - damping + damping * ranks[problem.out_weights < 0].sum()) / len(known)
    return ranks / ranks.sum(), bool(converged)


class CugraphDependencies:
    """Like `betweenness.Dependencies`, without weights."""

    blocking: Blocking = "none"
    # Enough for it to search from many sources side by side.
    batch = 1024

    def __init__(self, graph: Graph, client: Any = None) -> None:
        self._non_isolated, self._directed = _non_isolated(graph), graph.directed
        self._known = int(np.count_nonzero(self._non_isolated))
        # With two vertices or fewer, every betweenness is zero.
        self._device_graph = DeviceGraph(graph, client) if self._known > 2 else None

    @classmethod
    def checked(cls, graph: Graph, client: Any = None) -> "CugraphDependencies":
        """cuGraph counts shortest paths in 32 bits, which an 18 × 18 grid silently overflows.

        A source's dependencies sum to the inner vertices of one shortest path to each vertex. That
        is tested from a hub and from the vertex farthest from it, whose paths tend to be the most.
        """
        dependencies = cls(graph, client)
        if not graph.arcs:
            return dependencies
        source = int(graph.degrees.argmax())
        for _ in range(2):
            depths = cpu_bfs(graph, source)
            found = dependencies.of(np.array([source])).sum()
            if not np.isclose(found, (depths[depths > 0] - 1).sum(), rtol=_SUM_TOLERANCE):
                raise Refusal(
                    "betweenness: this graph has more shortest paths than cuGraph can count; "
                    "leave out --engine cugraph"
                )
            source = int(np.where(graph.degrees > 0, depths, -1).argmax())
        return dependencies

    def of(self, sources: Integers) -> Floats:
        """Undoes cuGraph's scaling of a sample, which as in NetworkX differs at the sources."""
        sources = sources[self._non_isolated[sources]]
        count, others = len(sources), self._known - 1
        if self._device_graph is None or not count:
            return np.zeros(len(self._non_isolated))
        if count == others:
            # cuGraph would mistake a sample of this size for all vertices, and misscale it.
            return self.of(sources[:1]) + self.of(sources[1:])
        result = self._device_graph.call(
            "betweenness_centrality", k=sources.tolist(), normalized=False
        )
        scaled = self._device_graph.values(result, "betweenness_centrality", 0.0)
        sums: Floats = scaled * count
        # A single source's own value comes as 0 / 0.
        sums[sources] = scaled[sources] * (count - 1) if count > 1 else 0.0
        return sums * ((1 if self._directed else 2) / others)
