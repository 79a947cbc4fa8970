"""cuGraph and cuDF as far as we use them, on pandas and igraph, with cuGraph's quirks.

It knows only the vertices of its edges, gives rows in any order, marks the unreachable with the
type's maximum, counts paths in 32 bits, and computes in float32 unless the weights are float64.
`test_real_api` holds every signature here to the real one. It says nothing about what cuGraph
itself computes.
"""

import sys
from functools import wraps
from itertools import pairwise
from types import SimpleNamespace

import igraph
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

# The edges that one GPU holds, and whether the workers are joined.
state = SimpleNamespace(capacity=np.inf, joined=False, spread_graphs=0, parquet_reads=0)


class Graph:
    def __init__(self, m_graph=None, directed=False):
        self.directed = directed

    def from_cudf_edgelist(
        self, input_df, source="source", destination="destination", edge_attr=None, weight=None,
        edge_id=None, edge_type=None, renumber=True, store_transposed=False, symmetrize=None,
        vertices=None,
    ):  # fmt: skip
        if len(input_df) > state.capacity:
            raise RuntimeError("CUGRAPH_UNKNOWN_ERROR std::bad_alloc: out_of_memory: RMM failure")
        self._take(input_df, source, destination, weight, spread=False)

    def from_dask_cudf_edgelist(
        self, input_ddf, source="source", destination="destination", edge_attr=None, weight=None,
        edge_id=None, edge_type=None, renumber=True, store_transposed=False,
    ):  # fmt: skip
        from distributed import default_client

        assert state.joined
        if len(input_ddf) > state.capacity * len(default_client().nthreads()):
            raise MemoryError("std::bad_alloc: out_of_memory: RMM failure")
        state.spread_graphs += 1
        self._take(input_ddf.compute(), source, destination, weight, spread=True)

    def _take(self, edges, source, destination, weight, spread):
        ends = edges[[source, destination]].to_numpy()
        assert len(ends)
        assert ends.dtype in (np.int32, np.int64)
        self.ids, inner = np.unique(ends, return_inverse=True)
        self.graph = igraph.Graph(len(self.ids), inner.reshape(-1, 2).tolist(), self.directed)
        self.weights = edges[weight].to_numpy() if weight else None
        self.real = self.weights.dtype if weight else np.float32
        self.spread = spread

    def at(self, vertex):
        return self.ids.tolist().index(vertex)

    def rows(self, column, values, dtype):
        frame = pd.DataFrame({"vertex": self.ids, column: np.asarray(values).astype(dtype)})
        return frame.sample(frac=1, random_state=0)

    def undirected(self):
        if self.directed:
            raise ValueError("input graph must be undirected")
        return self.graph


def _distances(G, source, weights, largest):
    found = G.graph.distances(G.at(source), weights=weights)[0]
    return G.rows("distance", np.minimum(found, largest.max), largest.dtype)


def bfs(G, start=None, depth_limit=None, i_start=None, directed=None, return_predecessors=True):
    return _distances(G, start, None, np.iinfo(np.int32))


def sssp(
    G, source=None, method=None, directed=None, return_predecessors=None, unweighted=None,
    overwrite=None, indices=None, cutoff=None,
):  # fmt: skip
    if G.weights is None:
        raise RuntimeError("sssp needs weights")
    return _distances(G, source, G.weights, np.finfo(G.real))


def weakly_connected_components(G, directed=None, connection=None, return_labels=None):
    return G.rows("labels", 1000 - np.array(G.undirected().components().membership), np.int32)


def core_number(G, degree_type="bidirectional"):
    return G.rows("core_number", G.undirected().coreness(), np.int32)


def triangle_count(G, start_list=None):
    corners = np.array(G.undirected().list_triangles(), int).ravel()
    return G.rows("counts", np.bincount(corners, minlength=len(G.ids)), np.int32)


def pagerank(
    G, alpha=0.85, personalization=None, precomputed_vertex_out_weight=None, max_iter=100,
    tol=1e-05, nstart=None, dangling=None, fail_on_nonconvergence=True,
):  # fmt: skip
    count = len(G.ids)
    G.graph.es["weight"] = 1 if G.weights is None else G.weights.tolist()
    matrix = G.graph.get_adjacency_sparse("weight").astype(G.real)
    totals, restart = np.asarray(matrix.sum(axis=1)).ravel(), np.ones(count, G.real)
    if personalization is not None:
        restart[:] = 0
        restart[list(map(G.at, personalization["vertex"]))] = personalization["values"]
    ranks, converged = np.full(count, 1 / count, G.real), False
    for _ in range(max_iter):
        inflow = (1 - alpha + alpha * ranks[totals == 0].sum()) * restart / restart.sum()
        ranks, old = alpha * (matrix.T @ (ranks / np.where(totals, totals, 1))) + inflow, ranks
        if converged := np.abs(ranks - old).sum() < tol:
            break
    if fail_on_nonconvergence and not converged:
        raise RuntimeError("PageRank failed to converge")
    rows = G.rows("pagerank", ranks, G.real)
    return rows if fail_on_nonconvergence else (rows, converged)


