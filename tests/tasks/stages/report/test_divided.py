"""A report that joins and counts a range of vertices at a time."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.divided import Notes


@pytest.mark.parametrize(
    ("kind", "workers"), [("undirected", 1), ("bipartite", 1), ("directed", 2)]
)
def test_it_equals_the_whole_one(run_stage, tmp_path, request, kind, workers):
    ends = (np.random.default_rng(0).random((900, 2)) ** 3 * [150, 60]).astype(int)
    pq.write_table(pa.table(list(ends.T), ["src", "dst"]), file := tmp_path / "g.parquet")
    sections = {
        "load": {"directed": kind == "directed", "bipartite": kind == "bipartite"},
        "mine": {"enabled": False},
        "traverse": {"enabled": False},
        "partition": {"parts": 3, "method": "random"},
    }
    cluster, notes = {"working_memory": "2KB", "workers": workers}, Notes()
    if workers == 2:
        cluster["scheduler"] = request.getfixturevalue("scheduler")
    whole = run_stage("report", file, **sections)
    divided = run_stage("report", file, force=True, listener=notes, cluster=cluster, **sections)

    assert notes.text.count("so the work is divided") == 2
    assert pq.read_metadata(divided.outputs["vertices"]).num_row_groups > 2
    assert "part" in whole.metrics["columns"]
    assert divided.table("vertices").equals(whole.table("vertices"))
    assert divided.output.checksum("figures.json") == whole.output.checksum("figures.json")
    assert divided.metrics["degrees"] == whole.metrics["degrees"]
    if kind == "directed":
        graph = nx.DiGraph(ends.tolist())
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        degrees = [degree for _, degree in graph.in_degree]
        expected = {"mean": np.mean(degrees), "median": np.median(degrees), "largest": max(degrees)}
        assert divided.metrics["degrees"]["in-degree"] == expected
