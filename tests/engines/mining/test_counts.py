"""The compiler's own choices, against brute force, igraph, closed forms and published counts."""

import gzip
import json
import random
from collections import Counter
from dataclasses import replace
from itertools import combinations
from math import comb, perm

import igraph
import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cpu.cliques import CliqueSearch
from graphmill.engines.mining.cpu.short_cycles import count_squares
from graphmill.engines.mining.job import MOTIF, PartialCounts, plan_job, round_robin_roots
from graphmill.engines.mining.pattern import clique, motifs, parse_pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import PivotCliques
from tests.engines.mining import oracle


@pytest.mark.parametrize("text", ["2-path", "wedge", "triangle", "4-cycle", "3-star"])
def test_dedicated_kernels_agree_with_brute_force(text):
    graph, pattern = nx.powerlaw_cluster_graph(45, 4, 0.5, seed=1), parse_pattern(text)
    found = oracle.matches(graph, pattern)
    assert oracle.count(graph, pattern) == len(found)
    assert oracle.count(graph, pattern, per_vertex=True) == (
        len(found),
        oracle.holding(graph, found),
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_pentagon_kernel_agrees_with_networkx(seed):
    graph = nx.gnp_random_graph(14, 0.2 * (seed + 1), seed=seed)
    cycles = sum(len(cycle) == 5 for cycle in nx.simple_cycles(graph, 5))
    assert oracle.count(graph, parse_pattern("pentagon")) == cycles


@pytest.mark.parametrize("graph", [nx.empty_graph(0), nx.empty_graph(3), nx.path_graph(2)])
def test_a_graph_too_small_for_the_pattern_has_no_match(graph):
    for text in ["wedge", "triangle", "4-cycle", "12-clique"]:
        assert oracle.count(graph, parse_pattern(text), per_vertex=True) == (0, [0] * len(graph))


@pytest.mark.parametrize("size", [3, 4, pytest.param(5, marks=pytest.mark.exhaustive)])
def test_a_census_agrees_with_igraph(size):
    graph = nx.powerlaw_cluster_graph(120, 6, 0.7, seed=2)
    ranked = oracle.ranked(graph)
    totals, _ = oracle.run(plan_job(ranked, {}, motifs=size), ranked)
    census = igraph.Graph(list(graph.edges)).motifs_randesu(size)
    shapes = {
        name: igraph.Graph(pattern.edges).isoclass() for name, pattern in motifs(size).items()
    }
    assert totals == {MOTIF + name: census[shape] for name, shape in shapes.items()}


@pytest.mark.parametrize(
    "size", [3, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (4, 5))]
)
def test_a_census_per_vertex_agrees_with_brute_force(size):
    graph = nx.gnp_random_graph(13, 0.5, seed=3)
    ranked = oracle.ranked(graph)
    _, columns = oracle.run(plan_job(ranked, {}, motifs=size, per_vertex=True), ranked, threads=2)
    for name, pattern in motifs(size).items():
        assert columns[MOTIF + name] == oracle.holding(graph, oracle.matches(graph, pattern, True))


def test_cliques_agree_with_matrix_powers_in_neighbourhoods_of_several_words():
    graph = nx.gnp_random_graph(330, 0.45, seed=4)
    assert oracle.ranked(graph).stats.max_out_degree > 128
    adjacency = nx.to_numpy_array(graph)
    expected = sum(
        np.trace(np.linalg.matrix_power(adjacency[np.ix_(row, row)], 3)) for row in adjacency > 0
    )
    assert oracle.count(graph, clique(4)) == expected // 24
    search = CliqueSearch(oracle.ranked(graph), 4)
    assert search.count(np.arange(330, dtype=np.uint32), np.empty(0, np.int64)) == expected // 24


@pytest.mark.parametrize("size", [2, 3, 5, 7, 9])
def test_pivoting_agrees_with_igraph_for_each_vertex(size):
    graph = nx.gnp_random_graph(30, 0.75, seed=5)
    ranked, credits = oracle.ranked(graph), np.zeros(30, np.int64)
    cliques = igraph.Graph(list(graph.edges)).cliques(size, size)
    assert CliqueSearch(ranked, size).count(np.arange(30, dtype=np.uint32), credits) == len(cliques)
    holding = Counter(vertex for members in cliques for vertex in members)
    assert credits.tolist() == [holding[vertex] for vertex in ranked.order.tolist()]
    assert cliques


def test_pivoting_is_chosen_where_cliques_are_large():
    def terms(graph):
        return plan_job(oracle.ranked(graph), {"p": clique(7)}).terms

    assert terms(nx.complete_graph(70)) == (PivotCliques(7, False),)
    assert terms(nx.gnp_random_graph(200, 0.3, seed=6))[0].local_graph


