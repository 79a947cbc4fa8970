"""Default settings take a graph of any size."""

import pytest

import graphmill


def write_path(folder, vertices):
    ends = [(v, v + 1) for v in range(vertices - 1)] or [(0, 0)]
    (folder / "edges.csv").write_text("src,dst\n" + "".join(f"v{a},v{b}\n" for a, b in ends))
    rows = "".join(f"v{v},{'ab'[v % 2]}\n" for v in range(vertices))
    (folder / "nodes.csv").write_text("id,label\n" + rows)
    return folder / "edges.csv"


@pytest.mark.parametrize("method", ["metis", "stream", "random"])
@pytest.mark.parametrize("vertices", range(1, 6))
def test_the_default_parts_shrink_to_fit(run_stage, tmp_path, vertices, method):
    result = run_stage("partition", write_path(tmp_path, vertices), partition={"method": method})
    assert result.metrics["parts"] == min(4, vertices)
    assert set(result.table("parts")["part"].to_pylist()) <= set(range(min(4, vertices)))


@pytest.mark.parametrize("vertices", [2, 3, 5])
def test_a_tiny_graph_trains_and_is_scored(tmp_path, vertices):
    graph, here = write_path(tmp_path, vertices), {"store": tmp_path / "store", "quiet": True}
    trained = graphmill.train(graph, nodes=tmp_path / "nodes.csv", epochs=2, workers=1, **here)
    assert trained.metrics["parts"] == min(4, vertices)
    model = trained.metrics["model_file"]
    scored = graphmill.predict(write_path(tmp_path, 2), model_file=model, workers=1, **here)
    assert scored.table("predictions")["id"].to_pylist() == ["v0", "v1"]
