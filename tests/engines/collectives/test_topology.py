import networkx as nx
import numpy as np
import pytest

from graphmill.engines.collectives.simulate.routing import Router
from graphmill.engines.collectives.simulate.topology import Link, Topology, mesh, named
from graphmill.engines.errors import Refusal


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("ring", 7, nx.cycle_graph(7)),
        ("torus", 12, nx.grid_graph([3, 4], periodic=True)),
        ("torus:2x3x3", 18, nx.grid_graph([2, 3, 3], periodic=True)),
        ("hypercube", 16, nx.hypercube_graph(4)),
        ("hybrid-cube-mesh", 8, nx.cartesian_product(nx.complete_graph(4), nx.path_graph(2))),
    ],
)
def test_shapes(name, count, expected):
    assert nx.is_isomorphic(nx.MultiGraph(mesh(name, count)), nx.MultiGraph(expected))


def test_twisted_hypercube_has_the_published_distances():
    graph = nx.Graph(mesh("twisted-hypercube", 8))
    assert nx.diameter(graph) == 2
    assert nx.average_shortest_path_length(graph) == pytest.approx(11 / 7)


@pytest.mark.parametrize(
    ("name", "ranks", "words"),
    [
        ("hypercube", 12, "power of two"),
        ("hybrid-cube-mesh", 16, "exactly 8"),
        ("torus:3x3", 8, "multiply"),
        ("torus:axb", 8, "multiply"),
        ("nodes:3", 8, "do not fill"),
        ("star", 8, "no topology 'star'"),
    ],
)
def test_impossible_shapes_are_refused(name, ranks, words):
    with pytest.raises(Refusal, match=words):
        named(name, ranks, 1, 0)


def test_a_disconnected_topology_is_refused():
    with pytest.raises(Refusal, match="no path joins a and c"):
        Topology("halves", 4, "abcd", [Link(0, 1, 1, 0), Link(2, 3, 1, 0)])


@pytest.mark.parametrize("seed", range(3))
def test_routes_are_shortest_and_add_up_to_the_exchange(seed):
    graph = nx.connected_watts_strogatz_graph(14, 4, 0.4, seed=seed)
    router = Router(Topology("g", 14, [*map(str, graph)], [Link(*e, 1, 1) for e in graph.edges]))
    sources, targets = np.divmod(np.arange(14 * 14), 14)
    shares, latency = router.routes(sources, targets)
    hops = nx.floyd_warshall_numpy(graph).ravel()
    assert shares.sum(axis=1) == pytest.approx(hops)
    assert latency == pytest.approx(hops)
    exchange = router.all_to_all(np.arange(14), np.arange(14))
    assert exchange.busy == pytest.approx(shares.sum(axis=0) / 14)
    assert exchange.latency == nx.diameter(graph)


def test_a_fast_detour_beats_a_slow_link():
    links = [Link(0, 1, 1, 0), Link(0, 2, 10, 1), Link(2, 1, 10, 1)]
    _, latency = Router(Topology("t", 3, "abc", links)).routes(np.array([0]), np.array([1]))
    assert latency[0] == 2
