import networkx as nx
import numpy as np
import pytest

from graphmill.engines.ranking import groups, rings


def found(graph, scores, listed=None):
    src, dst = np.array(graph.edges).T
    listed = np.arange(len(scores)) if listed is None else listed

    def edges_of(vertices):
        touching = np.isin(src, vertices) | np.isin(dst, vertices)
        return src[touching], dst[touching]

    degrees = np.bincount(np.r_[src, dst], minlength=len(scores))
    listed = listed[np.argsort(-scores[listed], kind="stable")]
    return [
        (set(ring.members.tolist()), set(ring.counterparties.tolist()))
        for ring in rings.find_rings(scores, listed, degrees, edges_of)
    ]


def low_scores(count):
    return np.random.default_rng(0).uniform(0, 0.002, count)


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_networkxs_two_edge_connected_components(seed):
    graph = nx.gnm_random_graph(80, 50 + 3 * seed, seed)
    links = nx.to_scipy_sparse_array(graph)
    parts = {frozenset(g.tolist()) for g in groups._bridgeless_components(links)}
    assert parts == {frozenset(c) for c in nx.k_edge_components(graph, 2) if len(c) > 2}


def test_cards_that_share_small_shops_are_a_ring_and_a_chain_store_joins_nobody():
    cards, chain, rng = 2000, 2000, np.random.default_rng(1)
    graph = nx.Graph((card, chain) for card in range(cards))
    graph.add_edges_from((c, shop) for c in range(cards) for shop in rng.integers(2001, 2301, 4))
    first, second, club = range(10), range(10, 18), range(100, 120)
    for members, shops in ((first, range(2001, 2006)), (second, range(2005, 2009))):
        graph.add_edges_from((card, shop) for card in members for shop in shops)
    graph.add_edges_from((card, shop) for card in club for shop in range(2100, 2104))
    scores = low_scores(2301)
    # The model has missed two of the first ring, and suspects loners and a few of the club.
    scores[2:18], scores[30:40], scores[100:104] = 0.9, 0.8, 0.3
    scores[:2], scores[104:120] = 0, 0
    scores[10:18] = 0.6
    assert found(graph, scores, np.arange(cards)) == [
        (set(first), set(range(2001, 2006))),
        (set(second), set(range(2005, 2009))),
    ]


def test_direct_transfers_make_rings_that_stray_edges_do_not_join():
    graph, scores = nx.gnm_random_graph(5000, 15000, 1), low_scores(5000)
    cycle, clique, payers, collector = range(8), range(10, 15), range(20, 26), 26
    nx.add_cycle(graph, cycle)
    graph.add_edges_from(nx.complete_graph(clique).edges)
    graph.add_edges_from([(0, 10), (4, 12), (3, 30), *((payer, collector) for payer in payers)])
    scores[[*cycle, *clique, 30]], scores[list(payers)] = 0.9, 0.5
    # The model has missed one of the cycle, one of the clique, and the collector.
    scores[[6, 14, collector]] = 0
    assert found(graph, scores) == [
        (set(cycle), set()),
        (set(clique), set()),
        (set(payers), {collector}),
    ]


def test_many_suspects_in_a_random_graph_are_no_large_ring():
    scores = low_scores(3000)
    scores[:300] += 0.5
    reported = found(nx.gnm_random_graph(3000, 30000, 0), scores)
    assert sum(len(members) for members, _ in reported) < 30


def test_a_huge_dense_group_is_no_ring_and_equal_scores_give_none():
    graph, scores = nx.complete_graph(150), low_scores(3000)
    scores[:150] = 0.9
    assert found(graph, scores) == []
    assert found(nx.complete_graph(6), np.full(6, 0.5)) == []
