"""Parts built from ranges of the graph are those built from the whole of it, byte for byte."""

import re
from dataclasses import replace

import numpy as np
import pytest

from graphmill.configs.errors import InputError
from graphmill.engines.graph import Graph
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.data import part_writer
from graphmill.tasks.stages.approximate import needs
from tests.engines.gnn.support import planted
from tests.support.divided import Notes
from tests.tasks.stages.train.support import write_graph

DATA = planted(300, width=20)
TINY = {"working_memory": "2KB", "workers": 1}


def checksums(result):
    files = result.output.manifest["files"]
    return {name: file["sha256"] for name, file in files.items()}


@pytest.fixture
def assert_same(run_stage, tmp_path):
    def check(graph, cluster=TINY, **settings):
        results = []
        for divided in (False, True):
            heard, more = Notes(), {"cluster": cluster} if divided else {}
            results.append(
                run_stage("approximate", graph, force=True, listener=heard, **settings, **more)
            )
            assert bool(re.search("building .* divided", heard.text)) == divided
        assert checksums(results[1]) == checksums(results[0])
        assert results[1].metrics == results[0].metrics
        return results[1]

    return check


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("name", ["none", "sample", "summary", "ghost", "halo", "refresh"])
def test_every_approximation(assert_same, tmp_path, monkeypatch, name, model):
    monkeypatch.setattr(part_writer, "_GROUP_ENTRIES", 100)
    assert_same(
        write_graph(tmp_path / "g", DATA),
        approximate={"approximation": name},
        train={"model": model},
        partition={"method": "stream", "parts": 3 if model == "gcn" else 7},
    )


@pytest.mark.parametrize(
    ("workers", "name"),
    [
        (2, "ghost"),
        pytest.param(3, "halo", marks=pytest.mark.exhaustive),
        pytest.param(4, "refresh", marks=pytest.mark.exhaustive),
    ],
)
def test_on_workers(assert_same, tmp_path, scheduler, workers, name):
    cluster = TINY | {"workers": workers} | ({"scheduler": scheduler} if workers == 2 else {})
    assert_same(write_graph(tmp_path / "g", DATA), cluster, approximate={"approximation": name})


@pytest.mark.parametrize("parts", [1, 100])
def test_one_part_and_many_tiny_ones(assert_same, tmp_path, parts):
    assert_same(write_graph(tmp_path / "g", DATA), partition={"parts": parts})


def test_a_sample_that_takes_many_hops(assert_same, tmp_path):
    ring = Graph.from_edges(300, np.arange(300), (np.arange(300) + 1) % 300)
    graph = write_graph(tmp_path / "g", replace(DATA, graph=ring))
    assert assert_same(graph, approximate={"approximation": "sample"}).metrics["rows_ratio"] > 1.04


@pytest.mark.parametrize("labelled", [False, True])
def test_a_directed_graph_with_a_hub_and_opposite_arcs(assert_same, tmp_path, labelled):
    """Without labels it has no features. With them it gets structural ones."""
    rng = np.random.default_rng(0)
    arcs = np.r_[rng.integers(60, size=(500, 2)), [[30, v] for v in range(200)]]
    np.savetxt(file := tmp_path / "g.csv", arcs, "%d", ",", header="src,dst", comments="")
    (nodes := tmp_path / "n.csv").write_text("id,label\n1,a\n2,b\n999,a\n")
    load = {"directed": True} | ({"nodes": nodes} if labelled else {})
    result = assert_same(file, load=load, mine={"enabled": False}, traverse={"enabled": False})
    assert result.metrics["width"] == (4 if labelled else 0)


def test_a_part_that_cannot_be_sliced_is_refused_with_a_number_that_fits(
    run_stage, tmp_path, monkeypatch
):
    monkeypatch.setattr(needs, "part_need", lambda _context, _job, parts, _arcs: 8e9 // parts)
    with pytest.raises(InputError, match=r"4 parts under summary needs .* 2.17 GB .* --parts 16"):
        run_stage(
            "approximate",
            write_graph(tmp_path / "g", DATA),
            approximate={"approximation": "summary"},
            cluster={"memory_limit": "1GB", "working_memory": "600MB", "workers": 1},
        )


@pytest.mark.parametrize("stage", ["features", "approximate"])
def test_work_that_stays_in_the_driver_meets_the_drivers_room(
    run_stage, tmp_path, monkeypatch, stage
):
    graph = write_graph(tmp_path / "g", DATA)
    run_stage(stage, graph)
    for tight_driver in (False, True):
        rooms, heard = {tight_driver: 2000, not tight_driver: 10**9}, Notes()
        monkeypatch.setattr(Cluster, "room", lambda *_, driver=False, rooms=rooms: rooms[driver])
        run_stage(stage, graph, force=True, listener=heard, cluster={"workers": 1})
        assert ("the work is divided" in heard.text) == tight_driver
