from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.cuda.signature import MAX_SHARED_BYTES
from graphmill.engines.errors import Refusal
from graphmill.engines.mining.costs import MAX_GPU_LOCAL, CostModel
from graphmill.engines.mining.cuda import searches, squares
from graphmill.engines.mining.cuda.bitmap_generator import MAX_THREADS, shared_bytes
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.cuda.source import cuda_source, fixed_source
from graphmill.engines.mining.formulas import PatternCompiler
from graphmill.engines.mining.job import assemble, plan_job
from graphmill.engines.mining.listing import list_matches, plan_listing
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.planner import enumerations
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target
from tests.engines.mining import oracle
from tests.engines.mining.launches import record_launches
from tests.engines.mining.test_listing import listed

# Both checks run the lanes forward.
TARGETS = ["reverse", "races", "sanitized", pytest.param("gpu", marks=pytest.mark.gpu)]


def forced_job(graph, text, *, bitmaps=True, per_vertex=False):
    """One chunk of a plan, whatever it costs. If it can, it searches down from the hubs."""
    pattern = parse_pattern(text, "ab")
    plans = [option.plan for option in enumerations(pattern.weighted() if per_vertex else pattern)]
    plan = next((plan for plan in plans if 0 in plan.loops[1].below), plans[0])
    request = ("p", pattern, False, {replace(plan, local_graph=bitmaps): Fraction(1)})
    return assemble(PatternCompiler(graph, gpu=True), [request], per_vertex, chunks=1)


def hubs():
    """Rows longer than a warp, and more edges than there are warps."""
    graph = nx.powerlaw_cluster_graph(70, 3, 0.6, seed=1)
    graph.add_edges_from((hub, vertex) for hub in (70, 71) for vertex in range(hub - 70, 71))
    return graph


def check_against_the_cpu(text, device):
    pattern = parse_pattern(text)
    expected = oracle.count(hubs(), pattern, per_vertex=True)
    assert oracle.count(hubs(), pattern, device, per_vertex=True) == expected
    return expected[0]


@each_device
@pytest.mark.parametrize("text", ["triangle", "4-cycle", "4-clique"])
def test_cuda_agrees_with_the_cpu_on_long_rows(text, target):
    total = check_against_the_cpu(text, open_target(target))
    assert oracle.count(hubs(), parse_pattern(text), open_target(target)) == total


@pytest.mark.parametrize("target", ["races", "sanitized"])
def test_no_kernel_races_or_strays(target):
    for text in ["4-cycle", "4-clique"]:
        check_against_the_cpu(text, open_target(target))
    assert len(listed(nx.complete_graph(6), parse_pattern("4-clique"), target=target)) == 15
    graph, pattern = nx.wheel_graph(9), parse_pattern("diamond:a,a,a,a", "a")
    nx.set_node_attributes(graph, 0, "label")
    assert DeviceGraph(open_target(target), oracle.ranked(graph)).support(pattern, 1) == 8


@pytest.mark.parametrize("bitmaps", [True, False])
def test_a_total_has_no_race_when_buffers_serve_the_next_task(bitmaps, monkeypatch):
    """Counts per vertex have barriers of their own, which would hide a missing one."""
    twin, device = nx.gnp_random_graph(14, 0.7, seed=0), open_target("races")
    graph = oracle.ranked(twin)
    found = sum(len(clique) == 5 for clique in nx.enumerate_all_cliques(twin))
    monkeypatch.setattr(searches, "resident_blocks", lambda *_: 1)
    monkeypatch.setattr(searches, "_BINS", ((len(twin), 64),))
    totals, _ = oracle.run(forced_job(graph, "5-clique", bitmaps=bitmaps), graph, device)
    assert totals == {"p": found}


