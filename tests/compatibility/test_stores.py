"""What earlier releases wrote still opens, whole. Never rewrite these fixtures: add new ones.

`store-1` holds a finished run, a run that applied its model, and a failed one; all of `job/`, which
is made up. `model-1` is a model of format 1, with the predictions of its training, and
`model-3` is a blend of rank's, with its list and its reasons. The other modules here describe their
own fixtures. Paths in the stores' records were changed to start at /srv/graphs.
"""

import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from tests.compatibility.checks import assert_settings_are_read, open_every_output

HERE = Path(__file__).parent


@pytest.fixture
def store(tmp_path):
    return Store.open(shutil.copytree(HERE / "store-1", tmp_path / "store"), create=False)


def test_every_output_opens(store):
    assert open_every_output(store) == {
        *("load", "mine", "traverse", "partition", "approximate"),
        *("train", "predict", "allreduce", "place", "report"),
    }


def test_every_run_opens_with_its_settings_and_results(store, cli):
    runs = Runs(store).all()
    assert [run.state for run in runs] == ["completed", "completed", "failed"]
    for run in runs:
        assert_settings_are_read(run)
    lines = (HERE / "job/edges.csv").read_text().splitlines()[1:]
    graph = nx.Graph(line.split(",")[:2] for line in lines)
    vertices = runs[0].output(store, "report").read("vertices").to_pydict()
    assert dict(zip(vertices["id"], vertices["triangle"], strict=True)) == nx.triangles(graph)
    assert cli.json("runs", runs[0].id, "--store", store.root)["stages"] == runs[0].stages
    kept = cli.json("gc", "--dry-run", "--days", 0, "--store", store.root)
    assert (kept["runs"], kept["bytes"]) == ([], 0)


@pytest.mark.parametrize("format", [1, 2])
def test_a_saved_model_gives_the_scores_that_it_gave(store, format):
    folder = HERE / "model-1"
    if format == 2:
        folder = Path(Runs(store).all()[0].output(store, "train").folder.url)
    model = folder / "model.safetensors"
    assert json.dumps({"format": format})[1:-1] in model.read_text("latin1").replace("\\", "")
    options = {"nodes": HERE / "job/nodes.csv", "store": store.root.url, "force": True}
    scored = graphmill.predict(HERE / "job/edges.csv", model_file=model, **options)
    then, now = pq.read_table(folder / "predictions.parquet"), scored.table("predictions")
    assert now["predicted"].equals(then["predicted"])
    np.testing.assert_allclose(now["probability_elm"], then["probability_elm"], atol=1e-5)


def test_a_model_of_ranks_gives_the_list_and_the_reasons_that_it_gave(tmp_path):
    folder, options = HERE / "model-3", {"weight": "weight", "time": "time", "store": tmp_path}
    options |= {"nodes": HERE / "job/nodes.csv", "model_file": folder / "model.safetensors"}
    scored = graphmill.predict(HERE / "job/edges.csv", reasons=3, **options)
    assert scored.metrics["model"] == "blend"
    for table, number in (("ranking", "log_odds"), ("reasons", "contribution")):
        then, now = pq.read_table(folder / f"{table}.parquet"), scored.table(table)
        assert now["id"].equals(then["id"])
        np.testing.assert_allclose(now[number], then[number], atol=1e-4)
