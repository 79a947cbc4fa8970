from collections import Counter
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

from graphmill.engines.mining.rewiring import Significance, rewired
from tests.engines.mining.directed_oracle import as_graph


def arcs(graph):
    return frozenset(zip(graph.sources().tolist(), graph.targets.tolist(), strict=True))


@pytest.mark.parametrize("directed", [False, True])
def test_a_rewiring_keeps_every_degree_and_few_edges(directed):
    graph = as_graph(nx.gnp_random_graph(200, 0.05, seed=1, directed=directed))
    random = rewired(graph, 0, 0)
    assert np.array_equal(random.degrees, graph.degrees)
    assert np.array_equal(random.transpose().degrees, graph.transpose().degrees)
    assert len(arcs(random) & arcs(graph)) < 0.1 * graph.arcs
    assert arcs(rewired(graph, 0, 0)) == arcs(random)
    assert arcs(random) not in {arcs(rewired(graph, 0, 1)), arcs(rewired(graph, 1, 0))}


def test_a_bipartite_graph_keeps_its_sides():
    graph = as_graph(nx.bipartite.random_graph(30, 50, 0.1, seed=1))
    random = arcs(rewired(graph, 0, 0, bipartite=True))
    assert random != arcs(graph)
    assert all((a < 30) != (b < 30) for a, b in random)


@pytest.mark.parametrize(
    "start", [nx.path_graph(6), nx.DiGraph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (4, 0)])]
)
def test_all_graphs_of_the_same_degrees_are_equally_likely(start):
    def ends(edges):
        if start.is_directed():
            return [sorted(side) for side in zip(*edges, strict=True)]
        return sorted(end for edge in edges for end in edge)

    pairs = (permutations if start.is_directed() else combinations)(start, 2)
    possible = sum(ends(edges) == ends(start.edges) for edges in combinations(pairs, start.size()))
    graph = as_graph(start)
    seen = Counter(arcs(rewired(graph, 0, number)) for number in range(40 * possible))
    assert len(seen) == possible > 10
    assert chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("edges", [[], [(0, 1)], [(0, 1), (0, 2)]])
def test_a_graph_with_no_swap_stays_as_it_is(edges):
    graph = nx.empty_graph(3, nx.DiGraph)
    graph.add_edges_from(edges)
    assert arcs(rewired(as_graph(graph), 0, 0)) == set(edges)


def test_z_is_in_sample_deviations_and_absent_without_any():
    assert Significance.of(6, [2, 4, 6]) == Significance(6, 4.0, 2.0, 1.0, 0.5)
    assert Significance.of(6, [2, 2, 2]) == Significance(6, 2.0, 0.0, None, 0.25)
    large = 10**20
    assert Significance.of(large + 6, [large + 2, large + 4, large + 6]).z == 1.0
