import random

import networkx as nx
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.pattern import (
    automorphisms,
    canonical,
    motifs,
    parse_arcs,
    parse_pattern,
)
from tests.engines.mining import oracle


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("wedge", nx.path_graph(3)),
        ("Triangle", nx.complete_graph(3)),
        ("diamond", nx.diamond_graph()),
        ("tailed-triangle", nx.lollipop_graph(3, 1)),
        ("house", nx.house_graph()),
        ("pentagon", nx.cycle_graph(5)),
        ("12-clique", nx.complete_graph(12)),
        ("6-cycle", nx.cycle_graph(6)),
        ("4-path", nx.path_graph(4)),
        ("9-star", nx.star_graph(9)),
        ("1-2, 2-30,30-1,2-1", nx.complete_graph(3)),
    ],
)
def test_names_and_edge_lists_give_their_shapes(text, shape):
    assert nx.is_isomorphic(nx.Graph(parse_pattern(text).edges), shape)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0-1,2-3", "disconnected"),
        ("8-cycle", "8 vertices, and the limit is 7"),
        ("0-1,1-2,2-3,3-4,4-5,5-6,6-7", "8 vertices"),
        ("triangel", "did you mean 'triangle'"),
        ("5-clqiue", "did you mean '5-clique'"),
        ("import os", "unknown name"),
        ("", "unknown name"),
        ("0-1,1", "'1' is not an edge"),
        ("0-1,1-1", "1-1 is a loop"),
        ("2-cycle", "must be from 3"),
        ("999999-clique", "must be from 2 to 500"),
        ("triangle:a,b", "3 vertices and 2 labels"),
        ("triangle:a,b,z", "no vertex has the label 'z'"),
        ("8-clique:a,a,a,a,a,a,a,a", "8 vertices"),
        ("directed-8-cycle", "8 vertices"),
        ("0->1,2->3", "disconnected"),
        ("0->0", "0->0 is a loop"),
        ("0-", "put a pattern with arrows in quotes"),
        ("feedforward", "did you mean 'feed-forward'"),
        ("0-fan-in", "K in K-fan-in must be from 1"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_text_and_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        parse_pattern(text, ["a", "b"])
    assert repr(text) in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("feed-forward", "0->1,0->2,1->2"),
        ("Bi-Fan", "0->2,0->3,1->2,1->3"),
        ("scatter-gather", "0->1,0->2,1->3,2->3"),
        ("directed-3-cycle", "0->1,1->2,2->0"),
        ("directed-2-cycle", "0->1,1->0"),
        ("2-fan-in", "1->0,2->0"),
        ("2-fan-out", "0->1,0->2"),
        ("5 <- 3, 5<->9, 3-5, 9-20", "0->1,1->2,2->1,2-3"),
    ],
)
def test_names_and_arrows_give_their_arcs(text, same):
    assert str(parse_pattern(text)) == same


def test_arcs_come_as_written():
    assert parse_arcs("7->2,2->7,7->2,2-9:a,a,b") == [
        (1, 0, True),
        (0, 1, True),
        (1, 0, True),
        (0, 2, False),
    ]


def test_labels_are_comma_separated_values():
    assert parse_pattern('wedge:b, "x,y",c:d', ["b", "c:d", "x,y"]).labels == (0, 2, 1)
    with pytest.raises(Refusal, match="the graph has none"):
        parse_pattern("wedge:a,a,a")


def test_symmetries_and_canonical_forms_agree_with_networkx():
    rng = random.Random(1)
    for _ in range(60):
        pattern = oracle.random_pattern(rng, rng.randint(3, 6), labels=rng.choice([0, 2]))
        graph = nx.Graph(pattern.edges)
        nx.set_node_attributes(graph, dict(enumerate(pattern.labels)), "label")
        assert sorted(automorphisms(pattern)) == sorted(oracle.embeddings(graph, pattern))
        shuffled = pattern.mapped(rng.sample(range(pattern.size), pattern.size))
        assert canonical(shuffled) == canonical(pattern)
        assert oracle.embeddings(graph, canonical(pattern), induced=True)


def test_motifs_are_the_connected_graphs_under_their_names():
    assert list(motifs(3)) == ["wedge", "triangle"]
    assert set(motifs(4)) == {
        "3-star",
        "4-path",
        "tailed-triangle",
        "4-cycle",
        "diamond",
        "4-clique",
    }
    assert len(motifs(5)) == 21
    assert {"4-star", "5-path", "house", "pentagon", "5-clique", "0-1,0-2,0-3,1-4"} < set(motifs(5))
