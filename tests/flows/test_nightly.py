"""docs/nightly.md, followed as it is written."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import graphmill
from benchmarks.nightly import PAGE, judge, judge_rings, write_configs
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from tests.support.launcher import wait_for
from tests.support.processes import stopping

LINES = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)).splitlines()


def shell(line, folder, served, **options):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    line = line.replace("http://127.0.0.1:4200", served.url)
    environment = os.environ | served.env | {"PATH": path}
    return subprocess.Popen(
        ["sh", "-c", f"exec env {line}"], cwd=folder, env=environment, **options
    )


@pytest.fixture(scope="module")
def followed(tmp_path_factory, served):
    folder = tmp_path_factory.mktemp("nightly")
    write_configs(folder)
    for line in (line for line in LINES if " serve " not in line):
        with shell(line, folder, served, stdout=subprocess.PIPE, text=True) as command:
            said = command.communicate()[0]
        assert command.returncode == 0, line
    assert said.startswith('"rank","id","side","score","label","split","known","log_odds"\n1,"c')
    return folder


def test_the_list_finds_rings_that_the_model_never_saw(followed):
    store = Store.open(followed / ".graphmill")
    weekly, nightly = Runs(store).all()
    assert "predict" not in weekly.stages
    for run in (weekly, nightly):
        assert {run.stages[name]["state"] for name in ("partition", "train")} == {"skipped"}
    features = nightly.output(store, "features").tables["features"].url
    found = {name: s["average precision"] for name, s in judge(followed, features).items()}
    assert found["chance"] == pytest.approx(0.005, rel=0.1)
    assert found["the model"] > 10 * found["chance"]
    assert found["the model"] > max(found["degree"], found["amount_sum"])
    first = pq.read_table(followed / "nightly/ranking.parquet")["id"][0].as_py()
    assert first in (followed / "nightly/report.html").read_text()
    rings = judge_rings(followed)
    assert rings["matched"] >= 0.7 * rings["planted"]
    cases = [graphmill.inspect(first, run.id, store=store.root.url) for run in (weekly, nightly)]
    keys = [weekly.stages["rank"]["key"], nightly.stages["predict"]["key"]]
    assert [case.metrics["ranking"] for case in cases] == keys
    assert cases[1].metrics["rank"] == 1


def test_predict_on_the_training_window_gives_trainings_scores(followed):
    load = Runs(Store.open(followed / ".graphmill")).all()[0].settings["load"]
    model = followed / "weekly/model.safetensors"
    scored = graphmill.predict(None, load=load, model_file=model, store=followed / ".graphmill")
    trained = pq.read_table(followed / "weekly/predictions.parquet")
    np.testing.assert_allclose(scored.table("predictions")["score"], trained["score"], atol=1e-6)


def test_a_config_with_train_works_as_before_and_may_have_rank_beside_it(
    followed, tmp_path, in_process
):
    load = Runs(Store.open(followed / ".graphmill")).all()[0].settings["load"]
    train = {"epochs": 5, "learning_rate": 0.05, "positive": "fraud", "unlabelled": "negative"}
    config = {"load": load, "partition": {"method": "stream"}, "train": train}
    config |= {"allreduce": {"enabled": False}, "store": str(followed / ".graphmill")}
    (tmp_path / "old.yaml").write_text(json.dumps(config))
    options = {"workers": 1, "quiet": True}
    old = graphmill.run(tmp_path / "old.yaml", output=tmp_path / "old", **options)
    assert "rank" not in old.stages
    trains = pq.read_table(tmp_path / "old/ranking.parquet")
    assert trains.column_names == ["rank", "id", "side", "score", "label", "split", "log_odds"]

    rank = {"positive": "fraud", "unlabelled": "negative", "models": "trees", "reasons": 5}
    graphmill.run(tmp_path / "old.yaml", rank=rank, output=tmp_path / "both", **options)
    assert pq.read_schema(tmp_path / "both/train_ranking.parquet").names == trains.column_names
    assert "known" in pq.read_schema(tmp_path / "both/ranking.parquet").names
    assert (tmp_path / "both/train_model.safetensors").exists()


def test_a_late_feed_keeps_yesterdays_list_and_resume_keeps_the_window(
    followed, tmp_path, in_process
):
    shutil.copytree(followed, tmp_path, dirs_exist_ok=True)
    before = {file: file.read_bytes() for file in (tmp_path / "nightly").iterdir()}
    late = sorted((tmp_path / "data/payments").iterdir())[-2:]
    for day in late:
        day.rename(tmp_path / day.name)
    options = {"store": tmp_path / ".graphmill", "quiet": True}
    with pytest.raises(graphmill.RunFailed, match="the feed is stale"):
        graphmill.run(tmp_path / "nightly.yaml", workers=1, **options)
    assert {file: file.read_bytes() for file in (tmp_path / "nightly").iterdir()} == before
    since = Runs(Store.open(options["store"])).get("latest").settings["load"]["since"]

    # The next second's window would be another.
    fixed_at = datetime.fromisoformat(since) + timedelta(30)
    wait_for(lambda: datetime.now(UTC) > fixed_at + timedelta(seconds=1))
    for day in late:
        (tmp_path / day.name).rename(day)
    with pytest.raises(graphmill.RunFailed, match=r"(?s)--duplicates sum.*graphmill resume"):
        graphmill.resume(duplicates="min", **options)
    window = graphmill.resume(duplicates="sum", **options).stages["load"].metrics["window"]
    assert window["since"] == since
    assert late[-1].name.endswith(window["newest"][:10])


def test_both_schedules_are_served_with_their_windows_still_relative(followed, served):
    lines = [line for line in LINES if " serve " in line]
    for line, name, since in zip(lines, ("weekly", "nightly"), ("60d", "30d"), strict=True):
        with stopping(shell(line, followed, served, stderr=subprocess.PIPE, text=True)) as serving:
            assert any("Ctrl-C stops" in said for said in serving.stderr)
            deployment = served.get(f"deployments/name/graphmill-pipeline/{name}")
        assert json.dumps(deployment["schedules"][0]["schedule"]["cron"]) in line
        assert deployment["parameters"]["load"]["since"] == since
