"""Patterns with arrows, and searches around chosen vertices, against brute force."""

import random
from fractions import Fraction
from math import comb

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.cuda.source import cuda_source
from graphmill.engines.mining.explain import describe_job
from graphmill.engines.mining.formulas import PatternCompiler, combine
from graphmill.engines.mining.job import assemble, chunk_roots, plan_job
from graphmill.engines.mining.listing import list_matches, plan_listing
from graphmill.engines.mining.pattern import automorphisms, canonical, parse_pattern, rootings
from graphmill.engines.mining.plan import SearchPlan
from tests.engines.cuda.support import assert_compiles_without_spills, open_target
from tests.engines.mining import directed_oracle as brute
from tests.engines.mining import oracle
from tests.engines.mining.directed_oracle import LABELS, Written
from tests.engines.mining.test_plans import KINDS

CYCLE = "0->1,1->2,2->3,3->0"
PRISM = "0->1,1->2,2->0,3->4,4->5,3->5,0->3,4->1,2-5"
BOTH_ORDERS = ["forward", "reverse"]


def random_formula(rng, compiler, pattern, induced, kind):
    """Any formula for a pattern's embeddings, of this kind if there is one."""
    formulas = list(compiler.candidate_formulas(canonical(pattern), induced))
    return rng.choice([f for f in formulas if KINDS[kind](next(iter(f)))] or formulas)


def check_plan(rng, text, *, kind="any", induced=False, per_vertex=False, around=0, targets=()):
    pattern = parse_pattern(text, LABELS)
    graph = brute.graph_with(rng, text, 16 - pattern.size, rng.uniform(0.3, 0.6))
    chosen = [rng.choice(graph.graph["planted"]), *rng.sample(list(graph), 2)][:around]
    ranked = brute.ranked(graph, chosen)
    compiler = PatternCompiler(ranked, gpu=bool(targets))
    searched = (pattern.with_exact_arrows() if induced else pattern).within_components()
    searched = searched.weighted() if per_vertex else searched
    formula = combine(
        (Fraction(1, len(automorphisms(p))), random_formula(rng, compiler, p, induced, kind))
        for p in ([rooted for rooted, _ in rootings(searched)] if around else [searched])
    )
    job = assemble(compiler, [("p", pattern, induced, formula)], per_vertex, chunks=2)
    found = Written(text).matches(graph, induced, chosen)
    expected = ({"p": len(found)}, {"p": brute.holding(graph, found)} if per_vertex else {})
    assert found
    for device in [open_target(target) for target in targets] or [None]:
        assert oracle.run(job, ranked, device=device) == expected, describe_job(job)
    return job


def check_random_plan(seed, targets=()):
    rng = random.Random(seed)
    around = rng.choice([0, 0, 0, 1, 3])
    text = brute.random_text(rng, rng.randint(3, 4 if around else 7), labelled=seed % 3 == 0)
    modes = {"induced": seed % 4 == 1, "per_vertex": seed % 2 == 0 or seed % 8 == 1}
    check_plan(rng, text, kind=rng.choice(list(KINDS)), around=around, targets=targets, **modes)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_random_plan_of_a_random_directed_pattern_agrees_with_brute_force(seed):
    check_random_plan(seed)


