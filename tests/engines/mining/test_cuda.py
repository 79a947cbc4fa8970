import networkx as nx
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.cuda.source import cuda_source, fixed_source
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.listing import plan_listing
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.plan import SearchPlan
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target
from tests.engines.mining import oracle
from tests.engines.mining.test_listing import listed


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


@pytest.mark.parametrize(
    "target", ["races", pytest.param("sanitized", marks=pytest.mark.exhaustive)]
)
def test_no_kernel_races_or_strays(target):
    for text in ["4-cycle", "4-clique"]:
        check_against_the_cpu(text, open_target(target))
    assert len(listed(nx.complete_graph(6), parse_pattern("4-clique"), target=target)) == 15
    graph, pattern = nx.wheel_graph(9), parse_pattern("diamond:a,a,a,a", "a")
    nx.set_node_attributes(graph, 0, "label")
    assert DeviceGraph(open_target(target), oracle.ranked(graph)).support(pattern, 1) == 8


def test_the_grid_shrinks_to_fit_free_memory_and_then_is_refused():
    graph = oracle.ranked(nx.complete_graph(40))
    job = plan_job(graph, {"p": parse_pattern("4-clique")}, gpu=True, chunks=1)
    held = graph.csr.offsets.nbytes + graph.csr.split.nbytes + graph.csr.targets.nbytes
    totals, _ = oracle.run(job, graph, device=open_target("forward", memory=held + 2500))
    assert totals == {"p": 91_390}
    with pytest.raises(Refusal, match="no room for"):
        oracle.run(job, graph, device=open_target("forward", memory=held + 600))
    with pytest.raises(Refusal, match="the graph does not fit"):
        oracle.run(job, graph, device=open_target("forward", memory=held // 2))


def test_kernels_compile_for_real_gpus():
    graph = oracle.ranked(hubs())
    jobs = [
        plan_job(graph, {"p": parse_pattern("5-clique")}, gpu=True),
        plan_job(graph, {"p": parse_pattern("house")}, gpu=True, per_vertex=True),
        plan_job(graph, {"p": parse_pattern("6-cycle:a,a,b,a,a,b", "ab")}, gpu=True, induced=True),
    ]
    plans = [term for job in jobs for term in job.terms if isinstance(term, SearchPlan)]
    plans.append(plan_listing(graph, parse_pattern("diamond"), gpu=True).plan)
    for source in [*map(cuda_source, plans), *map(fixed_source, ["squares.cu", "support.cu"])]:
        assert_compiles_without_spills(source)
