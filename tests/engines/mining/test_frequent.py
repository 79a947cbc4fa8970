import json
import random
from itertools import product

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.graph import Graph
from graphmill.engines.mining.cpu.support import SupportCounter
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.frequent import frequent_patterns
from graphmill.engines.mining.pattern import Pattern, canonical
from graphmill.engines.mining.ranked import RankedGraph
from tests.engines.cuda.support import open_target
from tests.engines.mining import oracle

each_counter = pytest.mark.parametrize(
    "target", [None, "forward", "reverse", pytest.param("gpu", marks=pytest.mark.gpu)]
)


def open_counter(graph, target):
    return DeviceGraph(open_target(target), graph) if target else SupportCounter(graph)


def mine(graph, edges, least, target=None):
    counter, tested = open_counter(graph, target), []

    def test(_, blocks):
        for block in blocks:
            tested.extend(block)
            yield from ((pattern, counter.support(pattern, least)) for pattern in block)

    found = frequent_patterns(graph, edges, least, test)
    assert len(tested) == len(set(tested))
    return found


@each_counter
def test_support_agrees_with_brute_force(target):
    rng = random.Random(1)
    for _ in range(25):
        pattern = oracle.random_pattern(rng, rng.randint(2, 7), labels=rng.randint(1, 3))
        graph = oracle.graph_with(rng, pattern, 22 - pattern.size, 0.3)
        counter, expected = (
            open_counter(oracle.ranked(graph), target),
            oracle.support(graph, pattern),
        )
        assert [counter.support(pattern, n) for n in (1, expected + 1, expected)] == [
            expected,
            0,
            expected,
        ]


def test_the_search_finds_exactly_the_frequent_patterns():
    graph = nx.gnp_random_graph(20, 0.2, seed=2)
    nx.set_node_attributes(graph, dict(enumerate([0] * 9 + [1] * 8 + [2] * 2)), "label")
    shapes = [g for g in nx.graph_atlas_g()[:53] if 1 <= len(g.edges) <= 4 and nx.is_connected(g)]
    patterns = {
        canonical(Pattern.of(shape.edges, labels))
        for shape in shapes
        for labels in product(range(2), repeat=len(shape))
    }
    supports = {pattern: oracle.support(graph, pattern) for pattern in patterns}
    expected = {pattern: support for pattern, support in supports.items() if support >= 3}
    assert mine(oracle.ranked(graph), 4, 3) == expected
    assert 10 < len(expected) < len(patterns)


@pytest.mark.parametrize("target", [None, pytest.param("forward", marks=pytest.mark.exhaustive)])
def test_the_published_supports_of_citeseer(shared_data, target):
    folder = shared_data / "labelled/citeseer_frequent"
    edges, nodes = (
        np.loadtxt(folder / name, np.int32, delimiter=",", skiprows=1)
        for name in ("edges.csv", "nodes.csv")
    )
    labels = np.full(nodes[:, 0].max() + 1, -1, np.int32)
    labels[nodes[:, 0]] = nodes[:, 1]
    graph = RankedGraph.of(Graph.from_edges(len(labels), *edges.T), labels)
    for case in json.loads((folder / "expected.json").read_text()):
        found = mine(graph, case["edges"], case["support"], target)
        assert {p: n for p, n in found.items() if len(p.edges) == case["edges"]} == {
            canonical(Pattern.of(p["edges"], p["labels"])): p["support"] for p in case["patterns"]
        }
