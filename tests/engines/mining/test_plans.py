"""Plans of every kind, not only the cheapest, against brute force."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import networkx as nx
import pytest

from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.cuda.source import cuda_source
from graphmill.engines.mining.formulas import PatternCompiler
from graphmill.engines.mining.job import assemble
from graphmill.engines.mining.pattern import (
    Pattern,
    automorphisms,
    canonical,
    motifs,
    parse_pattern,
)
from tests.engines.cuda.support import open_target
from tests.engines.mining import oracle

PRISM = "0-1,1-2,2-0,3-4,4-5,5-3,0-3,1-4,2-5"
KINDS = {
    "any": lambda _: True,
    "bitmaps": lambda plan: plan.local_graph,
    "bounded bitmaps": lambda plan: (
        plan.local_graph and any(size.bounded for size in plan.counted_sets)
    ),
    "table": lambda plan: bool(plan.tabled) and not plan.table_loops,
    "masks": lambda plan: bool(plan.masked),
    "loop over a table": lambda plan: bool(plan.table_loops),
    "inclusion-exclusion": lambda plan: any(p.coefficient < 0 for p in plan.products),
}


def check_plan(rng, graph, pattern, *, kind="any", induced=False, per_vertex=False, target=None):
    ranked, pattern = oracle.ranked(graph), canonical(pattern)
    compiler = PatternCompiler(ranked, gpu=target is not None)
    formulas = [
        formula
        for formula in compiler.candidate_formulas(
            pattern.weighted() if per_vertex else pattern, induced
        )
        if KINDS[kind](next(iter(formula)))
    ]
    (plan, scale), *overlaps = rng.choice(formulas).items()
    plan = replace(plan, int128=rng.random() < 0.3)
    symmetries = Fraction(len(automorphisms(pattern)))
    formula = {term: weight / symmetries for term, weight in [(plan, scale), *overlaps]}
    job = assemble(compiler, [("p", pattern, induced, formula)], per_vertex, chunks=2)
    found = oracle.matches(graph, pattern, induced)
    expected = ({"p": len(found)}, {"p": oracle.holding(graph, found)} if per_vertex else {})
    assert found
    for device in [open_target(order) for order in target or ()] or [None]:
        assert oracle.run(job, ranked, device=device) == expected, plan


def check_random_plan(seed, target=None):
    rng = random.Random(seed)
    pattern = oracle.random_pattern(rng, rng.randint(3, 7), labels=2 * (seed % 3 == 0))
    graph = oracle.graph_with(rng, pattern, 16 - pattern.size, rng.uniform(0.35, 0.7))
    check_plan(
        rng,
        graph,
        pattern,
        induced=seed % 4 == 1,
        per_vertex=seed % 2 == 0 or seed % 8 == 1,
        target=target,
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_random_plan_of_a_random_pattern_agrees_with_brute_force(seed):
    check_random_plan(seed)


@pytest.mark.parametrize("seed", range(12, 18))
def test_its_cuda_kernel_agrees_in_both_lane_orders(seed):
    check_random_plan(seed, ["forward", "reverse"])


def check_random_bitmap_plan(seed, target):
    rng = random.Random(seed)
    size = rng.randint(4, 6)
    rest = tuple(edge for edge in combinations(range(1, size), 2) if rng.random() < 0.6)
    labels = tuple(rng.randrange(2) for _ in range(size * (seed % 3 == 0)))
    pattern = Pattern(size, (*((0, v) for v in range(1, size)), *(rest or [(1, 2)])), labels)
    graph = oracle.graph_with(rng, pattern, 16 - size, rng.uniform(0.5, 0.8))
    modes = {"induced": seed % 2 == 1 and not pattern.is_clique, "per_vertex": seed % 4 < 2}
    check_plan(rng, graph, pattern, kind="bitmaps", target=target, **modes)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_bitmap_kernel_agrees_in_both_lane_orders(seed):
    check_random_bitmap_plan(seed, ["forward", "reverse"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(3, 60))
def test_many_more_bitmap_kernels(seed):
    checked = ["races", "sanitized"] if seed % 5 == 0 else []
    check_random_bitmap_plan(seed, ["forward", "reverse", *checked])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_on_a_gpu(seed):
    open_target("gpu")
    check_random_plan(seed, ["gpu"])
    check_random_bitmap_plan(seed, ["gpu"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [None, ["forward", "reverse"]], ids=["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(100, 160))
def test_many_more_random_plans(seed, target):
    check_random_plan(seed, target)


@pytest.mark.parametrize(
    ("text", "kind", "per_vertex"),
    [
        ("house", "table", True),
        ("house", "inclusion-exclusion", False),
        ("pentagon", "loop over a table", True),
    ],
)
def test_each_technique_agrees_with_brute_force(text, kind, per_vertex):
    rng, pattern = random.Random(2), parse_pattern(text)
    check_plan(rng, oracle.graph_with(rng, pattern, 11), pattern, kind=kind, per_vertex=per_vertex)


@pytest.mark.parametrize("gpu", [False, True])
def test_every_plan_of_every_motif_becomes_source(gpu):
    compiler = PatternCompiler(oracle.ranked(nx.complete_graph(40)), gpu=gpu)
    for number, pattern in enumerate(motifs(5).values()):
        pattern = canonical(pattern.weighted() if number % 2 else pattern)
        for plan in {next(iter(formula)) for formula in compiler.candidate_formulas(pattern)}:
            if gpu:
                assert "total.add(" in cuda_source(plan)
            else:
                assert compile(numba_source(plan), "generated", "exec")


def check_masks(seed, pattern, induced=False):
    rng = random.Random(seed)
    check_plan(
        rng, oracle.graph_with(rng, pattern, 10, 0.7), pattern, kind="masks", induced=induced
    )


def test_masks_agree_with_brute_force():
    check_masks(0, parse_pattern(PRISM))


@pytest.mark.exhaustive
@pytest.mark.parametrize("turn", range(4))
@pytest.mark.parametrize("kind", range(3))
def test_many_more_masked_plans(kind, turn):
    text = [PRISM, "6-cycle", PRISM + ":a,a,a,a,a,b"][kind]
    check_masks(4 * turn + kind, parse_pattern(text, "ab"), induced=turn >= 2)


def hub_graph(rng, labels):
    """Hubs with neighbourhoods of one, two and three words."""
    graph = nx.gnm_random_graph(150, 210, seed=rng.randrange(2**32))
    for hub, degree in enumerate([64, 65, 140], 150):
        graph.add_edges_from((hub, vertex) for vertex in rng.sample(range(150), degree))
    nx.set_node_attributes(
        graph, {v: rng.randrange(2) * (v < 150) for v in graph if labels}, "label"
    )
    return graph


HUB_PATTERNS = ["0-1,0-2,0-3,0-4,1-2,2-3,3-4", "diamond:a,b,a,a", "0-1,0-2,0-3,0-4,1-2,3-4"]


def check_wide_rows(seed, text, kind, *, induced=False, per_vertex=False, target=None):
    rng, pattern = random.Random(seed), canonical(parse_pattern(text, "ab"))
    ranked = oracle.ranked(hub_graph(rng, pattern.labels))
    compiler = PatternCompiler(ranked, gpu=target is not None)
    formulas = list(
        compiler.candidate_formulas(pattern.weighted() if per_vertex else pattern, induced)
    )
    bits = rng.choice([f for f in formulas if KINDS[kind](next(iter(f)))])
    device = target and open_target(target)
    # The matcher is too slow on hubs, so the judge is a plain search, which it checks above.
    requests = [("bits", pattern, induced, bits), ("lists", pattern, induced, formulas[0])]
    totals, columns = oracle.run(assemble(compiler, requests, per_vertex, 2), ranked, device)
    assert totals["bits"] == totals["lists"] > 0
    assert columns.get("bits") == columns.get("lists")


def test_bitmaps_of_every_width_agree_with_lists():
    check_wide_rows(0, HUB_PATTERNS[0], "bounded bitmaps", induced=True, per_vertex=True)


def test_masks_of_every_width_agree_with_lists():
    check_wide_rows(0, PRISM, "masks")


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [None, "forward", "reverse"])
@pytest.mark.parametrize("seed", range(12))
def test_many_more_bitmap_plans(seed, target):
    modes = {"induced": seed % 2 == 0, "per_vertex": seed % 4 < 2}
    check_wide_rows(seed, HUB_PATTERNS[seed % 3], "bitmaps", target=target, **modes)
