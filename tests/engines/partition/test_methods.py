import tracemalloc

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.partition import (
    imbalance,
    metis_parts,
    multilevel_parts,
    random_parts,
    stream_parts,
)

METHODS = pytest.mark.parametrize("method", ["metis", "multilevel", "stream", "random"])


def assign(method, network, parts, training=None, batch=1000):
    count, directed = len(network), network.is_directed()
    training = np.zeros(count, bool) if training is None else training
    edges = np.array(sorted(e if directed else sorted(e) for e in network.edges)).reshape(-1, 2)
    if method == "metis":
        return metis_parts(Graph.from_edges(count, *edges.T, directed=directed), parts, training, 0)
    if method == "multilevel":
        graph = Graph.from_edges(count, *edges.T, directed=directed)
        return multilevel_parts(graph, parts, training, 0, coarse_arcs=50)
    if method == "random":
        return random_parts(parts, training, 0)
    batches = [edges[start : start + batch].T for start in range(0, len(edges), batch)]
    return stream_parts(batches[::-1], parts, training)


def cut(network, assignment):
    return np.mean([assignment[u] != assignment[v] for u, v in network.edges])


def communities(directed=False):
    network = nx.planted_partition_graph(8, 100, 0.15, 0.002, seed=0, directed=directed)
    return nx.relabel_nodes(network, dict(enumerate(np.random.default_rng(0).permutation(800))))


@pytest.mark.parametrize("directed", [False, True])
def test_metis_finds_communities_and_streaming_beats_chance(directed):
    network = communities(directed)
    assert cut(network, assign("metis", network, 4)) < 0.09
    assert cut(network, assign("stream", network, 4)) < 0.45
    assert cut(network, assign("random", network, 4)) == pytest.approx(0.75, abs=0.03)


def test_a_shrunken_graph_is_cut_about_as_well_and_always_alike():
    network = nx.convert_node_labels_to_integers(nx.connected_caveman_graph(600, 12))
    network.add_edges_from(nx.gnm_random_graph(len(network), 3000, 0).edges)
    found, by_metis = assign("multilevel", network, 4), assign("metis", network, 4)
    assert not np.array_equal(found, by_metis)
    assert cut(network, found) < 1.1 * cut(network, by_metis)
    assert np.array_equal(found, assign("multilevel", network, 4))


@METHODS
def test_training_vertices_are_shared_out_even_when_they_cluster(method):
    network = nx.convert_node_labels_to_integers(nx.grid_2d_graph(40, 40))
    training = np.arange(1600) < 200
    assignment = assign(method, network, 8, training)
    assert imbalance(assignment, 8) <= 1.03
    assert imbalance(assignment[training], 8) <= 1.1
    assert cut(network, assignment) < (1 if method == "random" else 0.25)


@METHODS
@pytest.mark.parametrize("graphs", [20, pytest.param(500, marks=pytest.mark.exhaustive)])
def test_any_small_graph_gets_balanced_parts(method, graphs):
    rng = np.random.default_rng(0)
    for seed in range(graphs):
        count = int(rng.integers(1, 40))
        network = nx.gnp_random_graph(count, rng.choice([0, 0.05, 0.5, 1]), seed, seed % 2)
        parts, training = int(rng.integers(1, count + 1)), rng.random(count) < rng.random()
        sizes = np.bincount(assign(method, network, parts, training, batch=3))
        assert len(sizes) <= parts
        assert sizes.max() <= 1.03 * count / parts + 2


@METHODS
def test_more_parts_than_vertices_is_refused(method):
    with pytest.raises(Refusal, match="4 parts: the graph has only 3 vertices"):
        assign(method, nx.path_graph(3), 4)


def test_streaming_does_not_depend_on_where_batches_end():
    network = communities()
    assert (
        assign("stream", network, 5, batch=7) == assign("stream", network, 5, batch=10**6)
    ).all()


def test_streaming_keeps_no_batch_that_it_has_read():
    def batches():
        for top in range(2000, 0, -10):
            src = np.repeat(np.arange(top - 10, top, dtype=np.int32), 1000)
            yield src, np.tile(np.arange(2000, 3000, dtype=np.int32), 10)

    stream_parts([], 4, np.zeros(4, bool))
    tracemalloc.start()
    stream_parts(batches(), 4, np.zeros(3000, bool))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000 * 8 / 20