def betweenness_centrality(
    G, k=None, normalized=True, weight=None, endpoints=False, seed=None, random_state=None,
    result_dtype=np.float64,
):  # fmt: skip
    if weight is not None or normalized or endpoints:
        raise NotImplementedError
    sources, others = list(map(G.at, k)), len(G.ids) - 1
    divisors = np.full(len(G.ids), len(k) / others)
    if len(k) != others:
        divisors[sources] = (len(k) - 1) / others
    with np.errstate(invalid="ignore", divide="ignore"):
        values = _dependencies(G.graph, sources).astype(G.real) / (1 if G.directed else 2)
        return G.rows("betweenness_centrality", values / divisors, result_dtype)


def _dependencies(graph, sources):
    """Brandes' algorithm, a row a source, with paths counted in the ids' 32 bits."""
    matrix, depths = np.array(graph.get_adjacency().data), np.array(graph.distances(sources))
    levels = [depths == depth for depth in range(int(depths[np.isfinite(depths)].max()) + 1)]
    paths, sums = levels[0].astype(np.int32), np.zeros(depths.shape)
    for above, level in pairwise(levels):
        paths += level * (paths * above @ matrix).astype(np.int32)
    for below, level in pairwise(levels[:0:-1]):
        sums += level * paths * (np.where(below, (1 + sums) / paths, 0) @ matrix.T)
    return sums.sum(axis=0)


def leiden(G, max_iter=100, resolution=1.0, random_state=None, theta=1.0):
    found = G.undirected().community_leiden("modularity", G.weights, resolution)
    return G.rows("partition", found.membership, np.int32), found.modularity


def _on_one(algorithm):
    @wraps(algorithm)
    def run(G, *arguments, **options):
        assert not G.spread
        return algorithm(G, *arguments, **options)

    return run


def _on_all(algorithm):
    def run(G, *arguments, **options):
        import dask.dataframe as dd

        assert G.spread
        assert state.joined
        found = algorithm(G, *arguments, **options)
        if isinstance(found, tuple):
            return dd.from_pandas(found[0], 2, sort=False), found[1]
        return dd.from_pandas(found, 2, sort=False)

    return run


def read_parquet(file, columns, row_groups, use_pandas_metadata, dataset_kwargs):
    state.parquet_reads += 1
    table = pq.ParquetFile(file).read_row_groups(row_groups, columns)
    return table.to_pandas(ignore_metadata=not use_pandas_metadata)


def from_delayed(dfs):
    import dask.dataframe as dd

    return dd.from_delayed(dfs)


def initialize(comms=None, p2p=False, prows=None, pcols=None, partition_type=1):
    from distributed import default_client

    assert p2p
    assert not state.joined
    state.joined, state.comms = True, SimpleNamespace(client=default_client())
    state.comms.worker_addresses = list(default_client().nthreads())


def get_comms():
    return state.comms if state.joined else None


def destroy():
    state.comms.client.run(int, workers=state.comms.worker_addresses)
    state.joined = False


ALGORITHMS = [
    bfs, sssp, weakly_connected_components, core_number, triangle_count, pagerank,
    betweenness_centrality, leiden,
]  # fmt: skip
MODULES = {
    "cudf": SimpleNamespace(DataFrame=pd.DataFrame, Series=pd.Series, read_parquet=read_parquet),
    "dask_cudf": SimpleNamespace(from_delayed=from_delayed),
    "cugraph": SimpleNamespace(Graph=Graph, **{f.__name__: _on_one(f) for f in ALGORITHMS}),
    "cugraph.dask": SimpleNamespace(**{f.__name__: _on_all(f) for f in ALGORITHMS}),
    "cugraph.dask.comms": SimpleNamespace(
        comms=SimpleNamespace(initialize=initialize, get_comms=get_comms, destroy=destroy)
    ),
}
_undo = []


def install(capacity=np.inf):
    """Make this process a machine with RAPIDS and the emulator for a GPU, until `remove`."""
    import pytest

    from graphmill.tasks.cluster.gpu import paths

    _undo.append(patch := pytest.MonkeyPatch())
    patch.setenv("GRAPHMILL_CUDA", "emulator")
    patch.setattr(paths, "obstacle", no_obstacle)
    for name, module in MODULES.items():
        patch.setitem(sys.modules, name, module)
    vars(state).update(capacity=capacity, joined=False, spread_graphs=0, parquet_reads=0)


def no_obstacle(path):
    return None


def remove():
    while _undo:
        _undo.pop().undo()
