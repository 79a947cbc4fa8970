"""Which parts of a whole job go to the GPU, and what happens when it does not fit there."""

import threading
from collections import Counter
from math import comb

import networkx as nx
import pytest

from graphmill.tasks.stages.mine import resident, significance
from tests.engines.cuda.support import open_target
from tests.support.divided import Notes, write_graph
from tests.support.platforms import needs_emulator
from tests.tasks.stages.mine.test_divided_mining import held_by, on_emulator
from tests.tasks.stages.mine.test_mine import rows, write_csv

pytestmark = needs_emulator

TWO_THREADS = {"workers": 1, "threads": 2}
ON_THE_CPU = "mining ran on the CPU: the job does not fit the GPU's memory"
KARATE = nx.karate_club_graph()
TRIANGLES = {frozenset(clique) for clique in nx.enumerate_all_cliques(KARATE) if len(clique) == 3}


@pytest.mark.parametrize(
    ("memory", "mine", "failures"),
    [
        pytest.param(100, {"list": True}, {}, id="the graph"),
        pytest.param(1400, {"list": True}, {}, id="the counts"),
        pytest.param(100, {}, {"mine divided": "it differs"}, id="dividing would not help"),
    ],
)
def test_a_job_that_does_not_fit_runs_on_the_cpu(
    run_stage, tmp_path, monkeypatch, memory, mine, failures
):
    device, notes = open_target("forward", memory=memory), Notes()
    on_emulator(monkeypatch, device, failures)
    mine = mine | {"patterns": ["triangle"], "per_vertex": True}
    file = write_graph(tmp_path, KARATE)
    result = run_stage("mine", file, mine=mine, listener=notes, cluster=TWO_THREADS)
    assert (result.output.manifest["device"], list(result.warnings)) == ("cpu", [ON_THE_CPU])
    assert "divided" not in notes.text
    assert held_by(result, "triangle") == +Counter(nx.triangles(KARATE))
    assert device.free_memory() == memory


def test_running_out_after_the_count_gives_each_result_once(run_stage, tmp_path, monkeypatch):
    def full(*_):
        raise MemoryError("std::bad_alloc: out_of_memory: RMM failure")

    launches = on_emulator(monkeypatch, open_target("forward"))
    monkeypatch.setattr("graphmill.engines.mining.cuda.runners.DeviceGraph.list", full)
    mine = {"patterns": ["triangle"], "list": True}
    result = run_stage("mine", write_graph(tmp_path, KARATE), mine=mine, cluster=TWO_THREADS)
    assert launches
    assert list(result.warnings) == [ON_THE_CPU]
    assert [row["count"] for row in rows(result, "counts")] == [len(TRIANGLES)]
    listed = [frozenset(row["vertices"]) for row in rows(result, "matches")]
    assert Counter(listed) == Counter(TRIANGLES)


def test_a_frequent_search_that_does_not_fit_runs_on_the_cpu(run_stage, tmp_path, monkeypatch):
    on_emulator(monkeypatch, open_target("forward", memory=100))
    nodes = write_csv(tmp_path / "nodes.csv", ["id", "label"], [(v, "a") for v in KARATE])
    result = run_stage(
        "mine",
        write_graph(tmp_path, KARATE),
        load={"nodes": nodes},
        mine={"frequent": 1, "support": 2},
        cluster=TWO_THREADS,
    )
    assert (result.output.manifest["device"], list(result.warnings)) == ("cpu", [ON_THE_CPU])
    assert [row["support"] for row in rows(result, "frequent")] == [len(KARATE)]


@pytest.mark.parametrize(
    ("sizes", "memory", "counters"),
    [([10], 100, [("cpu", 2)]), ([10, 3], 1 << 20, [("gpu", 2), ("cpu", 2)])],
)
def test_a_pattern_with_no_gpu_kernel_gets_the_cpus_threads(
    run_stage, tmp_path, monkeypatch, sizes, memory, counters
):
    made, make = [], resident.PatternCounter

    def counter(job, graph, *, threads, device):
        made.append(("gpu" if device else "cpu", threads))
        return make(job, graph, threads=threads, device=device)

    on_emulator(monkeypatch, open_target("forward", memory=memory))
    monkeypatch.setattr(resident, "PatternCounter", counter)
    names = [f"{size}-clique" for size in sizes]
    file, mine = write_graph(tmp_path, nx.complete_graph(12)), {"patterns": names}
    result = run_stage("mine", file, mine=mine | {"per_vertex": True}, cluster=TWO_THREADS)
    assert (made, list(result.warnings)) == (counters, [])
    assert result.output.manifest["device"] == counters[0][0]
    assert [row["count"] for row in rows(result, "counts")] == [comb(12, size) for size in sizes]
    first = [*rows(result, "per_vertex")[0].items()]
    assert first[1:] == [(f"{size}-clique", comb(11, size - 1)) for size in sizes]


def test_threads_rewire_side_by_side_for_one_gpu(run_stage, tmp_path, monkeypatch):
    file, mine = write_graph(tmp_path, KARATE), {"patterns": ["wedge", "triangle"]}
    given = {"mine": mine | {"significance": 2}, "cluster": TWO_THREADS}
    expected = run_stage("mine", file, **given).metrics["significance"]
    both, rewired = threading.Barrier(2, timeout=30), significance.rewired

    def together(*arguments, **options):
        both.wait()
        return rewired(*arguments, **options)

    on_emulator(monkeypatch, open_target("forward"))
    monkeypatch.setattr(significance, "rewired", together)
    result = run_stage("mine", file, force=True, **given)
    assert (result.output.manifest["device"], result.metrics["significance"]) == ("gpu", expected)
