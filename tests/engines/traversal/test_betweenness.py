import itertools

import igraph
import networkx as nx
import numpy as np
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.betweenness import Dependencies, pick_sources, scale
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.level_sync import LevelSyncBrandes
from tests.engines.traversal.graphs import BLOCKINGS, as_array, random_graph, to_networkx


def betweenness(graph, plan=None, *, samples=None, seed=0, weighted=False):
    sources = pick_sources(graph.vertices, samples, seed)
    total = Dependencies(graph, len(sources), plan, weighted=weighted).of(sources)
    return scale(total, len(sources), directed=graph.directed)


def expected(graph, weight=None):
    scores = nx.betweenness_centrality(to_networkx(graph), normalized=False, weight=weight)
    return pytest.approx(as_array(scores, graph.vertices), rel=1e-10, abs=0)


def diamonds(count):
    """A chain with 2^count shortest paths from end to end. Every third vertex is a joint."""
    joints = 3 * np.arange(count)
    src, dst = np.add.outer([0, 0, 1, 2], joints), np.add.outer([1, 2, 3, 3], joints)
    return Graph.from_edges(3 * count + 1, src.ravel(), dst.ravel())


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_exact_scores_match_networkx(blocking):
    for seed in range(30 if blocking == "none" else 6):
        graph = random_graph(seed, weights=[1.0, 5.0])
        assert betweenness(graph, BlockingPlan(blocking, block_vertices=8)) == expected(graph)


@pytest.mark.parametrize("weights", [[1.0, 2.0, 3.0], np.geomspace(0.01, 10, 99)])
def test_weighted_scores_match_networkx(weights):
    for seed in range(12):
        graph = random_graph(seed, weights=weights)
        assert betweenness(graph, weighted=True) == expected(graph, "weight")


@pytest.mark.parametrize("directed", [False, True])
def test_threads_may_take_a_source_each_or_share_one(directed):
    graph = random_graph(0, vertices=30_000, edges=300_000, directed=directed)
    sources = pick_sources(graph.vertices, 3)
    edges = np.column_stack([graph.sources(), graph.targets]).tolist()
    twin = igraph.Graph(graph.vertices, edges, directed=True)
    scores = np.array(twin.betweenness(sources=sources.tolist()))
    assert scores.any()
    assert np.allclose(
        Dependencies(graph, 3, BlockingPlan(threads=3)).of(sources), scores, 1e-10, 0
    )
    assert np.allclose(
        LevelSyncBrandes(graph, 3, BlockingPlan("none", 3)).dependencies(sources), scores, 1e-10, 0
    )


@pytest.mark.parametrize("directed", [False, True])
def test_sampling_is_unbiased(directed):
    graph = random_graph(1, vertices=9, edges=16, directed=directed)
    dependencies = Dependencies(graph, 2)
    pairs = itertools.combinations(range(9), 2)
    estimates = [scale(dependencies.of(np.array(pair)), 2, directed=directed) for pair in pairs]
    assert np.mean(estimates, axis=0) == expected(graph)
    assert betweenness(graph, samples=100) == expected(graph)


def test_the_seed_decides_the_sample():
    first, again, other = (pick_sources(1000, 50, seed).tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) == 50


@pytest.mark.parametrize("blocking", ["none", "bins"])
def test_path_counts_may_pass_the_largest_float(blocking):
    graph = diamonds(1500)
    through = Dependencies(graph, 1, BlockingPlan(blocking)).of(np.array([0]))
    assert through[3::3] == pytest.approx(graph.vertices - 1 - np.arange(3, graph.vertices, 3))
    graph = diamonds(2100)
    with pytest.raises(Refusal, match="overflowed"):
        scale(Dependencies(graph, 1, BlockingPlan(blocking)).of(np.array([0])), 1, directed=False)


@pytest.mark.parametrize(("weight", "cause"), [(0, "a zero weight"), (-1, "a negative weight")])
def test_lengths_must_be_positive(weight, cause):
    with pytest.raises(Refusal, match=cause):
        betweenness(Graph.from_edges(3, [0, 1], [1, 2], [1, weight]), weighted=True)
