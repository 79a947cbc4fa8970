import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost
from safetensors.numpy import load_file

import graphmill
from graphmill import InputError
from graphmill.engines.gnn.training import Trainer
from graphmill.tasks.runtime.results import findings_of

COUNT = 600
RNG = np.random.default_rng(0)
EDGES = RNG.integers(0, COUNT, (2, 1800))
RISK, NOISE = RNG.normal(size=(2, COUNT))
# A vertex's class shows only in its neighbours' risk.
AROUND = np.bincount(EDGES.ravel(), RISK[EDGES[::-1].ravel()], COUNT)
LABELS = np.where(np.quantile(AROUND, 0.85) < AROUND + NOISE / 2, "bad", "good")
SPLIT = np.array(["train", "train", "val", "test"])[np.arange(COUNT) % 4]
IDS = np.array([f"<b>{n:03d}" for n in range(COUNT)])
NAME = "risk <i> & co"


def write(folder, **replaced):
    folder.mkdir()
    pq.write_table(pa.table({"src": IDS[EDGES[0]], "dst": IDS[EDGES[1]]}), folder / "edges.parquet")
    nodes = {"id": IDS, "label": LABELS, "split": SPLIT, NAME: RISK} | replaced
    kept = {name: column for name, column in nodes.items() if column is not None}
    pq.write_table(pa.table(kept), folder / "nodes.parquet")
    return folder


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return {"store": tmp_path_factory.mktemp("store"), "threads": 1, "quiet": True}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write(tmp_path_factory.mktemp("rank") / "graph")


@pytest.fixture(scope="module")
def ranked(graph, here):
    options = {"positive": "bad", "reasons": 20, **here}
    names = ["trees", "sage", "trees,sage"]
    return {models: graphmill.rank(graph, models=models, **options) for models in names}


def log_odds(result):
    return result.table("predictions")["log_odds"].to_numpy()


def test_the_graph_adds_to_the_own_columns_and_validation_chooses(ranked):
    result = ranked["trees,sage"]
    metrics, tried = result.metrics, result.table("candidates").to_pydict()
    assert tried["model"] == ["trees", "sage", "blend"]
    assert metrics["model"] == tried["model"][np.argmax(tried["val_average_precision"])]
    assert metrics["val_average_precision"] == max(tried["val_average_precision"])
    assert metrics["test_average_precision"] > 0.7 > 0.35 > metrics["baseline_average_precision"]
    assert not result.warnings

    rows = result.table("ranking").to_pylist()
    assert [row["rank"] for row in rows] == list(range(1, COUNT + 1))
    assert (np.diff([row["log_odds"] for row in rows]) <= 0).all()
    hits = np.array([row["label"] == "bad" for row in rows if row["split"] == "test"])
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    assert metrics["test_average_precision"] == pytest.approx(precisions[hits].mean(), abs=1e-3)
    known = set(IDS[(LABELS == "bad") & (SPLIT != "test")])
    assert {row["id"] for row in rows if row["known"]} == known
    suspects = findings_of(result.output)[0].rows
    assert [row[1] for row in suspects] == [r["id"] for r in rows if r["id"] not in known][:25]
    assert NAME in suspects[0][3]


def test_reasons_are_the_librarys_shap_values_and_add_up_to_the_log_odds(ranked, graph, here):
    result = ranked["trees"]
    top, reasons = result.table("ranking").slice(0, 20).to_pydict(), result.table("reasons")
    sums = reasons.group_by("id", use_threads=False).aggregate([("contribution", "sum")])
    totals = dict(zip(*sums.to_pydict().values(), strict=True))
    assert set(totals) == set(top["id"])
    found = [totals[name] + result.metrics["reasons_base"] for name in top["id"]]
    np.testing.assert_allclose(found, top["log_odds"], atol=1e-4)

    features = graphmill.features(graph, **here).table("features").to_pylist()
    row = next(row for row in features if row.pop("id") == top["id"][0])
    booster = xgboost.Booster()
    booster.load_model(bytearray(load_file(result.metrics["model_file"])["trees"]))
    shap = booster.predict(xgboost.DMatrix(np.array([[*row.values()]])), pred_contribs=True)[0]
    first = reasons.slice(0, 1).to_pylist()[0]
    assert first["feature"] == list(row)[shap[:-1].argmax()]
    assert first["contribution"] == pytest.approx(shap[:-1].max())
    assert first["value"] == pytest.approx(row[first["feature"]])


