"""Deployments: the UI, schedules, Cancel, and a work pool."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from tests.support.jobs import write_job
from tests.support.launcher import wait_for
from tests.support.processes import stopping

PIPELINE = "graphmill-pipeline/job"
PREFECT_YAML = Path(__file__).parents[2] / "deployments" / "prefect.yaml"


def record_of(store, flow_run):
    return next((r for r in Runs(Store.open(store)).all() if r.flow_run == flow_run), None)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
        ]
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(240_000)
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        yield page
        browser.close()


def test_a_run_from_the_form_fails_and_retry_finishes_it(served, page):
    timings = served.folder / "timings.csv"
    deployment = served.get(f"deployments/name/{PIPELINE}")["id"]
    page.goto(f"{served.url}/v2/deployments/deployment/{deployment}/run")
    page.get_by_label("Epochs").fill("5")
    changes = page.get_by_text("Any other setting").locator("xpath=ancestor::div[3]")
    changes.get_by_role("button", name="Add item").click()
    changes.get_by_role("textbox").fill(f"allreduce.calibrate={timings}")
    with page.expect_response(lambda response: "create_flow_run" in response.url) as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.ok, created.value.text()
    flow_run = created.value.json()["id"]
    page.goto("about:blank")

    assert served.ended(flow_run)["type"] == "FAILED"
    page.goto(f"{served.url}/v2/runs/flow-run/{flow_run}?tab=Details")
    page.get_by_text("timings.csv: no such file").first.wait_for()
    failed = record_of(served.folder / "store", flow_run)
    assert failed.stopped_at()[0] == "allreduce"
    assert (failed.settings["train"]["epochs"], failed.settings["train"]["hidden"]) == (5, 8)

    timings.write_text("bytes,time_us\n1024,20\n1048576,90\n1073741824,60000\n")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("button", name="Retry").click()
    wait_for(lambda: served.state(flow_run)["type"] != "FAILED", every=0.3)
    # The live page would take a core from the run.
    page.goto("about:blank")
    assert served.ended(flow_run)["type"] == "COMPLETED"

    retried = record_of(served.folder / "store", flow_run)
    fresh = {name for name, stage in retried.stages.items() if stage.get("cached") is False}
    assert (retried.id, fresh) == (failed.id, {"allreduce", "report"})
    page.goto(f"{served.url}/v2/runs/flow-run/{flow_run}?tab=TaskRuns")
    page.get_by_text("Reused").first.wait_for()
    report = {each["key"]: each["data"] for each in served.of_run("artifacts", flow_run)}["report"]
    assert "data:image/svg" in report
    assert r"report\.html" in report


def test_one_field_keeps_the_rest_runs_do_not_pile_up_and_cancel_stops_the_workers(served):
    store = served.folder / "store"
    endless = {"train": {"epochs": 10**7, "patience": 0}, "cluster": {"workers": 2}}
    flow_run = served.start(PIPELINE, endless)
    wait_for(lambda: any(store.glob("train/*/checkpoints/[!.]*")))
    assert record_of(store, flow_run).settings["train"]["hidden"] == 8
    assert served.ended(served.start(PIPELINE, {}))["type"] == "CANCELLED"

    # `serve` and its server; then the run, its watchdog and its two workers.
    assert len(served.family.members()) >= 6
    served.post(f"flow_runs/{flow_run}/set_state", {"state": {"type": "CANCELLING"}})
    assert served.ended(flow_run)["type"] == "CANCELLED"
    wait_for(lambda: len(served.family.members()) == 2, 60)
    assert record_of(store, flow_run).state == "cancelled"


def test_a_schedule_fires(tmp_path, cli, served):
    config = write_job(tmp_path, train={"enabled": False}, partition={"enabled": False})
    cli.env = served.env
    # A sixth field counts seconds.
    command = (
        "serve",
        config,
        "--name",
        "often",
        "--cron",
        "* * * * * */5",
        "--timezone",
        "Asia/Tokyo",
    )
    with stopping(cli.start(*command, stderr=subprocess.DEVNULL)) as serving:
        runs = Runs(Store.open(tmp_path / "store"))
        (done, *_) = wait_for(lambda: [r for r in runs.all() if r.state == "completed"], every=0.5)
        (schedule,) = served.get("deployments/name/graphmill-pipeline/often")["schedules"]
        serving.send_signal(signal.SIGINT)
        assert serving.wait(120) == 0
    assert served.get(f"flow_runs/{done.flow_run}")["auto_scheduled"]
    assert schedule["schedule"]["timezone"] == "Asia/Tokyo"


def test_prefect_yaml_is_deployed_and_run(tmp_path, served):
    (tmp_path / "graph").mkdir()
    (tmp_path / "graph" / "edges.txt").write_text("1 2\n2 3\n3 1\n3 4\n4 5\n")
    # Made through the API: Prefect's own command would look its templates up on GitHub.
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    served.post(
        "work_pools/", {"name": "graphmill", "type": "process", "base_job_template": template}
    )

    def prefect(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", *arguments],
            cwd=tmp_path,
            env=os.environ | served.env | {"GRAPHMILL_DATA": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    prefect("deploy", "--all", "--prefect-file", str(PREFECT_YAML))
    assert served.get("deployments/name/graphmill-pipeline/nightly")["schedules"]
    flow_run = served.start("graphmill-pipeline/nightly", {})
    prefect("worker", "start", "--pool", "graphmill", "--run-once")
    assert served.ended(flow_run)["type"] == "COMPLETED"
    assert (
        record_of(tmp_path / "store", flow_run).stages["mine"]["metrics"]["counts"]["triangle"] == 1
    )
    assert (tmp_path / "results" / "report.html").exists()
