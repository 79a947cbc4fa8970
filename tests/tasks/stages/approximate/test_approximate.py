import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest

from graphmill.tasks.data import part_files
from tests.engines.gnn.support import adjacency, planted, split
from tests.tasks.stages.train.support import write_graph

DATA = planted()


@pytest.mark.parametrize(
    ("approximation", "model"),
    [
        ("none", "gcn"),
        ("sample", "sage"),
        ("summary", "gcn"),
        ("ghost", "sage"),
        ("halo", "gcn"),
        ("refresh", "sage"),
    ],
)
def test_parts_streamed_through_the_store_equal_those_built_in_memory(
    run_stage, tmp_path, monkeypatch, approximation, model
):
    monkeypatch.setattr(part_files, "_BLOCK_BYTES", 200)
    graph = write_graph(tmp_path / "g", DATA)
    settings = {"approximate": {"approximation": approximation}, "train": {"model": model}}
    result = run_stage("approximate", graph, **settings)
    assignment = run_stage("partition", graph).table("parts")["part"].to_numpy()
    expected = split(DATA, 4, approximation, model, assignment=assignment)
    for wanted in expected:
        part = part_files.read_part(result.output, wanted.number, sources=True)
        assert (part.vertices == wanted.vertices).all()
        assert np.allclose(part.inputs, wanted.inputs, atol=1e-5)
        assert (part.operator != wanted.operator).nnz == (part.sources != wanted.sources).nnz == 0
        assert (part.owners == assignment[part.sources.indices]).all()
    assert result.metrics["rows_ratio"] == sum(len(part.inputs) for part in expected) / 120
    assert len(pq.read_table(result.outputs["rows"])) == 120


def test_a_graph_with_labels_alone_gets_structural_features(run_stage, tmp_path):
    graph = write_graph(tmp_path / "g", DATA, drop=["features"])
    result = run_stage("approximate", graph, mine={"patterns": ["triangle", "wedge:ant,ant,ant"]})
    found, network = result.table("structural").to_pydict(), nx.Graph(adjacency(DATA.graph))
    assert list(found) == ["degree", "edge_count", "pagerank", "component_size", "triangle"]
    assert found["degree"] == [degree for _, degree in network.degree]
    assert found["triangle"] == list(nx.triangles(network).values())
    assert found["component_size"] == [
        min(100, len(nx.node_connected_component(network, v))) for v in network
    ]
    ranks = nx.pagerank(network, tol=1e-10)
    joined = [ranks[vertex] for vertex, degree in network.degree if degree]
    ranks = [rank * len(joined) / sum(joined) for rank in ranks.values()]
    assert found["pagerank"] == pytest.approx(ranks, abs=1e-3)
    assert "give away test labels" in result.warnings[0]


def test_structural_features_join_the_given_ones_without_disabled_stages(run_stage, tmp_path):
    off = {"mine": {"enabled": False}, "traverse": {"enabled": False}}
    graph, load = write_graph(tmp_path / "g", DATA), {"directed": True}
    result = run_stage("approximate", graph, load=load, train={"structural": True}, **off)
    assert result.table("scaling")["feature"].to_pylist()[-5:] == [
        "features[5]",
        "out_degree",
        "in_degree",
        "out_edge_count",
        "in_edge_count",
    ]
    assert result.metrics["width"] == 10
    assert len(result.warnings) == 2


def test_a_graph_without_labels_still_has_a_rows_ratio(run_stage, tmp_path):
    (file := tmp_path / "ring.txt").write_text("".join(f"{v} {(v + 1) % 40}\n" for v in range(40)))
    assert run_stage("approximate", file, partition={"parts": 2}).metrics["rows_ratio"] == 44 / 40
