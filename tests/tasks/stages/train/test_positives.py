"""Training for a ranked list."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmill
from graphmill import InputError
from graphmill.engines.gnn.ranking import average_precision, roc_auc
from tests.engines.gnn.support import planted
from tests.tasks.stages.train.support import write_graph

LISTED = {"bipartite": True, "duplicates": "sum", "unlabelled": "negative"}


@pytest.fixture
def here(tmp_path):
    return {"store": tmp_path / "store", "workers": 1, "quiet": True, "parts": 2}


@pytest.fixture
def payments():
    """Card 7 is not merchant 7."""
    random = np.random.default_rng(0)
    columns = {"src": random.integers(200, size=1500), "dst": random.integers(30, size=1500)}
    return pd.DataFrame(columns | {"weight": random.uniform(1, 50, 1500)})


def test_the_best_epoch_is_by_average_precision_on_any_number_of_ranks(tmp_path, here, scheduler):
    graph = write_graph(tmp_path / "graph", planted(300, noise=5))
    options = {"positive": "cat", "epochs": 25, "hidden": 8, "top_k": [5, 9999]}
    alone = graphmill.train(graph, **options, **here)
    spread = graphmill.train(graph, **options, **here | {"scheduler": scheduler, "workers": 2})
    curves = [each.table("history")["val_average_precision"].to_numpy() for each in (alone, spread)]
    np.testing.assert_allclose(*curves, atol=1e-6)
    assert spread.metrics["val_average_precision"] == pytest.approx(curves[1].max(), abs=1e-6)
    table = spread.table("predictions").to_pandas().sort_values("rank")
    assert table["rank"].tolist() == list(range(1, 301))
    assert table.score.is_monotonic_decreasing
    assert table.score.equals(table.probability_cat)
    test = table[table.split == "test"]
    scores, sought = test.score.to_numpy(), (test.label == "cat").to_numpy()
    assert spread.metrics["test_average_precision"] == pytest.approx(
        average_precision(scores, sought)
    )
    assert spread.metrics["test_roc_auc"] == roc_auc(scores, sought)
    assert spread.metrics["test_precision_at_k"] == {"5": sought[:5].mean()}


@pytest.mark.parametrize(
    ("columns", "options", "classes"),
    [
        ({"label": "fraud"}, {"positive": "fraud"}, ["fraud", "not fraud"]),
        ({"label": 1.0}, {"positive": 1}, [0.0, 1.0]),
        ({"label": True}, {"positive": "true"}, [False, True]),
        ({}, {"positive": "bad", "default_label": "bad"}, ["bad", "not bad"]),
    ],
)
def test_a_list_of_known_positives(payments, here, columns, options, classes):
    nodes = pd.DataFrame({"id": [*range(20), 900, 901], **columns})
    result = graphmill.train(payments, nodes=nodes, epochs=2, **LISTED, **options, **here)
    assert result.table("classes")["class"].to_pylist() == classes
    table = result.table("predictions").to_pandas()
    # Neither merchants nor listed cards without a payment may teach or judge.
    assert table.split.notna().tolist() == ((table.side == "src") & (table.id < 900)).tolist()
    assert table.label.notna().sum() == 22
    assert result.metrics["test_positive_share"] == 0.1
    assert "2 of the 22 labelled vertices have no edge" in result.warnings[0]
    ranking = result.table("ranking").to_pandas()
    assert (ranking["rank"].tolist(), set(ranking.side)) == (list(range(1, 203)), {"src"})


def test_no_score_depends_on_validation_or_test_labels(payments, here):
    split = np.array(["train", "train", "val", "test"])[np.arange(200) % 4]

    def scores(hidden):
        label = np.where(split == "train", np.arange(200) % 5 == 0, hidden)
        nodes = pd.DataFrame({"id": range(200), "label": label.astype(int), "split": split})
        traverse = {"personalise": nodes.id[label].tolist(), "side": "src"}
        options = {"patterns": ["wedge", "wedge:1,0,1"], "traverse": traverse, "positive": 1}
        result = graphmill.train(payments, nodes=nodes, epochs=1, **LISTED, **options, **here)
        assert not result.cached
        return result.table("predictions")["score"]

    assert scores(np.arange(200) % 3 == 0).equals(scores(np.arange(200) % 7 == 0))


def test_structural_features_of_a_bipartite_graph(payments, here):
    options = {"bipartite": True, "duplicates": "sum", "structural": True}
    found = graphmill.approximate(payments, **options, **here).table("structural").to_pandas()
    sides = [payments.groupby(end) for end in ("src", "dst")]
    assert found.edge_count.tolist() == pd.concat([side.size() for side in sides]).tolist()
    np.testing.assert_allclose(found.weight_total, pd.concat([s.weight.sum() for s in sides]))
    graph = nx.Graph(zip(payments.src, 200 + payments.dst, strict=True))
    joined = nx.to_numpy_array(graph, sorted(graph))
    shared = joined @ joined * (1 - np.eye(len(joined)))
    assert found.degree.tolist() == joined.sum(1).tolist()
    assert found["4-cycle"].tolist() == (shared * (shared - 1) / 2).sum(1).tolist()
    assert "triangle" not in found


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("fraud", {"positive": "Fraud"}, "'Fraud' is none of the labels: 'fraud'"),
        ("fraud", {"positive": "fraud"}, "--unlabelled negative"),
        ("fraud", {"unlabelled": "negative"}, "give --positive"),
        (None, {"positive": "fraud"}, "--default-label"),
    ],
)
def test_refusals(payments, here, label, options, message):
    nodes = pd.DataFrame({"id": range(20), "label": label})
    with pytest.raises(InputError, match=message):
        graphmill.train(payments, nodes=nodes, bipartite=True, **options, **here)