def test_the_leading_features_are_those_of_the_top_of_a_short_list(graph, here):
    result = graphmill.rank(graph, positive="bad", models="trees", reasons=COUNT, **here)
    leading = findings_of(result.output)[-1]
    assert leading.title == "What raises the first 60"
    name, _, mean = leading.rows[0]
    assert name == f"neighbours_mean__{NAME}"
    top = set(result.table("ranking")["id"][:60].to_pylist())
    rows = [r for r in result.table("reasons").to_pylist() if r["id"] in top]
    total = sum(row["contribution"] for row in rows if row["feature"] == name)
    assert mean == pytest.approx(total / 60, rel=1e-4)


def test_graphsage_alone_has_reasons_and_says_what_they_are(ranked):
    result = ranked["sage"]
    assert "trees fitted to its log-odds" in result.metrics["reasons_explain"]
    assert "risk" in result.table("reasons")["feature"][0].as_py()
    assert result.table("candidates")["model"].to_pylist() == ["sage"]


@pytest.mark.parametrize("unlabelled", ["ignore", "negative"])
def test_shuffled_test_labels_give_the_same_scores(tmp_path, here, unlabelled):
    listed = np.arange(COUNT) < 450
    labels, tested = np.where(listed, LABELS, None), listed & (SPLIT == "test")
    shuffled = labels.copy()
    shuffled[tested] = np.random.default_rng(1).permutation(labels[tested])
    split, options = np.where(listed, SPLIT, None), {"unlabelled": unlabelled, "reasons": 0}
    first, second = (
        graphmill.rank(
            write(tmp_path / n, label=given, split=split), positive="bad", **options, **here
        )
        for n, given in (("first", labels), ("second", shuffled))
    )
    np.testing.assert_array_equal(log_odds(first), log_odds(second))
    assert first.table("candidates").equals(second.table("candidates"))
    assert first.metrics["test_average_precision"] > second.metrics["test_average_precision"]


@pytest.mark.parametrize("models", ["trees", "sage", "trees,sage"])
def test_predict_gives_ranks_tables(ranked, graph, tmp_path, here, models):
    trained, there = ranked[models], here | {"store": tmp_path / "store"}
    scored = graphmill.predict(graph, model_file=trained.metrics["model_file"], reasons=20, **there)
    for name in ("ranking", "reasons", "candidates", "rings"):
        assert scored.table(name).to_pydict() == trained.table(name).to_pydict()
    assert not scored.warnings


def test_a_table_that_does_not_fit_gives_the_same_results(ranked, graph, here, capsys):
    whole = ranked["trees"]
    options = here | {"reasons": 20, "working_memory": "100KB", "force": True, "quiet": False}
    trained = graphmill.rank(graph, positive="bad", models="trees", **options)
    scored = graphmill.predict(graph, model_file=trained.metrics["model_file"], **options)
    said = capsys.readouterr().err
    assert all(f"{stage}: the table of" in said for stage in ("rank", "predict"))
    for name in whole.outputs:
        assert trained.table(name).to_pydict() == whole.table(name).to_pydict()
    for name in ("ranking", "reasons", "rings"):
        assert scored.table(name).to_pydict() == whole.table(name).to_pydict()
    assert trained.metrics | {"model_file": 0} == whole.metrics | {"model_file": 0}


