import random

import igraph
import numpy as np
import pyarrow.parquet as pq
import pytest

from graphmill.engines import stopping
from graphmill.engines.communities.leiden import connected, leiden
from graphmill.engines.communities.merging import merge_opposite_arcs
from graphmill.engines.communities.quality import measure
from graphmill.engines.graph import Graph


def planted(seed, vertices, edges, weighted=False, size=25):
    """Groups of `size` with noise between them, a hub, and isolated vertices at the end."""
    rng = np.random.default_rng(seed)
    src, anywhere = rng.integers(vertices, size=(2, edges))
    near = np.minimum(src // size * size + rng.integers(size, size=edges), vertices - 1)
    dst = np.select([rng.random(edges) < 0.7, rng.random(edges) < 0.9], [near, anywhere], 0)
    weights = rng.integers(4, size=edges) ** 3 if weighted else None
    return Graph.from_edges(vertices + 3, src, dst, weights)


def as_igraph(graph):
    once = graph.sources() < graph.targets
    peer = igraph.Graph(graph.vertices, np.c_[graph.sources()[once], graph.targets[once]])
    return peer, None if graph.weights is None else graph.weights[once].tolist()


def igraphs_modularity(graph, resolution=1.0):
    peer, weights = as_igraph(graph)
    random.seed(0)
    found = peer.community_leiden("modularity", weights, resolution, n_iterations=2)
    return peer.modularity(found.membership, weights, resolution)


def assert_connected(graph, communities):
    inside = communities[graph.sources()] == communities[graph.targets]
    kept = Graph.from_edges(graph.vertices, graph.sources()[inside], graph.targets[inside])
    assert len(as_igraph(kept)[0].components()) == len(set(communities.tolist()))


@pytest.mark.parametrize("resolution", [0.1, 1, 8])
@pytest.mark.parametrize("weighted", [False, True])
def test_communities_are_connected_ordered_and_as_good_as_igraphs(weighted, resolution):
    ours, theirs = [], []
    for seed in range(8):
        graph = planted(seed, 60 + 70 * seed, 100 + 300 * seed, weighted)
        found, (peer, weights) = leiden(graph, resolution, seed=seed), as_igraph(graph)
        assert_connected(graph, found)
        sizes = np.bincount(found)
        assert sizes.all()
        assert (np.diff(sizes) <= 0).all()
        ours.append(measure(graph, found, resolution).modularity)
        assert ours[-1] == pytest.approx(peer.modularity(found.tolist(), weights, resolution))
        theirs.append(igraphs_modularity(graph, resolution))
    assert np.mean(ours) > np.mean(theirs) - 0.002


@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_gives_one_result_on_any_number_of_threads(weighted):
    graph = planted(1, 20_000, 200_000, weighted)
    alone = leiden(graph, seed=5, iterations=2)
    for threads in (2, 5):
        assert (leiden(graph, seed=5, iterations=2, threads=threads) == alone).all()
    assert (leiden(graph, seed=6, iterations=2) != alone).any()
    assert_connected(graph, alone)


@pytest.mark.parametrize("name", ["football", "email_eu_core", "as_2009"])
def test_real_graphs_come_within_half_a_per_cent_of_igraph(shared_data, name):
    edges = pq.read_table(shared_data / "communities" / name / "edges.parquet")
    ids, ends = np.unique([edges["src"], edges["dst"]], return_inverse=True)
    graph = Graph.from_edges(len(ids), *ends.reshape(2, -1))
    assert measure(graph, leiden(graph)).modularity > 0.995 * igraphs_modularity(graph)


def test_a_long_path_and_a_star_where_neighbours_move_together():
    steps = np.arange(30_000)
    path = Graph.from_edges(30_001, steps, steps + 1)
    assert measure(path, leiden(path, iterations=2)).modularity > 0.995 * igraphs_modularity(path)
    assert not leiden(Graph.from_edges(30_001, 0 * steps, steps + 1), iterations=2).any()


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_weights_changes_nothing(scale):
    graph = planted(2, 300, 1500, weighted=True)
    scaled = Graph(graph.offsets, graph.targets, graph.weights * scale)
    assert (leiden(scaled) == leiden(graph)).all()
    assert measure(scaled, leiden(graph)).modularity == pytest.approx(
        measure(graph, leiden(graph)).modularity
    )


def test_opposite_arcs_add_up_and_edges_of_no_weight_stay():
    rng = np.random.default_rng(0)
    matrix, present = rng.integers(5, size=(30, 30)), rng.random((30, 30)) < 0.3
    np.fill_diagonal(present, False)
    arcs = Graph.from_edges(30, *np.nonzero(present), matrix[present], directed=True)
    merged, matrix = merge_opposite_arcs(arcs), matrix * present
    assert np.array_equal([merged.sources(), merged.targets], np.nonzero(present | present.T))
    assert np.array_equal(4 * merged.weights, (matrix + matrix.T)[present | present.T])


def test_a_cancelled_search_stops(monkeypatch):
    monkeypatch.setattr(stopping, "_POLL_SECONDS", 0)
    with stopping.stop_when(lambda: True), pytest.raises(stopping.Stopped):
        leiden(planted(0, 20_000, 200_000), iterations=100)


def test_without_edges_every_vertex_is_alone():
    for vertices in (0, 3):
        graph = Graph.from_edges(vertices, [], [])
        assert leiden(graph).tolist() == list(range(vertices))


def test_another_methods_communities_are_split_into_connected_pieces():
    graph = Graph.from_edges(6, [0, 1, 2, 3], [1, 2, 3, 4])
    assert connected(graph, np.array([7, 9, 7, 7, 7, 7])).tolist() == [1, 2, 0, 0, 0, 3]
