"""Estimates by random walks, against brute force."""

import random
from math import comb

import networkx as nx
import pytest

from graphmill.engines.mining import walks
from graphmill.engines.mining.pattern import clique, parse_pattern
from tests.engines.mining import directed_oracle as brute
from tests.engines.mining import oracle


def estimate(graph, pattern, induced=False, seed=0, seconds=600, threads=2):
    options = {"induced": induced, "seed": [seed], "seconds": seconds, "threads": threads}
    return walks.estimate_by_walks(graph, pattern, **options)


def assert_near(found, exact):
    """Twice the interval, so that no seed fails by chance."""
    margin = 2 * (found.high - found.value) + 1
    assert abs(found.value - exact) <= margin <= 0.1 * exact + 3


@pytest.fixture(autouse=True)
def fewer_walks(monkeypatch):
    monkeypatch.setattr(walks, "PRECISION", 0.02)


@pytest.mark.parametrize("seed", range(16))
def test_any_pattern_is_estimated_without_bias(seed):
    rng, induced = random.Random(seed), bool(seed % 2)
    pattern = oracle.random_pattern(rng, rng.randint(2, 5), labels=2 * (seed % 4 == 2))
    graph = oracle.graph_with(rng, pattern, 13, 0.5)
    found, _ = estimate(oracle.ranked(graph), pattern, induced, seed)
    assert_near(found, len(oracle.matches(graph, pattern, induced)))


@pytest.mark.parametrize("induced", [False, True])
@pytest.mark.parametrize("text", ["0->1,1->2,2->3,3->0", "0->1,1->0,1->2,0-2", "0->1,0->2,3->0"])
def test_arrows_are_followed(text, induced):
    graph = brute.graph_with(random.Random(1), text, 14, 0.5)
    found, _ = estimate(brute.ranked(graph), parse_pattern(text), induced)
    assert_near(found, len(brute.Written(text).matches(graph, induced)))


def test_long_rows_are_sampled():
    graph = oracle.ranked(nx.complete_bipartite_graph(5, 1000))
    assert_near(estimate(graph, parse_pattern("6-cycle"))[0], comb(5, 3) * comb(1000, 3) * 6)
    assert estimate(graph, parse_pattern("7-cycle"), seconds=0.2)[0].high == 0


def test_cliques_are_met_in_order():
    assert_near(estimate(oracle.ranked(nx.complete_graph(40)), clique(6))[0], comb(40, 6))


def test_only_the_seed_decides_unless_time_runs_out():
    graph, house = oracle.ranked(nx.barabasi_albert_graph(300, 6, 0)), parse_pattern("house")
    first = estimate(graph, house)
    assert first == estimate(graph, house, threads=1) != estimate(graph, house, seed=1)
    hurried, taken = estimate(graph, house, seconds=0)
    assert 0 < taken < first[1]
    assert hurried.high - hurried.low > first[0].high - first[0].low


def test_a_star_too_large_for_its_symmetries_comes_from_the_degrees():
    found, taken = estimate(oracle.ranked(nx.complete_graph(30)), parse_pattern("20-star"))
    assert (found, taken) == (walks.Interval(*[30 * comb(29, 20)] * 3), 0)
