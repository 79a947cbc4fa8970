"""Training and scoring in little memory give the tables and metrics that they do in plenty."""

import numpy as np
import pyarrow as pa
import pytest

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.progress import Listener
from tests.engines.gnn.support import planted
from tests.tasks.stages.train.support import matrix, write_graph

DATA = planted(200)
ALONE = {"workers": 1, "threads": 1}
LITTLE = {"working_memory": "12KB"}
QUICK = {"epochs": 4, "hidden": 8, "refresh_every": 15, "top_k": [5, 20]}
# These describe the run, not its result.
COSTS = ("seconds", "bytes", "ranks", "model_file")


class Notes(Listener):
    def __init__(self):
        super().__init__()
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def snapshot(result):
    names = ("predictions", "ranking", "embeddings", "classes")
    tables = {name: result.table(name) for name in names if name in result.outputs}
    return tables, {k: v for k, v in result.metrics.items() if not any(c in k for c in COSTS)}


def assert_same_table(table, expected):
    assert table.schema == expected.schema
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type) or name == "embedding":
            assert np.allclose(matrix(column), matrix(expected[name]), atol=1e-4, equal_nan=True)
        else:
            assert column.to_pylist() == expected[name].to_pylist(), name


def assert_same(found, expected):
    assert found[0].keys() == expected[0].keys()
    for name, table in found[0].items():
        assert_same_table(table, expected[0][name])
    assert found[1].keys() == expected[1].keys()
    for name, value in found[1].items():
        assert value == pytest.approx(expected[1][name], abs=1e-6), name


def divided(run_stage, stage, graph, cluster, **sections):
    listener = Notes()
    result = run_stage(
        stage, graph, cluster=cluster | LITTLE, force=True, listener=listener, **sections
    )
    assert any(note.startswith(f"{stage}: ") and "divided" in note for note in listener.notes)
    return result


@pytest.mark.parametrize(
    ("approximation", "settings", "workers"),
    [
        ("ghost", {"positive": "bee", "unlabelled": "negative"}, 1),
        ("halo", {"model": "sage", "layers": 3}, 2),
        ("refresh", {"positive": "cat", "layers": 3}, 2),
        pytest.param("ghost", {"positive": "ant"}, 3, marks=pytest.mark.exhaustive),
        pytest.param("refresh", {"model": "sage"}, 4, marks=pytest.mark.exhaustive),
    ],
)
def test_streamed_training_and_scoring_equal_the_whole(
    run_stage, tmp_path, request, approximation, settings, workers
):
    graph = write_graph(tmp_path / "graph", DATA)
    sections = {
        "partition": {"method": "random"},
        "approximate": {"approximation": approximation},
        "train": QUICK | settings,
    }
    cluster = {"workers": workers, "threads": 1}
    if workers == 2:
        cluster["scheduler"] = request.getfixturevalue("scheduler")
    whole = run_stage("train", graph, cluster=ALONE, **sections)
    assert whole.metrics["spilled_bytes"] == 0
    expected = snapshot(whole)
    streamed = divided(run_stage, "train", graph, cluster, **sections)
    assert streamed.metrics["spilled_bytes"] > 0
    assert streamed.metrics["ranks"] == workers
    assert_same(snapshot(streamed), expected)

    sections = {"predict": {"model_file": streamed.metrics["model_file"]}, "train": QUICK}
    scored = snapshot(run_stage("predict", graph, cluster=ALONE, **sections))
    assert_same(snapshot(divided(run_stage, "predict", graph, cluster, **sections)), scored)
    unsplit = (each[0]["predictions"].drop_columns("split") for each in (scored, expected))
    assert_same_table(*unsplit)


def test_a_sliced_list_keeps_its_order_of_ties_sides_and_isolated_vertices(run_stage, tmp_path):
    # Equal stars give equal scores, and the listed vertices from 150 on have no edge.
    (tmp_path / "edges.csv").write_text(
        "src,dst\n" + "".join(f"{v},{v // 3 if v % 2 else v // 10}\n" for v in range(150))
    )
    (tmp_path / "nodes.csv").write_text(
        "id,label\n" + "".join(f"{v},{int(v % 3 == 0)}\n" for v in range(0, 180, 2))
    )
    load = {"graph": tmp_path / "edges.csv", "nodes": tmp_path / "nodes.csv", "bipartite": True}
    sections = {"load": load, "partition": {"parts": 1}, "train": QUICK | {"positive": "1"}}
    result = divided(run_stage, "train", None, ALONE, **sections)
    rows = result.table("predictions").to_pylist()
    assert len({row["log_odds"] for row in rows}) < len(rows) / 2

    def key(row):
        return row["side"] == "dst", row["side"] == "src" and row["id"] >= 150, -row["log_odds"]

    ranked = sorted(rows, key=key)
    assert [row["rank"] for row in ranked] == list(range(1, len(rows) + 1))
    listing = result.table("ranking")
    assert listing.to_pylist() == [
        {name: row[name] for name in listing.column_names} for row in ranked if row["side"] == "src"
    ]


def test_refresh_traffic_reaches_the_forecast(run_stage, tmp_path, scheduler):
    graph = write_graph(tmp_path / "graph", DATA)
    sections = {"approximate": {"approximation": "refresh"}, "cluster": {"scheduler": scheduler}}
    trained = run_stage("train", graph, train=QUICK, **sections)
    assert trained.metrics["rows_ratio"] == 1
    assert trained.metrics["bytes_sent"]["all_to_all"] > 0
    calls = {row["name"]: row for row in trained.table("traffic").to_pylist()}
    assert calls["boundary rows"]["calls_per_step"] == 3 / 4
    assert calls["boundary gradients"]["calls_per_step"] == 2 / 4
    forecast = run_stage("allreduce", graph, train=QUICK, allreduce={"ranks": 2}, **sections)
    times = forecast.table("times").to_pylist()
    sizes = {row["bytes"] for row in times if row["collective"] == "all-to-all"}
    assert calls["boundary rows"]["bytes"] in sizes
    again = run_stage("train", graph, train=QUICK | {"refresh_every": 1}, **sections)
    assert again.table("history")["val_loss"].null_count == 0


def test_refresh_refuses_embeddings(run_stage, tmp_path):
    graph = write_graph(tmp_path / "graph", DATA)
    with pytest.raises(InputError, match="refresh approximation cannot train embeddings"):
        run_stage(
            "train", graph, approximate={"approximation": "refresh"}, train={"embedding_dim": 2}
        )
