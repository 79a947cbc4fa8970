"""The directed censuses, against igraph, NetworkX and brute force."""

import random
from collections import Counter
from math import comb

import networkx as nx
import pytest

from graphmill.engines.mining.census import directed_motifs, triads
from graphmill.engines.mining.job import MOTIF, TRIAD, plan_job
from graphmill.engines.mining.pattern import canonical, parse_pattern
from graphmill.engines.mining.terms import CensusClass
from tests.engines.mining import directed_oracle as brute
from tests.engines.mining import oracle


@pytest.mark.parametrize(("size", "classes"), [(3, 13), (4, 199)])
def test_each_class_has_a_name_that_reads_back_as_it(size, classes):
    motifs = directed_motifs(size)
    assert len(set(map(canonical, motifs.values()))) == classes
    assert all(canonical(parse_pattern(name)) == canonical(p) for name, p in motifs.items())


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize(("seed", "density"), [(0, 0.05), (1, 0.2), (2, 0.5)])
def test_a_directed_census_agrees_with_igraph(size, seed, density):
    graph = nx.gnp_random_graph(50, density, seed=seed, directed=True)
    ranked = brute.ranked(graph)
    totals, _ = oracle.run(plan_job(ranked, {}, motifs=size, by_direction=True), ranked, threads=2)
    expected = brute.igraph_motifs(graph, directed_motifs(size))
    assert totals == {MOTIF + name: count for name, count in expected.items()}
    assert density < 0.5 or all(totals.values())


@pytest.mark.parametrize("around", [[], [4], [2, 7, 8, 11, 16]])
def test_triads_and_their_counts_per_vertex_agree_with_networkx(around):
    graph = nx.gnp_random_graph(18, 0.45, seed=3, directed=True)
    found = [each for each in brute.triads(graph) if not around or each[0] & set(around)]
    ranked = brute.ranked(graph, around)
    job = plan_job(ranked, {}, triads=True, per_vertex=True)
    assert all(isinstance(term, CensusClass) for term in job.terms)
    totals, columns = oracle.run(job, ranked)
    assert Counter(totals) == Counter(TRIAD + code for _, code in found)
    assert oracle.run(plan_job(ranked, {}, triads=True), ranked, threads=2)[0] == totals
    holding = Counter((code, vertex) for three, code in found for vertex in three)
    assert columns == {TRIAD + code: [holding[code, v] for v in graph] for code in triads()}


@pytest.mark.parametrize("induced", [False, True])
@pytest.mark.parametrize(("sizes", "around"), [([3, 4], []), ([3], [1, 6])])
def test_many_small_patterns_share_one_census(induced, sizes, around):
    rng, graph = random.Random(0), nx.gnp_random_graph(10, 0.45, seed=4, directed=True)
    texts = {brute.random_text(rng, size) for size in sizes * 30}
    patterns = {text: parse_pattern(text) for text in sorted(texts) if ">" in text}
    job = plan_job(ranked := brute.ranked(graph, around), patterns, induced=induced)
    assert all(isinstance(term, CensusClass) for term in job.terms)
    expected = {t: len(brute.Written(t).matches(graph, induced, around)) for t in patterns}
    assert oracle.run(job, ranked)[0] == expected


def test_the_stars_of_a_hub_are_counted_with_the_rest():
    leaves = 20_000
    ranked = brute.ranked(nx.DiGraph([(0, 1), (1, 0), *((0, v + 2) for v in range(leaves))]))
    totals, _ = oracle.run(plan_job(ranked, {}, motifs=4, by_direction=True), ranked)
    assert +Counter(totals) == {
        MOTIF + "3-fan-out": comb(leaves, 3),
        MOTIF + "0->1,0->2,0->3,1->0": comb(leaves, 2),
    }
