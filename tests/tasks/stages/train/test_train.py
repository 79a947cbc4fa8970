import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors import safe_open

from graphmill.configs.errors import InputError
from graphmill.tasks.data.traffic import heat_curve
from tests.engines.gnn.support import adjacency, operator, planted
from tests.tasks.stages.train.support import KINDS, ids, matrix, write_graph

DATA = planted()
QUICK = {"epochs": 15, "hidden": 8}


@pytest.fixture
def graph(tmp_path):
    return write_graph(tmp_path / "graph", DATA)


@pytest.fixture
def train(run_stage):
    def run(graph, cluster=None, sections=None, **settings):
        cluster = cluster or {"workers": 1, "threads": 1}
        return run_stage("train", graph, cluster=cluster, train=QUICK | settings, **sections or {})

    return run


def test_the_model_file_reproduces_the_predictions_and_embeddings(train, tmp_path):
    raw = DATA.features * 1000 + 5000
    graph = write_graph(tmp_path / "large", DATA, features=raw.tolist())
    result = train(graph, sections={"approximate": {"approximation": "halo"}}, embedding_dim=3)
    with safe_open(result.metrics["model_file"], "numpy") as file:
        model, described = {k: file.get_tensor(k) for k in list(file.keys())}, file.metadata()
    described = json.loads(described["graphmill"])
    assert described["classes"] == KINDS.tolist()
    assert described["approximate"] == {"approximation": "halo"}
    assert len(described["features"]["given"]) == 6

    table, hidden = (
        pq.read_table(result.outputs[name]).sort_by("id")
        for name in ("embedding_table", "embeddings")
    )
    assert table["id"].to_pylist() == hidden["id"].to_pylist() == ids(range(120))
    weights = operator(adjacency(DATA.graph), "gcn")
    mixed = (raw - model["feature_shift"]) / model["feature_scale"] @ model["weight0"]
    mixed += matrix(table["embedding"]) @ model["projection"]
    first = np.maximum(weights @ mixed + model["bias0"], 0)
    odds = np.exp(weights @ first @ model["weight1"][0] + model["bias1"])
    predictions = result.table("predictions")
    assert np.allclose(matrix(hidden["embedding"]), first, atol=1e-4)
    for i, kind in enumerate(KINDS):
        assert np.allclose(predictions[f"probability_{kind}"], odds[:, i] / odds.sum(1), atol=1e-4)
    assert predictions["predicted"].to_pylist() == KINDS[odds.argmax(1)].tolist()


def test_the_scores_follow_from_the_predictions(train, graph):
    result = train(graph, learning_rate=0.05)
    rows = [row for row in result.table("predictions").to_pylist() if row["split"] == "test"]
    right = [row["label"] for row in rows if row["label"] == row["predicted"]]
    assert result.metrics["test_accuracy"] == len(right) / 24 > 0.5
    for scores in result.table("classes").to_pylist():
        claimed = sum(row["predicted"] == scores["class"] for row in rows)
        assert scores["precision"] == right.count(scores["class"]) / claimed
        assert scores["recall"] == right.count(scores["class"]) / 8
    history = result.table("history").to_pydict()
    assert history["epoch"] == list(range(1, 16))
    assert result.metrics["val_accuracy"] == pytest.approx(max(history["val_accuracy"]))
    size = 4 * (6 * 8 + 8 + 8 * 3 + 3)
    assert list(result.table("traffic").to_pylist()[0].values()) == [
        "allreduce",
        "gradients",
        size,
        1,
        1,
    ]
    assert result.metrics["bytes_sent"] == {"allreduce": 0, "all_to_all": 0}


def test_labels_keep_their_type_and_a_missing_split_is_made(train, tmp_path):
    labels = [None if v % 4 == 3 else bool(kind) for v, kind in enumerate(DATA.labels.classes)]
    result = train(
        write_graph(tmp_path / "g", DATA, ["split"], label=labels), class_weights="balanced"
    )
    found = result.table("predictions").to_pydict()
    assert found["label"] == labels
    assert set(found["predicted"]) == {False, True}
    assert [found["split"].count(name) for name in ("train", "val", "test", None)] == [
        54,
        18,
        18,
        30,
    ]


