import networkx as nx
import numpy as np
import pytest

from graphmill.engines.graph import Graph


def rows(graph):
    spans = zip(graph.offsets[:-1], graph.offsets[1:], strict=True)
    return [graph.targets[a:b].tolist() for a, b in spans]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_rows_are_sorted_and_keep_the_first_weight(directed, seed):
    random = np.random.default_rng(seed)
    src, dst = random.integers(12, size=(2, 60))
    weights = random.uniform(size=60)
    expected = nx.empty_graph(14, nx.DiGraph if directed else nx.Graph)
    for a, b, weight in zip(src.tolist(), dst.tolist(), weights, strict=True):
        if a != b and not expected.has_edge(a, b):
            expected.add_edge(a, b, weight=weight)

    graph = Graph.from_edges(14, src, dst, weights, directed=directed)

    reverse = expected.reverse() if directed else expected
    for ours, theirs in ((graph, expected), (graph.transpose(), reverse)):
        assert rows(ours) == [sorted(theirs[v]) for v in range(14)]
        arcs = zip(ours.sources().tolist(), ours.targets.tolist(), strict=True)
        assert ours.weights.tolist() == [theirs[a][b]["weight"] for a, b in arcs]
    assert rows(graph.undirected()) == [sorted(expected.to_undirected()[v]) for v in range(14)]
    assert graph.edges == expected.number_of_edges()


def test_a_graph_may_have_no_edge():
    assert rows(Graph.from_edges(2, [], [])) == [[], []]


@pytest.mark.parametrize("vertex", [-1, 3])
def test_an_edge_outside_the_graph_is_refused(vertex):
    with pytest.raises(ValueError, match="outside"):
        Graph.from_edges(3, [0], [vertex])


def test_threads_build_and_rank_the_same_rows():
    from graphmill.engines.mining.ordering import rank_by_degree

    rng = np.random.default_rng(0)
    src, dst = (rng.random((2, 400_000)) ** 2 * 3000).astype(int)
    weights = rng.random(len(src))
    one, three = (Graph.from_edges(3001, src, dst, weights, threads=n) for n in (1, 3))
    for name in ("offsets", "targets", "weights"):
        assert np.array_equal(getattr(one, name), getattr(three, name))
    (order, csr), (same_order, same) = (rank_by_degree(one, [7], n) for n in (1, 3))
    assert all(map(np.array_equal, (order, *csr), (same_order, *same)))
