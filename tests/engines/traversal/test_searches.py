"""Breadth-first search, shortest paths, components and cores."""

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

from graphmill.engines.errors import Refusal
from graphmill.engines.generators import kronecker
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import UNREACHED, Bfs, bfs
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.components import components
from graphmill.engines.traversal.cores import cores
from graphmill.engines.traversal.delta_stepping import delta_stepping
from graphmill.engines.traversal.dijkstra import sssp
from tests.engines.traversal.graphs import (
    BLOCKINGS,
    as_array,
    grid,
    random_graph,
    to_networkx,
    to_scipy,
)


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_depths_match_networkx(blocking):
    pulled = 0
    for seed in range(30):
        graph = random_graph(seed, vertices=5 + 9 * seed)
        search = Bfs(graph, BlockingPlan(blocking, block_vertices=8))
        for source in (0, int(graph.degrees.argmax())):
            levels = search.run(source)
            expected = nx.single_source_shortest_path_length(to_networkx(graph), source)
            assert np.array_equal(levels.depths, as_array(expected, graph.vertices, UNREACHED))
            assert sorted(levels.order) == sorted(expected)
            assert (np.diff(levels.depths[levels.order]) >= 0).all()
            pulled += levels.pulled
    assert pulled > 30


@pytest.mark.parametrize("directed", [False, True])
def test_threads_share_large_pushed_and_pulled_levels(directed, monkeypatch):
    monkeypatch.setattr("graphmill.engines.traversal.bfs.ALPHA", 2)
    graph = random_graph(5, vertices=150_000, edges=900_000, directed=directed)
    source = int(graph.degrees.argmax())
    levels = Bfs(graph, BlockingPlan(threads=3)).run(source)
    expected = csgraph.dijkstra(to_scipy(graph), indices=source, unweighted=True)
    assert np.array_equal(levels.depths, np.where(np.isinf(expected), UNREACHED, expected))
    assert len(levels.order) == np.isfinite(expected).sum()
    assert levels.pulled


def test_a_long_thin_graph_is_never_pulled():
    levels = Bfs(grid(3000, 3), BlockingPlan(threads=2)).run(0)
    assert np.array_equal(levels.depths, np.add.outer(range(3), range(3000)).ravel())
    assert levels.pulled == 0


@pytest.mark.parametrize("weights", [None, [0.0, 1.0, 2.0], np.geomspace(1e-3, 1e3, 99)])
def test_distances_match_networkx(weights):
    for seed in range(20):
        graph = random_graph(seed, vertices=5 + 20 * seed, weights=weights)
        source = int(graph.degrees.argmax())
        expected = nx.single_source_dijkstra_path_length(to_networkx(graph), source)
        assert np.array_equal(sssp(graph, source), as_array(expected, graph.vertices, np.inf))


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "negative weight"), (np.nan, "unusable"), (1e308, "overflow")]
)
def test_sssp_refuses_weights_that_are_no_lengths(weight, cause):
    with pytest.raises(Refusal, match=cause):
        sssp(Graph.from_edges(3, [0, 1], [1, 2], [1, weight]), 0)


@pytest.mark.parametrize("search", [bfs, sssp])
@pytest.mark.parametrize("source", [-1, 2])
def test_a_source_outside_the_graph_is_refused(search, source):
    with pytest.raises(Refusal, match="not one of the 2 vertices"):
        search(Graph.from_edges(2, [0], [1], [1.0]), source)


def test_components_match_scipy():
    graphs = [random_graph(seed) for seed in range(80)]
    graphs += [random_graph(s, vertices=250_000, edges=200_000 * (1 + s // 2)) for s in range(4)]
    path = np.random.default_rng(0).permutation(200_000)
    graphs += [Graph.from_edges(len(path), path[1:], path[:-1]), Graph.from_edges(3, [], [])]
    for graph in graphs:
        _, labels = csgraph.connected_components(to_scipy(graph), connection="weak")
        _, firsts = np.unique(labels, return_index=True)
        assert np.array_equal(components(graph, threads=3), firsts[labels])


def test_cores_match_networkx():
    for seed in range(30):
        graph = random_graph(seed, vertices=5 + 9 * seed)
        expected = nx.core_number(to_networkx(graph).to_undirected())
        assert np.array_equal(cores(graph), as_array(expected, graph.vertices))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("delta", [None, 1e-4, 0.3, 1e9])
def test_delta_stepping_gives_dijkstras_distances_with_any_buckets(threads, delta):
    weights = np.r_[0, np.random.default_rng(0).random(99)]
    wide = random_graph(1, vertices=40_000, edges=250_000, weights=weights, directed=True)
    # Narrow buckets mean a round for nearly every vertex.
    square = grid(60, 60) if delta == 1e-4 else grid(250, 250)
    lengths = np.resize(weights + 0.01, square.arcs)
    for graph in (wide, Graph(square.offsets, square.targets, lengths, directed=True)):
        source = int(graph.degrees.argmax())
        found = delta_stepping(graph, source, threads, delta)
        # One bucket for everything may be too much work on a grid.
        if found is not None or delta != 1e9:
            assert np.array_equal(found, csgraph.dijkstra(to_scipy(graph), indices=source))


def test_weights_that_no_buckets_suit_go_to_dijkstra():
    leaves = np.arange(1, 2001)
    star = Graph.from_edges(2001, 0 * leaves, leaves, np.geomspace(1e-200, 1e200, 2000))
    assert delta_stepping(star, 0, 1) is None
    assert np.array_equal(sssp(star, 0)[1:], star.weights[:2000])


def test_threads_peel_the_same_cores():
    import igraph

    graph = kronecker(17)
    edges = np.stack([graph.sources(), graph.targets], 1)[graph.sources() < graph.targets]
    expected = igraph.Graph(graph.vertices, edges).coreness()
    assert cores(graph, threads=3).tolist() == expected
