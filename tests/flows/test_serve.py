"""Deployments: the UI, schedules, Cancel, and a work pool."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from playwright.sync_api import expect

from graphmill.flows.serve import _is_not_a_cancellation
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from tests.support.jobs import OFF, write_job
from tests.support.launcher import wait_for
from tests.support.processes import free_port, stopping

PIPELINE = "graphmill-pipeline/job"
PREFECT_YAML = Path(__file__).parents[2] / "deployments" / "prefect.yaml"


def record_of(store, flow_run):
    return next((r for r in Runs(Store.open(store)).all() if r.flow_run == flow_run), None)


def open_form(page, served, deployment=PIPELINE):
    found = served.get(f"deployments/name/{deployment}")["id"]
    page.goto(f"{served.url}/v2/deployments/deployment/{found}/run")


def add_item(page, description, text):
    field = page.get_by_text(description).locator("xpath=ancestor::div[3]")
    field.get_by_role("button", name="Add item").click()
    field.get_by_role("textbox").last.fill(text)


def submit(page):
    with page.expect_response(lambda response: "create_flow_run" in response.url) as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.ok, created.value.text()
    flow_run = created.value.json()["id"]
    # The live page would take a core from the run.
    page.goto("about:blank")
    return flow_run


def history(served, flow_run):
    return served.get(f"flow_run_states/?flow_run_id={flow_run}")


def test_a_run_from_the_form_fails_and_a_queued_retry_finishes_it(served, page):
    store, timings = served.folder / "store", served.folder / "timings.csv"
    open_form(page, served)
    page.get_by_label("Epochs").fill("5")
    page.get_by_label("Output").fill("")
    page.get_by_label("Graph").fill(f"{served.folder / 'edges.csv'}\n")
    expect(page.get_by_label("Time (Optional)")).to_be_editable()
    add_item(page, "A pattern to count", " wedge\n")
    add_item(page, "A pattern to count", "")
    add_item(page, "Any other setting", f"allreduce.calibrate={timings}\n")
    flow_run = submit(page)

    assert served.ended(flow_run)["type"] == "FAILED"
    page.goto(f"{served.url}/v2/runs/flow-run/{flow_run}?tab=Details")
    page.get_by_text("timings.csv: no such file").first.wait_for()
    failed = record_of(store, flow_run)
    assert failed.stopped_at()[0] == "allreduce"
    assert (failed.settings["train"]["epochs"], failed.settings["train"]["hidden"]) == (5, 8)
    assert list(failed.stages["mine"]["metrics"]["counts"]) == ["triangle", "4-cycle", "wedge"]
    assert served.get(f"deployments/name/{PIPELINE}")["parameters"]["output"]
    assert failed.settings["output"] is None

    # Another run is going when Retry is pressed. It gives one field, and keeps the section's rest.
    endless = {"train": {"epochs": 10**7, "patience": 0}, "cluster": {"workers": 2}}
    going = served.start(PIPELINE, endless)
    wait_for(lambda: served.state(going)["type"] != "SCHEDULED", every=0.3)
    timings.write_text("bytes,time_us\n1024,20\n1048576,90\n1073741824,60000\n")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("button", name="Retry").click()
    wait_for(lambda: served.state(flow_run)["type"] != "FAILED", every=0.3)
    page.goto("about:blank")
    wait_for(lambda: served.state(flow_run)["name"] == "AwaitingConcurrencySlot", every=0.3)
    assert served.get(f"flow_runs/{going}")["name"] in served.state(flow_run)["message"]
    wait_for(lambda: any(store.glob("train/*/checkpoints/[!.]*")))
    settings = record_of(store, going).settings
    assert (settings["train"]["hidden"], settings["output"]) == (8, str(served.folder / "output"))

    # `serve` and its server; then the run, its watchdog and its two workers.
    assert len(served.family.members()) >= 6
    served.post(f"flow_runs/{going}/set_state", {"state": {"type": "CANCELLING"}})
    assert served.ended(going)["type"] == "CANCELLED"
    assert served.ended(flow_run)["type"] == "COMPLETED"
    wait_for(lambda: len(served.family.members()) == 2, 60)
    assert record_of(store, going).state == "cancelled"
    assert any("timings.csv" in (state["message"] or "") for state in history(served, flow_run))

    retried = record_of(store, flow_run)
    fresh = {name for name, stage in retried.stages.items() if stage.get("cached") is False}
    assert (retried.id, fresh) == (failed.id, {"allreduce", "report"})
    page.goto(f"{served.url}/v2/runs/flow-run/{flow_run}?tab=TaskRuns")
    page.get_by_text("Reused").first.wait_for()
    report = {each["key"]: each["data"] for each in served.of_run("artifacts", flow_run)}["report"]
    assert "data:image/svg" in report

    page.get_by_role("tab", name="Artifacts").click()
    first = page.locator("a[href*='/artifacts/artifact/']").first
    assert "open-report" in first.inner_text()
    first.click()
    page.get_by_role("tabpanel", name="Artifact", exact=True).get_by_role(
        "link", name="Open the report"
    ).click()
    page.get_by_role("heading", name="The run", exact=True).wait_for()
    assert page.url in served.state(flow_run)["message"]
    assert page.evaluate("window.origin") == "null"


def test_schedules_fire_do_not_pile_up_and_survive_a_restart(tmp_path, cli, served, page):
    """This `serve` has a separate server: the other's."""
    config = write_job(tmp_path, train=OFF, partition=OFF, output="output")
    cli.env, port, log = served.env, free_port(), tmp_path / "serve.log"
    name = "graphmill-pipeline/often"

    @contextmanager
    def serving(*flags):
        command = ("serve", config, "--name", "often", "--port", port, *flags)
        with log.open("w") as sink, stopping(cli.start(*command, stderr=sink)) as process:
            wait_for(lambda: "Ctrl-C stops" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield served.get(f"deployments/name/{name}")
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0, log.read_text()
        assert "Traceback" not in log.read_text()

    def in_state(deployment, state):
        wanted = {
            "deployment_id": {"any_": [deployment["id"]]},
            "state": {"name": {"any_": [state]}},
        }
        return served.post("flow_runs/filter", {"flow_runs": wanted})

    # A sixth field counts seconds.
    with serving("--cron", "* * * * * */3", "--timezone", "Asia/Tokyo") as deployment:
        (own,) = deployment["schedules"]
        assert own["schedule"]["timezone"] == "Asia/Tokyo"
        done = wait_for(lambda: in_state(deployment, "Completed"), every=0.5)[0]
        skipped = wait_for(lambda: in_state(deployment, "Skipped"), every=0.5)[0]
        assert done["auto_scheduled"]
        assert "is still going" in skipped["state"]["message"]
        address = f"{served.url}/api/deployments/{deployment['id']}"
        httpx.patch(f"{address}/schedules/{own['id']}", json={"active": False}).raise_for_status()
        httpx.patch(address, json={"parameters": deployment["parameters"] | {"seed": 7}})

        page.goto(f"{served.url}/v2/deployments/deployment/{deployment['id']}")
        page.get_by_role("button", name="Schedule", exact=True).click()
        with page.expect_response(lambda response: response.url.endswith("/schedules")):
            page.get_by_role("button", name="Save").click()
        # This server would put the deployment's Output back, so the form does not let it be empty.
        open_form(page, served, name)
        page.get_by_label("Output").fill("")
        page.get_by_role("button", name="Submit").click()
        page.get_by_text("'output' is a required property").wait_for()
        page.goto("about:blank")

    with serving("--cron", "0 0 1 1 *") as deployment:
        kept = {each["schedule"].get("cron"): each["active"] for each in deployment["schedules"]}
        assert (kept, deployment["paused"]) == ({"0 0 1 1 *": False, None: True}, False)
        assert "in place of '* * * * * */3' (Asia/Tokyo, paused)\n" in log.read_text()
        assert "the config replaced seed (was 7)\n" in log.read_text()
        link = done["state"]["message"].split()[-1]
        assert link.startswith(f"http://127.0.0.1:{port}/")
        assert httpx.get(link).content == (tmp_path / "output" / "report.html").read_bytes()


def test_ctrl_c_logs_no_cancelled_connection_but_still_logs_a_crash():
    def logged(error):
        line = logging.makeLogRecord({"exc_info": (type(error), error, None)})
        return _is_not_a_cancellation(line)

    assert not logged(asyncio.CancelledError())
    assert logged(OSError())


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
