"""docs/recommending.md, followed as it is written."""

import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from tests.flows.test_nightly import shell
from tests.support.processes import stopping

PAGE = (Path(__file__).parents[2] / "docs/recommending.md").read_text()
WALK = PAGE.partition("## From interactions")[2].partition("\n## ")[0]
LINES = "".join(re.findall(r"```sh\n(.*?)```", WALK, re.DOTALL)).splitlines()


@pytest.fixture(scope="module")
def followed(tmp_path_factory, served):
    folder = tmp_path_factory.mktemp("recommending")
    for name, text in re.findall(r"as `(\w+\.yaml)`:\s+```yaml\n(.*?)```", WALK, re.DOTALL):
        (folder / name).write_text(text)
    for line in (line for line in LINES if " serve " not in line):
        with shell(line, folder, served) as command:
            assert command.wait() == 0, line
    return folder


def test_the_weekly_run_learns_and_feeds_the_simulators(followed):
    store = Store.open(followed / ".graphmill")
    weekly = Runs(store).all()[0]
    found, placed, planned = (weekly.output(store, n) for n in ("recommend", "place", "allreduce"))
    assert found.metrics["val_recall"] > found.metrics["val_popular_recall"]
    assert placed.metrics["read_bytes"] == found.metrics["embedding_read_bytes"]
    assert (planned.read("forecast").to_pandas()["all_to_all_seconds"] > 0).all()
    report = (followed / "weekly/report.html").read_text()
    for words in ("recall at 10", "NDCG at 10", "coverage", "most popular items"):
        assert words in report


def test_the_nightly_run_serves_only_merchants_that_are_new_to_a_card(followed):
    store = Store.open(followed / ".graphmill")
    nightly = Runs(store).all()[1]
    assert nightly.stages["recommend"]["state"] == "skipped"
    listed = pd.read_parquet(followed / "nightly/recommendations.parquet")
    assert len(listed) == 10 * nightly.output(store, "predict").metrics["users"] > 0
    paid = pd.read_parquet(followed / "data/payments", columns=["card", "merchant", "time"])
    paid = paid[paid["time"] > paid["time"].max() - pd.Timedelta(days=6)]
    assert listed.merge(paid, left_on=["id", "item"], right_on=["card", "merchant"]).empty
    assert listed["item"][0] in (followed / "nightly/report.html").read_text()


def test_both_schedules_are_served(followed, served):
    lines = [line for line in LINES if " serve " in line]
    for line, name in zip(lines, ("learn", "suggest"), strict=True):
        with stopping(shell(line, followed, served, stderr=subprocess.PIPE, text=True)) as serving:
            assert any("Ctrl-C stops" in said for said in serving.stderr)
            deployment = served.get(f"deployments/name/graphmill-pipeline/{name}")
        assert json.dumps(deployment["schedules"][0]["schedule"]["cron"]) in line
        assert deployment["parameters"]["recommend"]["top"] == 10
