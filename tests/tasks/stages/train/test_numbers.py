"""Scores, features and weights at the limits of floating point."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import graphmill
from graphmill import InputError
from graphmill.storage.models import open_model, write_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNT = 120
IDS = np.arange(COUNT)
# Each pair of joined vertices has one label and one set of features.
PAIRS = pd.DataFrame({"src": IDS[::2], "dst": IDS[1::2]})
LATE = IDS // 2 % 2
TIMES = 1_700_000_000 + 30 * LATE


@pytest.fixture
def here(tmp_path):
    return {"store": tmp_path / "store", "workers": 1, "quiet": True}


def train(nodes, here, edges=PAIRS, **options):
    quick = {"epochs": 20, "hidden": 8, "parts": 2, "learning_rate": 0.05}
    return graphmill.train(edges, nodes=nodes, **quick | options, **here)


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_that_round_to_one_rank_by_their_log_odds(here, classes):
    # Training sees sizes of about 1. The other vertices are far larger, and only the largest are
    # positive.
    pair = IDS // 2
    taught, size = pair < 24, np.where(pair < 24, 1, 10.0 * pair)
    looks = np.where(taught, pair % classes, 1)
    nodes = pd.DataFrame(np.eye(classes)[looks] * size[:, None]).add_prefix("x")
    nodes["id"], nodes["label"] = IDS, np.where(taught, looks, pair >= 50)
    nodes["split"] = np.where(taught, "train", np.where(pair % 2, "val", "test"))
    trained = train(nodes, here, positive=1, scaling="none", top_k=[5], epochs=40, dropout=0)
    scored = graphmill.predict(
        PAIRS, nodes=nodes, model_file=trained.metrics["model_file"], top_k=[5], **here
    )
    assert trained.table("history")["val_average_precision"][-1].as_py() == 1
    assert trained.metrics["test_average_precision"] == trained.metrics["val_roc_auc"] == 1
    assert scored.metrics["precision_at_k"] == {"5": 1}

    saved = load_file(trained.metrics["model_file"])
    hidden = (nodes.iloc[:, :classes].to_numpy() @ saved["weight0"] + saved["bias0"]).clip(0)
    logits = hidden @ saved["weight1"][0] + saved["bias1"]
    expected = logits[:, 1] - np.logaddexp.reduce(np.delete(logits, 1, axis=1), axis=1)
    for result in (trained, scored):
        table, ranking = (result.table(name).to_pandas() for name in ("predictions", "ranking"))
        np.testing.assert_allclose(table.log_odds, expected, rtol=1e-4, atol=1e-4)
        assert (table["rank"] == table.log_odds.rank(method="first", ascending=False)).all()
        assert ranking.log_odds.is_monotonic_decreasing
        assert ranking.score.is_monotonic_decreasing


def test_the_top_of_a_saturated_list_is_not_in_id_order(here):
    model = train(pd.DataFrame({"id": IDS, "label": LATE, "x": LATE}), here, positive=1)
    later = pd.DataFrame({"id": IDS, "x": 1000 + 100 * (IDS // 2)})
    scored = graphmill.predict(PAIRS, nodes=later, model_file=model.metrics["model_file"], **here)
    ranking = scored.table("ranking").to_pandas()
    assert (ranking.score == 1).all()
    assert (ranking.id // 2).tolist() == (IDS // 2)[::-1].tolist()


def as_text(path, column):
    pd.DataFrame({"id": IDS, "label": LATE, "features": column}).to_csv(path, index=False)
    return path


def as_parquet(path, column):
    pq.write_table(pa.table({"id": IDS, "label": LATE, "features": column}), path)
    return path


@pytest.mark.parametrize(
    ("write", "column"),
    [
        (as_text, TIMES),
        (as_text, [f"[0, {time}]" for time in TIMES]),
        (as_text, 48.8566 + 1e-7 * LATE),
        (as_parquet, TIMES),
        (as_parquet, [Decimal(int(time)) / 100 for time in TIMES]),
        (as_parquet, [[1.0, float(time)] for time in TIMES]),
        (as_parquet, (1.7e9 + 128 * LATE).astype(np.float32)),
        (as_parquet, 1e-60 * LATE),
        (as_parquet, np.where(IDS // 2 % 4 == 1, -3e38, np.where(LATE, -2e38, 3e38))),
        (lambda _, column: pd.DataFrame({"id": IDS, "label": LATE, "at": column}), 1.0 * TIMES),
    ],
)
def test_a_small_difference_in_a_large_feature_is_learnt(tmp_path, here, write, column):
    result = train(write(tmp_path / "nodes", column), here, scaling="standard")
    assert result.metrics["test_accuracy"] == 1


def test_a_later_graph_keeps_its_digits_and_an_older_model_its_rounding(tmp_path, here):
    nodes = pd.DataFrame({"id": IDS, "label": LATE, "at": TIMES + 1, "none": 0.0})
    file = train(nodes, here).metrics["model_file"]
    saved = load_file(file)
    assert (saved["feature_shift"][0], saved["feature_scale"][0]) == (1_700_000_016, 15)

    def predicted(model_file, times):
        later = pd.DataFrame({"id": IDS, "none": 0.0, "at": times})
        options = {"model_file": model_file, "missing_features": "zero"}
        scored = graphmill.predict(PAIRS, nodes=later, **options, **here)
        return scored.table("predictions")["predicted"].to_numpy()

    assert (predicted(file, np.full(COUNT, 1_700_000_030)) == 1).all()
    assert (predicted(file, np.where(IDS < 80, np.nan, TIMES)) == LATE)[80:].all()

    model, older = open_model(file), tmp_path / "older.safetensors"
    narrowed = {name: saved[name].astype(np.float32) for name in ("feature_shift", "feature_scale")}
    with older.open("wb") as sink:
        write_model(sink, model.description, saved | narrowed, model.table("classes")["class"])
    assert len(set(predicted(older, TIMES))) == 1


def test_only_the_columns_that_need_it_are_stored_in_float64(here):
    random = np.random.default_rng(0)
    words = (random.random((COUNT, 20)) < 0.02) / 3
    rows = np.c_[words, random.normal(50, 9, COUNT), np.full(COUNT, 70_000), TIMES].tolist()
    nodes = pa.table({"id": IDS[1:], "features": [None, *rows[2:]]})
    stored = graphmill.load(PAIRS, nodes=nodes, missing_features="zero", **here).table("features")
    assert stored.schema.names == ["features", "exact_22"]
    assert stored["features"].type.value_type == pa.float32()
    assert stored["exact_22"].to_pylist() == [0, 0, *TIMES[2:]]


def test_digits_beyond_float64_get_a_warning(here):
    nodes = pd.DataFrame({"id": IDS, "close": 17 * 10**17 + 30 * LATE, "apart": TIMES * 10**9})
    (warning,) = graphmill.load(PAIRS, nodes=nodes, **here).warnings
    assert "'close' varies only in its last digits" in warning


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (1, {"learning_rate": 1e38}, r"--learning-rate 1e\+38 would overflow"),
        (1, {"weight_decay": 1e300}, r"--weight-decay 1e\+300 would overflow"),
        (1, {"embedding_dim": 2, "embedding_learning_rate": 1e39}, "--embedding-learning-rate"),
        (1e22, {"epochs": 1}, "diverged by epoch 1.*--scaling standard"),
        (1e22, {"approximation": "summary", "method": "random"}, "diverged"),
        (3e38, {}, r"vertex 2: feature x is 3e\+38.*--scaling standard"),
        (1, {"structural": True}, "vertex 0: its weight_total is too large"),
    ],
)
def test_what_overflows_is_refused_with_its_cause(here, size, options, message):
    ring = pd.DataFrame({"src": IDS, "dst": np.roll(IDS, 1), "weight": 1e308})
    nodes = pd.DataFrame({"id": IDS, "label": LATE, "x": size * LATE})
    with pytest.raises(InputError, match=message):
        train(nodes, here, ring, scaling="none", **options)


def test_scores_that_overflow_away_from_the_labels_are_refused(here):
    labels = pd.array(np.where(IDS < 100, LATE, None), "Int64")
    nodes = pd.DataFrame({"id": IDS, "label": labels, "x": np.where(IDS < 118, LATE, 1e29)})
    with pytest.raises(InputError, match="scores of vertex 118 overflowed"):
        train(nodes, here, scaling="none", learning_rate=1e6, epochs=1)


def test_a_loss_that_explodes_gets_a_warning(here):
    nodes = pd.DataFrame({"id": IDS, "label": IDS % 3, "x": LATE})
    (warning,) = train(nodes, here, learning_rate=1e6).warnings
    assert "lower --learning-rate" in warning
