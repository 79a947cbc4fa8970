"""Our conventions on top of cuGraph's, against NetworkX. A stand-in plays cuGraph."""

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.graph import Graph
from graphmill.engines.traversal.pagerank import PageRankProblem
from graphmill.tasks.cluster.gpu import checks, cugraph_calls, paths
from tests.engines.traversal.graphs import as_array, random_graph, to_networkx

pytestmark = pytest.mark.usefixtures("rapids")
GRAPHS = {
    "undirected": random_graph(0, vertices=30, edges=40, weights=[0.0, 1.0, 2.5]),
    "directed": random_graph(1, vertices=30, edges=45, weights=[0.0, 1.0, 2.5]),
    "unweighted": random_graph(3, vertices=25, edges=30),
    "one edge": Graph.from_edges(3, [2], [1]),
    "a wedge": Graph.from_edges(4, [0, 1], [1, 3]),
    "no edge": Graph.from_edges(2, [], []),
}


@pytest.fixture(params=GRAPHS)
def pair(request):
    graph = GRAPHS[request.param]
    twin = to_networkx(graph)
    assert list(nx.isolates(twin))
    return graph, twin


def test_distances_from_every_source(pair):
    graph, twin = pair
    for source in twin:
        hops = as_array(nx.single_source_shortest_path_length(twin, source), len(twin), -1)
        lengths = as_array(nx.single_source_dijkstra_path_length(twin, source), len(twin), np.inf)
        np.testing.assert_array_equal(cugraph_calls.bfs(graph, source), hops)
        np.testing.assert_array_equal(cugraph_calls.sssp(graph, source), lengths)


def test_what_ignores_direction(pair):
    graph, twin = pair[0], pair[1].to_undirected()
    firsts = {vertex: min(part) for part in nx.connected_components(twin) for vertex in part}
    assert dict(enumerate(cugraph_calls.components(graph))) == firsts
    assert dict(enumerate(cugraph_calls.cores(graph))) == nx.core_number(twin)
    assert dict(enumerate(cugraph_calls.triangles(graph))) == nx.triangles(twin)


@pytest.mark.parametrize("restart", ["all", "an isolated one", "both kinds"])
def test_pagerank_is_within_the_tolerance(pair, restart):
    graph, twin = pair
    lone, hub = next(nx.isolates(twin)), max(twin, key=twin.degree)
    chosen = {"all": [], "an isolated one": [lone], "both kinds": [lone, hub]}[restart]
    walk = PageRankProblem.on(
        graph, tolerance=1e-9, weighted=graph.weights is not None, personalise=chosen
    )
    ranks, converged = cugraph_calls.pagerank(walk)
    exact = nx.pagerank(twin, 0.85, dict.fromkeys(chosen, 1) or None, 2000, 1e-14)
    assert converged
    assert np.abs(ranks - as_array(exact, len(twin))).sum() < 1e-9


def test_pagerank_gives_the_ranks_so_far_at_its_limit():
    ranks, converged = cugraph_calls.pagerank(
        PageRankProblem.on(GRAPHS["directed"], max_iterations=2)
    )
    assert (ranks.sum(), converged) == (pytest.approx(1), False)


def test_dependencies_of_samples_of_every_size(pair):
    graph, twin = pair
    dependencies = cugraph_calls.CugraphDependencies.checked(graph)
    order = np.random.default_rng(0).permutation(len(twin))
    for count in range(1, len(twin) + 1):
        summed = nx.betweenness_centrality_subset(twin, order[:count].tolist(), twin)
        wanted = as_array(summed, len(twin)) * (1 if graph.directed else 2)
        np.testing.assert_allclose(dependencies.of(order[:count]), wanted, rtol=1e-5)


def test_a_graph_of_too_many_arcs_is_not_tried_on_one_gpu(monkeypatch):
    monkeypatch.setattr(cugraph_calls, "MAX_ARCS", 10)
    with pytest.raises(MemoryError, match="more than cuGraph holds on one GPU"):
        cugraph_calls.cores(GRAPHS["undirected"])


@pytest.mark.parametrize("path", [p for p in paths.every() if p == "load" or "cugraph" in p])
def test_the_check_passes_the_stand_in_and_fails_it_once_spoiled(path, monkeypatch):
    checks.run(path)
    values = cugraph_calls.DeviceGraph.values
    monkeypatch.setattr(
        cugraph_calls.DeviceGraph, "values", lambda *given: np.roll(values(*given), 3)
    )
    monkeypatch.setattr("pandas.Series.sort_values", lambda self, **_: self)
    with pytest.raises(checks.Mismatch):
        checks.run(path)