def test_workers_score_ranges_of_a_table_that_does_not_fit(ranked, graph, here, scheduler, capsys):
    options = {
        "working_memory": "100KB",
        "scheduler": scheduler,
        "reasons": 0,
        **here,
        "quiet": False,
    }
    scored = graphmill.predict(graph, model_file=ranked["trees"].metrics["model_file"], **options)
    assert "predict: the table of" in capsys.readouterr().err
    np.testing.assert_array_equal(log_odds(scored), log_odds(ranked["trees"]))


def test_graphsage_is_left_out_if_it_cannot_fit(ranked, graph, here):
    options = {"positive": "bad", "reasons": 20, **here}
    limited = graphmill.rank(graph, memory_limit="600MB", **options)
    assert re.fullmatch(r"GraphSAGE may need .* 600 MB, so only the trees .*", *limited.warnings)
    assert limited.table("candidates")["model"].to_pylist() == ["trees"]
    np.testing.assert_array_equal(log_odds(limited), log_odds(ranked["trees"]))
    assert limited.output.key != ranked["trees,sage"].output.key
    for enough in ({}, {"working_memory": "32KB"}, {"memory_limit": "2GB"}):
        assert graphmill.rank(graph, **options, **enough).cached


def test_graphsage_alone_is_refused_if_it_cannot_fit(ranked, graph, here, monkeypatch):
    with pytest.raises(InputError, match=r"may need .* allows 350 MB; .*--models trees"):
        graphmill.rank(graph, positive="bad", models="sage", memory_limit="350MB", **here)
    monkeypatch.setattr("graphmill.tasks.data.ranker.memory.total_memory", lambda: 350_000_000)
    with pytest.raises(InputError, match=r"needs at least .* machine has 350 MB; .*--models trees"):
        graphmill.predict(graph, model_file=ranked["sage"].metrics["model_file"], **here)


def test_graphsage_reads_a_table_that_does_not_fit(ranked, graph, here, capsys):
    options = here | {"working_memory": "32KB", "reasons": 1, "quiet": False}
    scored = graphmill.predict(graph, model_file=ranked["sage"].metrics["model_file"], **options)
    assert "predict: the table of" in capsys.readouterr().err
    np.testing.assert_array_equal(log_odds(scored), log_odds(ranked["sage"]))


def test_predict_warns_of_drift_and_refuses_another_kind_of_graph(ranked, graph, tmp_path, here):
    options = {"model_file": ranked["trees,sage"].metrics["model_file"], **here}
    moved = write(tmp_path / "moved", label=None, split=None, **{NAME: RISK + 3})
    scored = graphmill.predict(moved, **options)
    assert scored.metrics["drifted"][0] == NAME
    assert NAME in scored.warnings[0]
    assert not any(scored.table("ranking")["known"].to_pylist())
    with pytest.raises(InputError, match="lacks the features"):
        graphmill.predict(write(tmp_path / "other", **{NAME: None}), **options)
    with pytest.raises(InputError, match="was undirected"):
        graphmill.predict(graph, directed=True, **options)
    damaged = bytearray(Path(options["model_file"]).read_bytes())
    damaged[-9] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    with pytest.raises(InputError, match="checksum"):
        graphmill.predict(graph, **options | {"model_file": tmp_path / "damaged"})


def test_random_labels_are_warned_of(tmp_path, here):
    graph = write(tmp_path / "graph", label=np.random.default_rng(2).permutation(LABELS))
    warnings = graphmill.rank(graph, positive="bad", reasons=0, **here).warnings
    assert any("learnt nothing" in each and "do not act" in each for each in warnings)


@pytest.mark.parametrize("lists_all", [False, True])
def test_columns_that_only_the_labelled_have_are_warned_of(tmp_path, here, lists_all):
    labelled = (LABELS == "bad") | (np.arange(COUNT) < 50)
    rows = labelled | lists_all
    columns = {"id": IDS, "label": np.where(labelled, LABELS, None), NAME: RISK + 1.7e9}
    graph = write(tmp_path / "graph", split=None, **{n: c[rows] for n, c in columns.items()})
    options = {"unlabelled": "negative", "missing_features": "zero", "models": "trees", **here}
    warnings = graphmill.rank(graph, positive="bad", reasons=0, **options).warnings
    assert any("who is listed" in each for each in warnings) != lists_all