@pytest.mark.parametrize("seed", [4, 6, 9])
def test_its_cuda_kernel_agrees_in_both_lane_orders(seed):
    check_random_plan(seed, BOTH_ORDERS)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_on_a_gpu(seed):
    open_target("gpu")
    check_random_plan(seed, ["gpu"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("targets", [(), BOTH_ORDERS], ids=["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(100, 160))
def test_many_more_random_plans(seed, targets):
    check_random_plan(seed, targets)


@pytest.mark.parametrize(
    ("text", "kind", "options"),
    [(CYCLE, "loop over a table", {"per_vertex": True, "around": 3}), (PRISM, "masks", {})],
)
def test_tables_and_masks_follow_the_arrows(text, kind, options):
    job = check_plan(random.Random(1), text, kind=kind, **options)
    assert KINDS[kind](job.terms[0])


def check_compiled(seed, text, *, induced=False, around=0):
    """The compiler's own choice, as a user gets it."""
    rng = random.Random(seed)
    graph = brute.graph_with(rng, text, 11)
    chosen = graph.graph["planted"][:around]
    ranked, found = brute.ranked(graph, chosen), Written(text).matches(graph, induced, chosen)
    job = plan_job(ranked, {"p": parse_pattern(text, LABELS)}, induced=induced, per_vertex=True)
    expected = {"p": len(found)}, {"p": brute.holding(graph, found)}
    assert oracle.run(job, ranked, threads=2) == expected


@pytest.mark.parametrize("text", ["1->0", "0->1,1->0", "1->0,2->0,3->0", "0->1,1->2,2->3"])
def test_whole_rows_pass_their_counts_on_in_the_right_direction(text):
    check_compiled(0, text)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(40))
def test_many_compiled_patterns(seed):
    text = brute.random_text(random.Random(seed), 2 + seed % 4, labelled=seed % 5 == 0)
    check_compiled(seed, text, induced=seed % 3 == 0, around=2 * (seed % 7 < 2))


def check_listing(seed, target=None, around=0):
    rng, induced = random.Random(seed), seed % 2 == 1
    text = brute.random_text(rng, rng.randint(2, 3 if around else 6), labelled=seed % 3 == 0)
    graph, written, blocks = brute.graph_with(rng, text, 11), Written(text), []
    chosen = graph.graph["planted"][:around]
    ranked = brute.ranked(graph, chosen)
    listing = plan_listing(ranked, parse_pattern(text, LABELS), induced=induced, gpu=bool(target))
    device = target and DeviceGraph(open_target(target), ranked)
    roots = chunk_roots(len(graph), ranked.around, 0, 1)
    list_matches(listing, ranked, roots, blocks.append, device=device, block_items=12)
    rows = [tuple(row) for block in blocks for row in block.tolist()]
    assert set(rows) <= set(written.embeddings(graph, induced))
    assert len(rows) == len(set(map(written.match, rows)))
    assert set(map(written.match, rows)) == written.matches(graph, induced, chosen)


@pytest.mark.parametrize(("seed", "target", "around"), [(3, None, 0), (8, "reverse", 2)])
def test_each_match_is_listed_once_in_the_patterns_order(seed, target, around):
    check_listing(seed, target, around)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [None, "forward"])
@pytest.mark.parametrize("seed", range(100, 120))
def test_many_more_listings(seed, target):
    check_listing(seed, target, around=2 * (seed % 4 < 2))


def test_a_limit_holds_across_the_searches_around_some_vertices():
    graph, text = nx.gnp_random_graph(14, 0.4, seed=2, directed=True), "0->1,1->2"
    ranked, found = brute.ranked(graph, [3, 5, 3]), Written(text).matches(graph, around=[3, 5])
    listing, roots = plan_listing(ranked, parse_pattern(text)), chunk_roots(14, ranked.around, 0, 1)
    assert listing.others
    for limit in (4, len(found) - 1):
        blocks = []
        assert list_matches(listing, ranked, roots, blocks.append, limit=limit) == limit
        assert len(found & set(map(Written(text).match, np.concatenate(blocks).tolist()))) == limit


def test_a_cycle_is_searched_only_inside_strong_components():
    graph = nx.DiGraph((a, b) for a in range(30) for b in range(a + 1, 30))
    nx.add_cycle(graph, [29, 30, 31])
    ranked = brute.ranked(graph)
    job = plan_job(ranked, {"p": parse_pattern("directed-3-cycle")})
    (plan,) = job.terms
    assert {len(ranked.rows(direction).targets) for direction in plan.directions} == {3}
    assert "strongly connected component" in describe_job(job)
    assert oracle.run(job, ranked)[0] == {"p": 1}


def test_a_large_fan_is_counted_exactly_and_listed():
    ranked = brute.ranked(nx.DiGraph([(0, 1), *((leaf, 0) for leaf in range(2, 202))]))
    job = plan_job(ranked, {text: parse_pattern(text) for text in ["40-fan-in", "40-fan-out"]})
    assert oracle.run(job, ranked)[0] == {"40-fan-in": comb(200, 40), "40-fan-out": 0}
    listing, blocks = plan_listing(ranked, parse_pattern("199-fan-in")), []
    list_matches(listing, ranked, chunk_roots(202, None, 0, 1), blocks.append)
    rows = np.concatenate(blocks)
    assert rows.shape == (200, 200)
    assert (rows[:, 0] == 0).all()
    assert (rows[:, 1:] >= 2).all()


def test_patterns_that_differ_only_in_their_arrows_share_a_kernel():
    ranked = brute.ranked(nx.complete_graph(9, nx.DiGraph))
    fans = [plan_listing(ranked, parse_pattern(text)).plan for text in ["3-fan-in", "3-fan-out"]]
    assert fans[0] != fans[1]
    assert numba_source(fans[0]) == numba_source(fans[1])


def test_directed_kernels_compile_for_real_gpus():
    ranked = brute.ranked(nx.gnp_random_graph(40, 0.3, seed=1, directed=True))
    job = plan_job(ranked, {"p": parse_pattern(PRISM)}, gpu=True, per_vertex=True, induced=True)
    plans = [term for term in job.terms if isinstance(term, SearchPlan)]
    for plan in [*plans, plan_listing(ranked, parse_pattern(CYCLE), gpu=True).plan]:
        assert_compiles_without_spills(cuda_source(plan))