@pytest.mark.parametrize("dim", [0, 4])
def test_two_workers_give_one_workers_loss_curve(train, graph, scheduler, dim):
    settings = {"dropout": 0, "embedding_dim": dim, "sections": {"partition": {"parts": 3}}}
    two = train(graph, {"scheduler": scheduler}, embedding_cache=0.1 if dim else 1, **settings)
    one = train(graph, **settings)
    assert (one.metrics["ranks"], two.metrics["ranks"], one.cached) == (1, 2, False)
    losses = [result.table("history")["loss"].to_pylist() for result in (one, two)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert two.table("predictions")["predicted"] == one.table("predictions")["predicted"]
    assert two.metrics["bytes_sent"]["allreduce"] == 2 * 15 * (two.metrics["dense_bytes"] + 24)
    assert two.metrics["rank_bytes"] < 0.75 * one.metrics["rank_bytes"]
    if dim:
        assert two.metrics["bytes_sent"]["all_to_all"] > 0
        assert 0.1 < two.metrics["embedding_hit_rate"] < 0.2
        assert two.metrics["embedding_bytes_moved"] > one.metrics["embedding_bytes_moved"] == 0
        assert two.metrics["embedding_read_bytes"] > one.metrics["embedding_read_bytes"] == 120 * 16


def test_only_settings_that_matter_cause_a_rerun(train, run_stage, graph):
    train(graph)
    assert train(graph, checkpoint_every=3, sections={"approximate": {"overlap": 0.5}}).cached
    assert not train(graph, epochs=3).cached
    assert run_stage("approximate", graph, train={"epochs": 4, "layers": 3}).cached
    assert not run_stage("approximate", graph, train={"model": "sage"}).cached


def test_a_missing_validation_split_is_a_warning(train, tmp_path):
    result = train(write_graph(tmp_path / "g", DATA, split=["train"] * 120))
    assert result.metrics["test_accuracy"] is result.metrics["val_accuracy"] is None
    assert result.metrics["best_epoch"] == 15
    assert len(result.warnings) == 2


def spoiled(row):
    return [*DATA.features[:7].tolist(), row, *DATA.features[8:].tolist()]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"features": spoiled([float("nan")] * 6)}, r"row \d+: the feature .* (no value|NaN)"),
        ({"features": spoiled([1.0])}, r"row \d+: .* earlier rows have 6"),
        ({"label": ["ant"] * 120}, "only one class.*'ant'"),
        ({"split": ["test"] * 120}, "no labelled vertex has the split 'train'"),
        ({"drop": ["label", "split"]}, "no labels"),
    ],
)
def test_data_that_cannot_be_learnt_from_is_refused(train, tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        train(write_graph(tmp_path / "g", DATA, **columns))


def test_summary_refuses_embeddings_and_names_what_works(train, graph):
    with pytest.raises(InputError, match="use ghost or halo"):
        train(graph, embedding_dim=4, sections={"approximate": {"approximation": "summary"}})


def test_a_refusal_on_a_worker_reaches_the_user_as_one(train, graph, scheduler, tmp_path):
    table = {"embedding_dim": 4, "embedding_cache": 0.5, "spill_dir": str(tmp_path / "absent")}
    with pytest.raises(InputError, match=r"train: cannot keep .* in .*absent"):
        train(graph, {"scheduler": scheduler}, **table)


def test_heat_is_the_share_of_reads_that_the_hottest_rows_take():
    curve = heat_curve(np.array([50, 40, 0, 0, 10]))
    assert [curve[i] for i in (0, 5, 10, 30, 50, 100)] == pytest.approx([0, 0.25, 0.5, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("name", "parts", "floor"),
    [("cora", 1, 0.8), pytest.param("amazon_photo", 4, 0.92, marks=pytest.mark.exhaustive)],
)
def test_default_settings_reach_the_known_accuracy(run_stage, shared_data, name, parts, floor):
    settings = {"partition": {"parts": parts}, "cluster": {"workers": 1, "threads": 1}}
    result = run_stage("train", shared_data / "labelled" / name, **settings)
    assert result.metrics["test_accuracy"] >= floor
