"""`store-2` has events, the parse cache, prepared arrays, a ranking with rings, a case, communities
and recommendations. It holds one run and the calls in `job-2/calls.json`, on made-up transfers."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import graphmill
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import read_settings
from tests.compatibility.checks import assert_settings_are_read, open_every_output

HERE = Path(__file__).parent
JOB = HERE / "job-2"
CALLS = json.loads((JOB / "calls.json").read_text())
TRANSFERS = pd.concat(map(pd.read_csv, sorted(JOB.glob("transfers/*.csv"))), ignore_index=True)
# The first 24 accounts pass money round in fours.
RINGS = [{f"a{first + step}" for step in range(4)} for first in range(0, 24, 4)]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(JOB)
    return Store.open(shutil.copytree(HERE / "store-2", tmp_path / "store"), create=False)


@pytest.fixture(scope="module")
def new_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


def stored(store, call):
    return StageResult(store.find(CALLS[call]["stage"], CALLS[call]["key"]), cached=True)


def called(call, store, **changes):
    function, options = getattr(graphmill, CALLS[call]["stage"]), CALLS[call]["options"]
    return function("transfers", **options | changes, store=store, workers=1, quiet=True)


def test_every_output_opens(store):
    assert open_every_output(store) == {
        *("load", "parsed", "mine", "traverse", "communities", "features"),
        *("rank", "inspect", "recommend", "embeddings"),
    }


def test_the_run_opens_and_gc_keeps_what_it_needs(store, cli):
    (run,) = Runs(store).all()
    assert_settings_are_read(run)
    assert cli.json("gc", "--days", 0, "--store", store.root)["runs"] == []
    rings = run.output(store, "rank").read("rings").to_pandas().groupby("ring")["id"]
    assert all(any(planted <= set(members) for _, members in rings) for planted in RINGS)
    assert len((store.root / "parsed").children()) == 3


@pytest.mark.parametrize("call", CALLS)
def test_a_call_still_gives_its_metrics_tables_and_columns(call, store, new_store):
    then, now = stored(store, call), called(call, new_store)
    assert set(now.metrics) >= set(then.metrics)
    for name in then.outputs:
        assert set(now.table(name).schema) >= set(then.table(name).schema), name
    for name in ("counts", "triads", "temporal_motifs"):
        assert now.metrics.get(name) == then.metrics.get(name)


@pytest.mark.parametrize("call", ["cycles in time", "arrows"])
def test_the_stored_events_and_prepared_arrays_give_the_counts(call, store, monkeypatch):
    """If the arrays' meaning changes, `prepared._VERSION` must rise so that these are not used."""
    monkeypatch.setattr("graphmill.tasks.data.prepared.LEAST_EDGES", 0)
    load = CALLS["load"]["options"]
    mine = {name: value for name, value in CALLS[call]["options"].items() if name not in load}
    values = {"store": store.root.url, "load": {**load, "graph": "gone"}, "mine": mine}
    then = stored(store, call)
    settings = read_settings(None, values, {"cluster": {"workers": 1}})
    now = run_stage("mine", settings, Listener(), force=True, graph_key=CALLS["load"]["key"])
    assert now.table("counts").equals(then.table("counts"))


def test_the_parse_cache_serves_another_window(store):
    entries = len((store.root / "parsed").children())
    loaded = called("load", store.root.url, since="2026-03-02")
    events = loaded.table("events").to_pandas()
    ids = loaded.table("vertices")["id"].to_numpy()
    rows = TRANSFERS[TRANSFERS["time"] >= "2026-03-02"]
    assert ids[events["src"]].tolist() == rows["src"].tolist()
    assert ids[events["dst"]].tolist() == rows["dst"].tolist()
    assert events["weight"].tolist() == rows["amount"].tolist()
    assert events["time"].tolist() == pd.to_datetime(rows["time"], utc=True).tolist()
    assert loaded.warnings == []
    # A release that parses otherwise may make new entries, but must not find these damaged.
    assert len((store.root / "parsed").children()) == entries + loaded.metrics["parsed_files"]


@pytest.mark.parametrize("account", ["a1", "a2"])
def test_inspect_follows_the_stored_ranking(account, store):
    """The store has the case of a1 already."""
    case = graphmill.inspect(account, store=store.root.url, quiet=True)
    ranking = stored(store, "rank").table("ranking").to_pandas().set_index("id")
    assert case.metrics["rank"] == ranking.loc[account, "rank"]
    assert set(case.table("ring")["id"].to_pylist()) == RINGS[0]
    neighbours = case.table("neighbours").to_pandas().query("direction == 'out'")
    paid = TRANSFERS[TRANSFERS["src"] == account].groupby("dst")["amount"].sum()
    assert neighbours.set_index("id")["amount"].to_dict() == paid.to_dict()


def assert_same_table(result, folder, name):
    """A stored table may be a folder of parts. Only training has a split."""
    (path,) = folder.glob(f"{name}*")
    then = pd.read_parquet(path).drop(columns="split", errors="ignore")
    pd.testing.assert_frame_equal(result.table(name).to_pandas()[then.columns], then, atol=1e-4)


@pytest.mark.parametrize("model", ["trees", "model-3-sage", "model-2-refresh"])
def test_a_model_gives_the_scores_that_it_gave(model, store, new_store):
    """Each reads communities. The last is a GCN, trained on multilevel parts under `refresh`."""
    folder = Path(stored(store, "rank").output.folder.url) if model == "trees" else HERE / model
    options = {**CALLS["load"]["options"], "model_file": folder / "model.safetensors"}
    scored = graphmill.predict("transfers", **options, store=new_store, workers=1, quiet=True)
    assert_same_table(scored, folder, "predictions")


@pytest.mark.parametrize("model", ["filter", "embedding"])
def test_a_recommender_gives_the_lists_that_it_gave(model, store, new_store):
    folder = HERE / "model-4-embedding"
    if model == "filter":
        folder = Path(stored(store, "recommend").output.folder.url)
    options = {"time": "time", "top": 3, "model_file": folder / "model.safetensors"}
    served = graphmill.predict("transfers", **options, store=new_store, workers=1, quiet=True)
    assert served.metrics["model"] == model
    assert_same_table(served, folder, "recommendations")