def test_counts_past_64_bits_are_exact():
    assert oracle.count(nx.complete_graph(150), clique(70)) == comb(150, 70) > 2**128
    hubs = nx.complete_bipartite_graph(2, 30_000)
    assert oracle.count(hubs, parse_pattern("6-star")) == 2 * comb(30_000, 6) > 2**64
    # A star with one leg longer: the hub's other leaves, then a leaf and the other hub.
    broom = parse_pattern("0-1,0-2,0-3,0-4,0-5,5-6")
    assert oracle.count(hubs, broom) == 2 * perm(30_000, 5) // 24 > 2**64


def test_counts_per_vertex_that_could_wrap_are_refused():
    assert oracle.count(nx.complete_graph(60), clique(30), per_vertex=True)[1][0] == comb(59, 29)
    with pytest.raises(Refusal, match="too many matches for 64-bit counts per vertex"):
        oracle.count(nx.complete_graph(80), clique(40), per_vertex=True)


def test_wedge_counters_survive_their_base_running_out():
    graph = oracle.ranked(nx.complete_graph(12))
    wedges = np.full(13, 2**32 - 20, np.uint32)
    found = count_squares(
        np.arange(12, dtype=np.uint32), *graph.csr[:4], wedges, np.empty(0, np.int64)
    )
    assert found == (3 * comb(12, 4), 0)


@pytest.mark.parametrize(("vertices", "chunks"), [(5, 8), (1000, 3), (9001, 8)])
def test_chunks_hold_every_root_once(vertices, chunks):
    dealt = np.concatenate([round_robin_roots(vertices, chunk, chunks) for chunk in range(chunks)])
    assert sorted(dealt.tolist()) == list(range(vertices))


def test_answers_do_not_depend_on_chunks_threads_or_order():
    graph = oracle.ranked(nx.powerlaw_cluster_graph(400, 5, 0.5, seed=7))
    job = plan_job(graph, {t: parse_pattern(t) for t in ["triangle", "4-cycle"]}, per_vertex=True)
    expected = oracle.run(replace(job, chunks=1), graph)
    counter, tally = PatternCounter(job, graph, threads=3), PartialCounts()
    for chunk in random.Random(0).sample(range(job.chunks), job.chunks):
        with pytest.raises(ValueError, match="chunks are counted"):
            job.totals(tally)
        tally.add(counter.run([chunk]))
    columns = {name: column.tolist() for name, column in job.vertex_counts(tally, graph).items()}
    assert (job.totals(tally), columns) == expected


def test_labels_tell_symmetric_vertices_apart():
    graph = nx.complete_graph(9)
    nx.set_node_attributes(graph, dict(enumerate([0, 0, 0, 0, 1, 1, 1, 2])), "label")
    for labels in combinations("aabc", 2):
        expected = {"aa": 6, "ab": 12, "ac": 4, "bc": 3}["".join(labels)]
        assert oracle.count(graph, parse_pattern(f"0-1:{','.join(labels)}", "abc")) == expected


def read_edges(file):
    if file.suffix == ".parquet":
        return np.stack([column.to_numpy() for column in pq.read_table(file).columns[:2]], axis=1)
    with gzip.open(file, "rt") as text:
        lines = [
            line.removeprefix("a ").replace(",", " ") for line in text if line[0] not in "#%cp"
        ]
    return np.loadtxt(lines[".mtx" in file.name :], np.int64, usecols=(0, 1))


def check_published(shared_data, name):
    expected = json.loads((shared_data / "graphs/expected.json").read_text())[name]["counts"]
    ids, edges = np.unique(read_edges(shared_data / "graphs" / name), return_inverse=True)
    graph = RankedGraph.of(Graph.from_edges(len(ids), *edges.reshape(-1, 2).T))
    for text in expected:
        if text.endswith("motifs"):
            totals, _ = oracle.run(plan_job(graph, {}, motifs=int(text[0])), graph)
            assert totals == {MOTIF + motif: n for motif, n in expected[text].items()}
        else:
            totals, _ = oracle.run(plan_job(graph, {text: parse_pattern(text)}), graph)
            assert totals == {text: expected[text]}


def test_the_published_counts_of_one_graph(shared_data):
    check_published(shared_data, "email-Eu-core.txt.gz")


@pytest.mark.exhaustive
def test_the_published_counts_of_every_graph(shared_data):
    for name in json.loads((shared_data / "graphs/expected.json").read_text()):
        check_published(shared_data, name)