def test_predict_says_how_to_get_a_category(tmp_path, here):
    graph = write(tmp_path / "graph", kind=np.where(RISK > 0, "shop", "card"))
    trained = graphmill.rank(graph, positive="bad", features=["kind", NAME], models="trees", **here)
    with pytest.raises(InputError, match=r"'kind=card'.*only if --features names it"):
        graphmill.predict(graph, model_file=trained.metrics["model_file"], **here)


def test_an_interrupted_run_goes_on_from_its_checkpoints(ranked, graph, tmp_path, monkeypatch):
    options = {"positive": "bad", "reasons": 0, "store": tmp_path, "threads": 1, "quiet": True}
    fit = Trainer.fit

    def stop(epoch):
        if epoch.epoch == 25:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", lambda self, _: fit(self, stop))
        with pytest.raises(KeyboardInterrupt):
            graphmill.rank(graph, **options)
    monkeypatch.delattr("graphmill.engines.ranking.trees.fit_classifier")
    resumed = graphmill.rank(graph, **options)
    assert resumed.metrics["resumed_from_epoch"] == 20
    np.testing.assert_array_equal(log_odds(resumed), log_odds(ranked["trees,sage"]))


def test_two_workers_train_both_models(ranked, graph, here, scheduler):
    result = graphmill.rank(graph, positive="bad", scheduler=scheduler, reasons=0, **here)
    assert result.metrics["ranks"] == 2
    alone, shared = (r.table("candidates").to_pydict() for r in (ranked["trees,sage"], result))
    assert shared["val_average_precision"] == pytest.approx(alone["val_average_precision"], abs=0.1)


@pytest.mark.parametrize(
    ("replaced", "positive", "cause"),
    [
        ({"label": None, "split": None}, "bad", "no labels"),
        ({"label": ["bad"] * COUNT}, "bad", "only one class"),
        (
            {"label": np.where(SPLIT == "val", "good", LABELS)},
            "bad",
            "validation split .* no vertex",
        ),
        ({}, "evil", "none of the labels"),
        ({}, None, "--positive"),
    ],
)
def test_labels_that_cannot_work_are_refused_before_any_long_stage(
    tmp_path, replaced, positive, cause
):
    with pytest.raises(InputError, match=cause):
        graphmill.rank(write(tmp_path / "g", **replaced), positive=positive, store=tmp_path / "s")
    assert not (tmp_path / "s/mine").exists()


def test_the_command_takes_a_bare_list_of_positives(tmp_path, cli):
    rng = np.random.default_rng(0)
    pairs = [(card, shop) for card in range(300) for shop in rng.integers(5, 60, 4)]
    pairs += [(card, shop) for card in range(30) for shop in range(5)]
    (tmp_path / "pay.csv").write_text("src,dst\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    (tmp_path / "bad.csv").write_text("id\n" + "".join(f"{card}\n" for card in range(25)))
    command = ["rank", "pay.csv", "--bipartite", "--nodes", "bad.csv", "--default-label", "fraud"]
    command += ["--positive", "fraud", "--models", "trees"]
    assert "--unlabelled negative" in cli.refusal(*command)
    summary = cli.json(*command, "--unlabelled", "negative", "--output", "out")
    metrics = summary["metrics"]
    assert metrics["baseline_average_precision"] == pytest.approx(metrics["test_positive_share"])
    rows = pq.read_table(tmp_path / "out/ranking.parquet").to_pylist()
    assert {row["side"] for row in rows} == {"src"}
    assert {row["id"] for row in rows if row["known"]} == set(range(25))
    assert set([row["id"] for row in rows if not row["known"]][:5]) == set(range(25, 30))
    assert "model.safetensors" in json.loads((tmp_path / "out/manifest.json").read_text())["files"]
