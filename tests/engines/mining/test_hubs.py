"""A hub's search in pieces gives what the whole search gives."""

import random
from dataclasses import replace
from fractions import Fraction

import networkx as nx
import pytest

from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.formulas import PatternCompiler, combine
from graphmill.engines.mining.hubs import pieces_in
from graphmill.engines.mining.job import PartialCounts, assemble, plan_job
from graphmill.engines.mining.pattern import automorphisms, canonical, parse_pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.planner import enumerations
from tests.engines.cuda.support import open_target
from tests.engines.mining import oracle
from tests.engines.mining.launches import record_launches
from tests.engines.mining.test_plans import KINDS


@pytest.mark.parametrize(
    ("name", "kind", "per_vertex", "target"),
    [
        ("house", "any", True, None),
        ("4-clique", "bitmaps", True, None),
        ("diamond", "any", False, None),
        ("diamond", "any", True, "forward"),
        ("4-clique", "any", True, "reverse"),
        ("4-clique", "bitmaps", True, "forward"),
    ],
)
def test_pieces_add_up_to_the_count_by_brute_force(name, kind, per_vertex, target):
    rng, pattern = random.Random(0), parse_pattern(name)
    graph, device = oracle.graph_with(rng, pattern, 13, 0.5), target and open_target(target)
    ranked = oracle.ranked(graph)
    compiler = PatternCompiler(ranked, gpu=bool(target))
    formulas = compiler.candidate_formulas(canonical(pattern.weighted() if per_vertex else pattern))
    formula = next(f for f in formulas if KINDS[kind](plan := next(iter(f))) and plan.depth > 1)
    formula = combine([(Fraction(1, len(automorphisms(pattern))), formula)])
    job = assemble(compiler, [("p", pattern, False, formula)], per_vertex, chunks=4)
    can_split = [isinstance(term, SearchPlan) and term.depth > 1 for term in job.terms]
    job = replace(job, splits=tuple((4, 1, 3, 2, 2, 4, 3, 2) if can else () for can in can_split))
    found = oracle.matches(graph, pattern)
    expected = {"p": len(found)}, {"p": oracle.holding(graph, found)} if per_vertex else {}
    assert oracle.run(job, ranked, device=device, threads=2) == expected


def test_a_heavy_hub_is_spread_over_the_chunks_and_each_piece_is_dealt_once():
    graph = nx.gnm_random_graph(3000, 60_000, 0)
    graph.add_edges_from((0, vertex) for vertex in range(1, 3000))
    job = plan_job(oracle.ranked(graph), {"p": parse_pattern("6-cycle")}, induced=True)
    split = max(job.splits)
    assert split[0] > job.chunks // 8
    dealt = [piece for chunk in range(job.chunks) for piece in pieces_in(split, chunk, job.chunks)]
    assert sorted(dealt) == [(hub, (i, n)) for hub, n in enumerate(split) for i in range(n)]
    assert job.fingerprint != replace(job, splits=()).fingerprint


def test_devices_share_a_hub_and_warps_share_its_edges(monkeypatch):
    monkeypatch.setattr("graphmill.engines.mining.job._GPU_CHUNK_COST", 100)
    twin, pattern = nx.gnm_random_graph(40, 50, 0), parse_pattern("0-1,0-2,0-3,0-4,1-2")
    twin.add_edges_from((0, vertex) for vertex in range(1, 40))
    graph = oracle.ranked(twin)
    compiler = PatternCompiler(graph, gpu=True)
    formula = {next(enumerations(pattern, induced=True)).plan: Fraction(1)}
    job = assemble(compiler, [("p", pattern, True, formula)], False, chunks=4)
    assert job.splits == ((4,),)
    counts = PartialCounts()
    for chunk in range(job.chunks):
        launches = record_launches(device := open_target("forward", multiprocessors=4), monkeypatch)
        counts.add(PatternCounter(job, graph, device=DeviceGraph(device, graph)).run([chunk]))
        # The piece goes with the chunk's other roots, and there are more warps than their edges.
        (warps,) = [each.grid * each.block // 32 for each in launches]
        assert warps > 2 * twin.number_of_edges()
    assert min(counts.sums.values())[0] > max(counts.sums.values())[0] / 2
    assert job.totals(counts) == {"p": oracle.count(twin, pattern, induced=True)}


def test_a_small_job_splits_nothing():
    job = plan_job(oracle.ranked(nx.star_graph(200)), {"p": parse_pattern("house")})
    assert job.splits == ()
