"""Stages on the GPU paths: the emulator runs our kernels, and a stand-in plays RAPIDS."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.engines.cuda import Emulator
from graphmill.storage.files import Location
from graphmill.storage.frame_renumbering import FrameRenumberer
from graphmill.tasks.cluster import devices
from tests.support.platforms import needs_emulator
from tests.tasks.cluster.gpu import standin

ALL = {
    "algorithms": ["pagerank", "bfs", "sssp", "betweenness", "components", "cores"],
    "source": "0",
}
GPU = {"device": "gpu", "workers": 1}
CUGRAPH = GPU | {"engine": "cugraph"}
TWIN = nx.disjoint_union(nx.karate_club_graph(), nx.Graph([(0, 1, {"weight": 2})]))


@pytest.fixture
def karate(tmp_path):
    nx.write_weighted_edgelist(TWIN, tmp_path / "karate.txt")
    return tmp_path / "karate.txt"


def column(result, table, name):
    rows = result.output.read(table).to_pydict()
    return {
        id_: value for id_, value in zip(rows["id"], rows[name], strict=True) if value is not None
    }


def ran_on(result):
    return {name: (r["device"], r["engine"]) for name, r in result.metrics["algorithms"].items()}


def assert_traversed(result):
    wanted = {
        "pagerank": nx.pagerank(TWIN, tol=1e-12, max_iter=999, weight=None),
        "bfs": nx.single_source_shortest_path_length(TWIN, 0),
        "sssp": nx.single_source_dijkstra_path_length(TWIN, 0),
        "betweenness": nx.betweenness_centrality(TWIN, normalized=False),
        "components": {vertex: int(vertex > 33) for vertex in TWIN},
        "cores": nx.core_number(TWIN),
    }
    for name, values in wanted.items():
        assert column(result, "values", name) == pytest.approx(values, rel=1e-5, abs=1e-6), name


def test_the_engine_cugraph_runs_every_traversal_under_the_same_key(run_stage, karate, rapids):
    result = run_stage("traverse", karate, traverse=ALL, cluster=CUGRAPH)
    assert_traversed(result)
    assert set(ran_on(result).values()) == {("gpu", "cugraph")}
    assert run_stage("traverse", karate, traverse=ALL, cluster={"device": "cpu"}).cached


@needs_emulator
def test_by_default_cugraph_does_only_what_has_no_kernel(run_stage, karate, rapids):
    traverse = {"algorithms": ["bfs", "cores"], "source": "0"}
    result = run_stage("traverse", karate, traverse=traverse, cluster=GPU)
    assert ran_on(result) == {"bfs": ("gpu", "graphmill"), "cores": ("gpu", "cugraph")}


@needs_emulator
def test_what_cugraph_cannot_do_goes_elsewhere(run_stage, karate, rapids, heard):
    traverse = {"algorithms": ["pagerank", "betweenness"], "weighted": True, "iterations": 2}
    result = run_stage("traverse", karate, traverse=traverse, cluster=CUGRAPH, listener=heard)
    assert ran_on(result) == {"pagerank": ("gpu", "graphmill"), "betweenness": ("cpu", "graphmill")}
    assert "a set number of iterations" in heard.notes[0]
    assert "takes weights" in heard.notes[1]


def test_more_paths_than_cugraph_counts_are_refused(run_stage, tmp_path, rapids):
    def betweenness(layers):
        """Of layers of three, each joined to all of the next, so paths triple with each."""
        edges = [
            (a, b) for a in range(3 * layers - 3) for b in range(a // 3 * 3 + 3, a // 3 * 3 + 6)
        ]
        nx.write_edgelist(twin := nx.Graph(edges), file := tmp_path / f"{layers}.txt", data=False)
        result = run_stage(
            "traverse", file, traverse={"algorithms": ["betweenness"]}, cluster=CUGRAPH
        )
        return column(result, "values", "betweenness"), nx.betweenness_centrality(twin, None, False)

    found, wanted = betweenness(21)
    assert found == pytest.approx(wanted, rel=1e-5)
    with pytest.raises(InputError, match="more shortest paths than cuGraph can count"):
        betweenness(22)


def test_a_misspelt_emulator_is_an_error(run_stage, path_graph, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulate")
    with pytest.raises(InputError, match="GRAPHMILL_CUDA is 'emulate'"):
        run_stage("traverse", path_graph)


def test_a_graph_too_large_for_one_gpu_is_spread(run_stage, karate, rapids_workers, heard):
    cluster = rapids_workers(50)
    result = run_stage("traverse", karate, traverse=ALL, cluster=cluster, listener=heard)
    assert_traversed(result)
    assert set(ran_on(result).values()) == {("gpu", "cugraph")}
    assert (standin.state.spread_graphs, standin.state.joined) == (6, False)
    assert sum("spread over 2" in note for note in heard.notes) == 6
    loaded = run_stage("load", karate, cluster=cluster)
    assert (loaded.cached, loaded.output.manifest["device"]) == (True, "gpu")


def test_a_graph_too_large_for_all_gpus_runs_on_the_cpu(run_stage, karate, rapids_workers):
    cluster = rapids_workers(10)
    result = run_stage("traverse", karate, traverse={"algorithms": ["cores"]}, cluster=cluster)
    assert column(result, "values", "cores") == nx.core_number(TWIN)
    assert result.warnings == ["cores ran on the CPU: the graph does not fit the GPU's memory"]


def test_without_rapids_its_steps_run_on_the_cpu_and_say_so(
    run_stage, path_graph, heard, monkeypatch
):
    monkeypatch.setattr(devices, "installed_gpus", lambda: ("a GPU",))
    monkeypatch.setattr(devices, "why_no_gpu", lambda: None)
    monkeypatch.setattr("graphmill.tasks.cluster.gpu.paths.find_spec", lambda name: None)
    settings = {"traverse": {"algorithms": ["components"]}, "cluster": {"device": "gpu"}}
    result = run_stage("traverse", path_graph, listener=heard, **settings)
    assert (result.metrics["components"], result.output.manifest["device"]) == (1, "cpu")
    assert heard.notes == [
        "load stays off the GPU: cuDF is not installed",
        "cugraph components stays off the GPU: cuGraph is not installed",
    ]


@pytest.mark.parametrize(("setting", "value"), [("device", "gpu"), ("engine", "cugraph")])
def test_to_demand_a_gpu_where_there_is_none_is_an_error(
    run_stage, path_graph, monkeypatch, setting, value
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=f"--{setting} {value}: no NVIDIA GPU is visible"):
        run_stage("load", path_graph, cluster={setting: value})


def test_frames_load_what_arrow_does_and_give_way_when_memory_ends(
    run_stage, tmp_path, rapids, heard, monkeypatch
):
    (file := tmp_path / "edges.csv").write_text("src,dst,weight\nb,é,1\né,b,2\na,a,3\nb,Z,4\n")

    def load(device):
        output = run_stage(
            "load", file, force=True, listener=heard, cluster=GPU | {"device": device}
        ).output
        tables = [output.read(name).to_pydict() for name in ("vertices", "edges")]
        return output.manifest["device"], tables

    def run_out(*_):
        raise MemoryError("std::bad_alloc: out_of_memory: CUDA error")

    wanted = load("cpu")[1]
    assert load("gpu") == ("gpu", wanted)
    monkeypatch.setattr(FrameRenumberer, "simplify", run_out)
    assert load("gpu") == ("cpu", wanted)
    assert "load runs on the CPU: the edges do not fit the GPU's memory" in heard.warnings


@needs_emulator
def test_running_out_of_memory_gives_advice_and_keeps_finished_work(run_stage, karate, monkeypatch):
    from graphmill.tasks.stages.traverse import batches

    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    monkeypatch.setattr(batches, "BATCH_WORK", 1)
    device, run_batch = Emulator(), batches._run_batch

    def crowded(piece, share):
        if piece[0]:
            crowded.other_program = device.empty(device.free_memory(), "uint8")
        return run_batch(piece, share)

    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: device)
    monkeypatch.setattr(batches, "_run_batch", crowded)
    monkeypatch.setattr(device, "_memory", 1 << 20)
    traverse = {"algorithms": ["betweenness"]}
    with pytest.raises(InputError, match=r"the GPU ran out of memory.*--device cpu"):
        run_stage("traverse", karate, traverse=traverse, cluster=GPU)
    monkeypatch.undo()
    result = run_stage("traverse", karate, traverse=traverse, cluster={"device": "cpu"})
    assert result.metrics["resumed_sources"] == 8
    wanted = nx.betweenness_centrality(TWIN, normalized=False)
    assert column(result, "values", "betweenness") == pytest.approx(wanted)


def test_cugraph_counts_triangles(run_stage, karate, rapids, heard):
    mine = {"patterns": ["triangle"], "per_vertex": True}
    result = run_stage("mine", karate, mine=mine, cluster=CUGRAPH, listener=heard)
    assert (result.metrics["counts"], result.metrics["engine"]) == ({"triangle": 45}, "cugraph")
    assert column(result, "per_vertex", "triangle") == nx.triangles(TWIN)
    wedges = run_stage(
        "mine", karate, mine={"patterns": ["wedge"]}, cluster=CUGRAPH, listener=heard
    )
    assert wedges.metrics["engine"] == "graphmill"
    assert any("only triangles" in note for note in heard.notes)


@pytest.mark.parametrize("limit", [None, "1"], ids=["in memory", "shuffled"])
def test_parquet_goes_straight_into_frames(run_stage, tmp_path, rapids, limit):
    random, folder = np.random.default_rng(0), tmp_path / "edges"
    folder.mkdir()
    for part, name in enumerate((str, "c{}".format)):
        columns = {
            "src": list(map(name, random.integers(30, size=400))),
            "dst": random.integers(30, size=400, dtype=np.int16),
            "weight": random.integers(9, size=400),
            "time": pa.array(np.arange(400) * 86400, pa.timestamp("s")),
        }
        pq.write_table(pa.table(columns), folder / f"{part}.parquet", row_group_size=100)

    def load(device):
        cluster = GPU | {"device": device, "memory_limit": limit}
        options = {"time": "time", "since": "1970-05-01", "duplicates": "sum"}
        found = run_stage("load", folder, force=True, cluster=cluster, load=options)
        return found.metrics, {name: found.output.checksum(name) for name in found.outputs}

    assert load("gpu") == load("cpu")
    assert rapids.parquet_reads == 2
    columns["src"][250] = None
    pq.write_table(pa.table(columns), folder / "1.parquet", row_group_size=100)
    with pytest.raises(InputError, match=r"1\.parquet, row 251: the source is empty"):
        load("gpu")


def test_remote_parquet_is_read_by_arrow(run_stage, rapids):
    file = Location.of("memory://frames/edges.parquet")
    with file.open("wb") as opened:
        pq.write_table(pa.table({"src": [0, 1], "dst": [1, 2]}), opened)
    loaded = run_stage("load", file.url, cluster=GPU)
    file.remove()
    assert (loaded.metrics["edges"], loaded.output.manifest["device"]) == (2, "gpu")
    assert rapids.parquet_reads == 0