def test_the_grid_shrinks_to_fit_free_memory_and_then_is_refused():
    graph = oracle.ranked(nx.complete_graph(40))
    job = forced_job(graph, "4-clique", bitmaps=False)
    held = graph.csr.offsets.nbytes + graph.csr.split.nbytes + graph.csr.targets.nbytes
    totals, _ = oracle.run(job, graph, device=open_target("forward", memory=held + 2500))
    assert totals == {"p": 91_390}
    with pytest.raises(Refusal, match="no room for"):
        oracle.run(job, graph, device=open_target("forward", memory=held + 1000))
    with pytest.raises(Refusal, match="the graph does not fit"):
        oracle.run(job, graph, device=open_target("forward", memory=held // 2))


def test_a_buffer_that_fragmented_memory_refuses_is_halved(monkeypatch):
    device, refused = open_target("forward"), []
    empty = device.empty

    def in_fragments(shape, dtype):
        if dtype is np.uint32 and shape > 700:
            refused.append(shape)
            raise MemoryError
        return empty(shape, dtype)

    monkeypatch.setattr(device, "empty", in_fragments)
    graph, square = oracle.ranked(nx.complete_graph(40)), parse_pattern("4-cycle")
    assert oracle.run(forced_job(graph, "4-clique", bitmaps=False), graph, device)[0]["p"] == 91_390
    assert refused == [4992, 2496, 1248]
    assert oracle.count(nx.complete_graph(40), square, device, chunks=1) == 3 * 91_390
    assert refused[3:] == [1280]
    blocks, listing = [], plan_listing(graph, parse_pattern("triangle"), gpu=True)
    roots = np.arange(30, 40, dtype=np.uint32)
    assert (
        list_matches(listing, graph, roots, blocks.append, device=DeviceGraph(device, graph)) == 120
    )
    assert len(refused) > 10


def test_vertex_counts_come_back_once_for_all_the_chunks(monkeypatch):
    device, lengths = open_target("forward"), []
    download = device.download
    monkeypatch.setattr(device, "download", lambda a: lengths.append(len(a)) or download(a))
    _, counts = oracle.count(hubs(), parse_pattern("triangle"), device, per_vertex=True, chunks=8)
    assert counts == [triangles for _, triangles in sorted(nx.triangles(hubs()).items())]
    assert [length for length in lengths if length > 2] == [2 * len(hubs())]


@pytest.mark.parametrize("target", TARGETS)
def test_bitmaps_of_every_width_and_the_lists_beyond_agree_with_brute_force(target, monkeypatch):
    monkeypatch.setattr(searches, "_BINS", ((5, 32), (34, 64), (40, 128)))
    twin = nx.gnm_random_graph(44, 60, seed=0)
    twin.add_edges_from((hub, v) for hub, n in ((44, 33), (45, 40), (46, 45)) for v in range(n))
    graph, device = oracle.ranked(twin), open_target(target)
    launches = record_launches(device, monkeypatch)
    found = [
        frozenset(ends + tips)
        for ends in twin.edges
        for tips in combinations(nx.common_neighbors(twin, *ends), 2)
    ]
    expected = {"p": len(found)}, {"p": [sum(v in m for m in found) for v in range(len(twin))]}
    assert oracle.run(forced_job(graph, "diamond", per_vertex=True), graph, device) == expected
    assert [(each.block, bool(each.shared_bytes)) for each in launches] == [
        (32, True),
        (64, True),
        (128, True),
        (128, False),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_a_heavy_root_goes_to_several_blocks(target, monkeypatch):
    twin, device = nx.gnp_random_graph(42, 0.3, seed=0), open_target(target)
    twin.add_edges_from((0, vertex) for vertex in range(1, 42))
    graph, launches = oracle.ranked(twin), record_launches(device, monkeypatch)
    found = [clique for clique in nx.enumerate_all_cliques(twin) if len(clique) == 5]
    expected = {"p": len(found)}, {"p": [sum(v in m for m in found) for v in range(len(twin))]}
    monkeypatch.setattr(searches, "_SECONDS_PER_PART", 4)
    assert oracle.run(forced_job(graph, "5-clique", per_vertex=True), graph, device) == expected
    assert launches[0].grid > len(twin)


@pytest.mark.parametrize("target", TARGETS)
def test_several_blocks_share_a_hubs_squares(target, monkeypatch):
    monkeypatch.setattr(squares, "_HUB_MIDDLES", 20)
    monkeypatch.setattr(squares, "_MIDDLES_PER_BLOCK", 10)
    device, pattern = open_target(target), parse_pattern("4-cycle")
    launches = record_launches(device, monkeypatch)
    expected = oracle.count(hubs(), pattern, per_vertex=True)
    assert oracle.count(hubs(), pattern, device, per_vertex=True, chunks=1) == expected
    assert [each.grid % 7 for each in launches[:3]] == [0] * 3


def test_the_cost_model_takes_bitmaps_for_cliques_but_not_for_hubs_that_are_too_wide():
    def takes_bitmaps(twin, text):
        job = plan_job(oracle.ranked(twin), {"p": parse_pattern(text)}, gpu=True, induced=True)
        return any(term.local_graph for term in job.terms if isinstance(term, SearchPlan))

    assert takes_bitmaps(nx.complete_graph(40), "5-clique")
    assert not takes_bitmaps(nx.cycle_graph(400), "4-clique")
    plan = replace(next(enumerations(parse_pattern("diamond"))).plan, local_graph=True)
    for vertices, gains in ((MAX_GPU_LOCAL + 1, True), (MAX_GPU_LOCAL + 2, False)):
        model = CostModel(oracle.ranked(nx.complete_graph(vertices)), gpu=True)
        assert (model.cost(plan) != model.cost(replace(plan, local_graph=False))) == gains


def test_the_widest_neighbourhood_fits_shared_memory():
    pattern = parse_pattern("7-clique:a,b,c,d,e,f,g", "abcdefg").weighted()
    plan = SearchPlan(pattern, (), (), frozenset())
    assert shared_bytes(plan, MAX_GPU_LOCAL, MAX_THREADS) <= MAX_SHARED_BYTES


def test_kernels_compile_for_real_gpus():
    graph = oracle.ranked(hubs())
    jobs = [
        forced_job(graph, "5-clique", bitmaps=False),
        forced_job(graph, "7-clique", per_vertex=True),
        forced_job(graph, "diamond:a,b,a,a", per_vertex=True),
        plan_job(graph, {"p": parse_pattern("house")}, gpu=True, per_vertex=True),
        plan_job(graph, {"p": parse_pattern("6-cycle:a,a,b,a,a,b", "ab")}, gpu=True, induced=True),
    ]
    plans = [term for job in jobs for term in job.terms if isinstance(term, SearchPlan)]
    plans.append(plan_listing(graph, parse_pattern("diamond"), gpu=True).plan)
    files = [["squares.cu"], ["support.cu"], ["bitmaps.cuh", "blocks.cu"]]
    for source in [*map(cuda_source, plans), *(fixed_source(*names) for names in files)]:
        assert_compiles_without_spills(source)
