import random
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.job import round_robin_roots
from graphmill.engines.mining.listing import list_matches, plan_listing
from graphmill.engines.mining.pattern import parse_pattern
from tests.engines.cuda.support import each_device, open_target
from tests.engines.mining import oracle


def listed(graph, pattern, *, induced=False, target=None, block_items=40, limit=None):
    ranked, blocks = oracle.ranked(graph), []
    listing = plan_listing(ranked, pattern, induced=induced, gpu=bool(target))
    device = target and DeviceGraph(open_target(target), ranked)
    options = {"device": device, "block_items": block_items, "limit": limit}
    count = list_matches(
        listing, ranked, round_robin_roots(len(graph), 0, 1), blocks.append, **options
    )
    rows = [tuple(row) for block in blocks for row in block.tolist()]
    assert count == len(rows)
    assert all(block.size <= block_items for block in blocks)
    return rows


def check_random_listing(seed, target=None):
    rng, induced = random.Random(seed), seed % 2 == 1
    pattern = oracle.random_pattern(rng, rng.randint(2, 6), labels=2 * (seed % 3 == 0))
    graph = oracle.graph_with(rng, pattern, 11, 0.5)
    rows = listed(graph, pattern, induced=induced, target=target, block_items=12)
    assert set(rows) <= set(oracle.embeddings(graph, pattern, induced))
    found = [oracle.edges_of(pattern, row) for row in rows]
    assert len(found) == len(set(found))
    assert set(found) == oracle.matches(graph, pattern, induced)


@pytest.mark.parametrize("seed", [0, 5])
def test_each_match_is_listed_once_in_the_patterns_order(seed):
    check_random_listing(seed)


@each_device
@pytest.mark.parametrize("seed", [0, 2, 5, 10])
def test_cuda_lists_the_same_through_a_tiny_buffer(seed, target):
    check_random_listing(seed, target)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [None, "forward", "reverse"])
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_listings(seed, target):
    check_random_listing(seed, target)


@pytest.mark.parametrize(
    ("text", "target"),
    [("triangle", None), ("triangle", "reverse"), ("9-clique", None), ("8-star", None)],
)
def test_a_limit_stops_a_search_that_would_not_end(text, target):
    rows = listed(nx.complete_graph(300), parse_pattern(text), target=target, limit=23)
    assert len(set(rows)) == 23


def test_large_cliques_and_stars_are_listed():
    graph = nx.complete_graph(11)
    graph.remove_edge(2, 7)
    rows = listed(graph, parse_pattern("9-clique"))
    assert sorted(tuple(sorted(row)) for row in rows) == [
        members for members in combinations(range(11), 9) if not {2, 7} <= set(members)
    ]
    rows = listed(nx.star_graph(9), parse_pattern(",".join(f"{leaf}-8" for leaf in range(8))))
    assert sorted(rows) == [(*leaves, 0) for leaves in combinations(range(1, 10), 8)]


def test_an_error_while_writing_stops_the_kernel_and_is_raised():
    graph, calls = oracle.ranked(nx.complete_graph(30)), []

    def write(block):
        calls.append(block)
        raise OSError("disk full")

    listing, roots = plan_listing(graph, parse_pattern("triangle")), np.arange(30, dtype=np.uint32)
    with pytest.raises(OSError, match="disk full"):
        list_matches(listing, graph, roots, write, block_items=30)
    assert len(calls) == 1
