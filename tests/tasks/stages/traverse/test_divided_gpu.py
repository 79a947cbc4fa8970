"""Divided traversals on emulated GPUs give the results of the whole graph on the CPU."""

import os
from collections import Counter

import networkx as nx
import pytest
from distributed import Client

from graphmill.engines.cuda import Emulator
from graphmill.tasks.data import by_range
from graphmill.tasks.data.edge_grid import StoredSection
from graphmill.tasks.stages.traverse.divided import gpu
from tests.engines.traversal.graphs import grid, to_networkx
from tests.support.divided import TINY, Notes, assert_same_results, write_graph
from tests.support.platforms import needs_emulator
from tests.tasks.stages.traverse.test_divided import DIVISIBLE, column, skewed

pytestmark = needs_emulator
CPU, ONE_GPU = {"device": "cpu"}, {"device": "gpu", "workers": 1}


@pytest.fixture(autouse=True)
def emulated(monkeypatch):
    monkeypatch.setattr(by_range, "MIN_RANGE_VERTICES", 150)
    monkeypatch.setattr(by_range, "MIN_BATCH_EDGES", 300)
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")


@pytest.fixture
def gpu_of(monkeypatch):
    def install(memory):
        device = Emulator(memory=memory)
        monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: device)
        return device

    return install


def devices(result):
    return {name: ran["device"] for name, ran in result.metrics["algorithms"].items()}


@pytest.mark.parametrize(("directed", "weighted"), [(False, False), (True, True)])
def test_a_gpu_keeps_some_edges_and_streams_the_rest(
    run_stage, tmp_path, monkeypatch, gpu_of, directed, weighted
):
    file, twin = skewed(tmp_path, directed)
    settings = {"algorithms": DIVISIBLE, "source": max(twin, key=twin.degree), "weighted": weighted}
    settings["iterations"] = 8
    settings["personalise"] = sorted(twin)[3::150] if weighted else []
    given = {"load": {"directed": directed}, "traverse": settings}
    whole = run_stage("traverse", file, cluster=CPU, **given)
    device, kept, read = gpu_of(16_000), Counter(), gpu._TieredCache.read

    def counted(cache, stored):
        kept[stored in cache.on_gpu.sections] += 1
        return read(cache, stored)

    monkeypatch.setattr(gpu._TieredCache, "read", counted)
    divided = run_stage("traverse", file, force=True, cluster=TINY | ONE_GPU, **given)
    assert devices(divided) == dict.fromkeys(DIVISIBLE, "gpu") | {"cores": "cpu"}
    assert_same_results(whole, divided, "values")
    assert min(kept[True], kept[False]) > 50
    assert device.free_memory() == 16_000


def test_a_gpu_with_room_reads_each_section_once(run_stage, tmp_path, monkeypatch):
    """A road network, so that a range sweeps its own edges many times in a round."""
    road, reads, read = to_networkx(grid(3, 150)), Counter(), StoredSection.read
    monkeypatch.setattr(
        StoredSection, "read", lambda stored: reads.update([stored]) or read(stored)
    )
    settings, file = {"algorithms": ["bfs"], "source": "449"}, write_graph(tmp_path, road)
    result = run_stage("traverse", file, traverse=settings, cluster=TINY | ONE_GPU)
    assert column(result, "bfs") == nx.single_source_shortest_path_length(road, 449)
    assert set(reads.values()) == {1}


def test_each_worker_uses_its_own_gpu_once_the_check_passes(run_stage, tmp_path, scheduler):
    file, twin = skewed(tmp_path, False)
    chosen = ["pagerank", "sssp", "components"]
    settings = {"algorithms": chosen, "source": max(twin, key=twin.degree), "iterations": 4}
    whole = run_stage("traverse", file, traverse=settings, cluster=CPU)
    cluster = TINY | {"scheduler": scheduler, "device": "auto"}
    with Client(scheduler, set_as_default=False) as client:
        client.run(lambda: os.environ.update(GRAPHMILL_CUDA="emulator"))
        try:
            divided = run_stage("traverse", file, force=True, traverse=settings, cluster=cluster)
        finally:
            client.run(lambda: os.environ.pop("GRAPHMILL_CUDA"))
        assert set(client.run(lambda: gpu._resident.cache_info().currsize).values()) == {0}
    assert devices(divided) == dict.fromkeys(chosen, "gpu")
    assert_same_results(whole, divided, "values")


def test_a_gpu_too_small_for_a_range_leaves_it_to_the_cpu(run_stage, tmp_path, gpu_of):
    file = write_graph(tmp_path, twin := nx.gnm_random_graph(150, 1500, seed=0))
    gpu_of(500)
    result = run_stage("traverse", file, cluster=TINY | ONE_GPU)
    assert devices(result) == {"pagerank": "cpu", "components": "cpu"}
    assert (
        result.warnings[0] == "pagerank ran on the CPU: even one range does not fit a GPU's memory"
    )
    assert column(result, "pagerank") == pytest.approx(
        nx.pagerank(twin, weight=None, tol=1e-10, max_iter=999), abs=1e-6
    )


@pytest.mark.parametrize(
    ("memory", "iterations", "ran"),
    [
        (1 << 20, None, ("gpu", "none")),
        (20_000, None, ("gpu", "ranges")),
        (20_000, 3, ("cpu", "none")),
        (8_000, None, ("cpu", "none")),
    ],
)
def test_pagerank_is_divided_for_a_small_gpu_where_that_pays(
    run_stage, tmp_path, gpu_of, memory, iterations, ran
):
    """The whole graph needs 46 kB of a GPU, and its sections 18 kB."""
    file = write_graph(tmp_path, nx.gnm_random_graph(400, 4500, seed=0))
    settings, notes = {"algorithms": ["pagerank", "cores"], "iterations": iterations}, Notes()
    whole = run_stage("traverse", file, traverse=settings, cluster=CPU)
    gpu_of(memory)
    result = run_stage(
        "traverse", file, force=True, listener=notes, traverse=settings, cluster=ONE_GPU
    )
    assert (devices(result)["pagerank"], result.metrics["blocking"]) == ran
    assert ("so the work is divided" in notes.text) == (ran[1] == "ranges")
    assert len(result.warnings) == (ran[0] == "cpu")
    assert column(result, "pagerank") == pytest.approx(column(whole, "pagerank"), rel=1e-6)
    assert column(result, "cores") == column(whole, "cores")
