"""Alerts, their secrets, and what a failure looks like in the UI."""

import errno
import json

import pytest

import graphmill
from graphmill.flows.notify import notify as send_alert
from graphmill.flows.pipeline import pipeline
from graphmill.flows.wording import for_the_form
from graphmill.storage.faults import ReadInterrupted, cause, is_transient
from graphmill.storage.runs import Run
from graphmill.storage.secrets import revealed
from tests.support.jobs import write_job
from tests.support.launcher import wait_for

pytestmark = pytest.mark.usefixtures("in_process")


def everything_kept(folder, served, state):
    """All the text that the store and Prefect hold of a run."""
    flow_run = str(state.state_details.flow_run_id)
    chosen = {"logs": {"flow_run_id": {"any_": [flow_run]}}}
    wait_for(lambda: "Finished in state" in str(served.post("logs/filter", chosen)), every=0.5)
    held = [served.get(f"flow_runs/{flow_run}"), served.post("logs/filter", chosen)]
    files = [file.read_text("latin1") for file in folder.rglob("*") if file.is_file()]
    return json.dumps([held, served.of_run("artifacts", flow_run), files], ensure_ascii=False)


@pytest.mark.parametrize("reference", ["${ALERT_URL}", "${secret:alert-url}"])
def test_a_secret_address_gets_the_alert_and_is_kept_nowhere(
    tmp_path, served, webhook, monkeypatch, reference
):
    from prefect.blocks.system import Secret

    monkeypatch.setenv("ALERT_URL", f"{webhook.url}/hunter2")
    Secret(value=f"{webhook.url}/hunter2").save("alert-url", overwrite=True)
    (tmp_path / "g.txt").write_text("1 2\n")
    load = {"graph": str(tmp_path / "g.txt"), "nodes": str(tmp_path / "absent.csv")}
    state = pipeline(
        load=load, store=str(tmp_path), notify={"webhook": reference}, return_state=True
    )
    assert [message["stage"] for message in webhook.messages] == ["load"]
    assert state.message.startswith(f"load failed: Load › Nodes: {tmp_path}/absent.csv: no such")
    assert "Copy to new run" in state.message
    kept = everything_kept(tmp_path, served, state)
    assert reference in kept
    assert "hunter2" not in kept
    assert "Traceback" not in kept


def test_a_malformed_secret_address_is_not_quoted(webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", f"{webhook.url}/hunter2 x")
    (problem,) = send_alert(Run("pipeline", {"notify": {"webhook": "${ALERT_URL}"}}), "store")
    assert "no valid URL" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("address", ["postgresql://me:{}@db/x", "postgresql://db/x?password={}"])
def test_a_password_is_quoted_and_loses_its_newline(address, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a&b@c\n")
    with revealed(address.format("${PASSWORD}")) as real:
        assert real == address.format("a%26b%40c")


@pytest.mark.parametrize(
    "error", [ReadInterrupted("hunter2: timed out"), OSError(errno.ENOSPC, "full", "hunter2")]
)
def test_a_masked_error_keeps_its_words_and_its_retry(error, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    with pytest.raises(Exception, match="PASSWORD") as raised, revealed("${PASSWORD}"):
        raise error
    assert cause(raised.value) == cause(error).replace("hunter2", "${PASSWORD}")
    assert is_transient(raised.value) == is_transient(error)


def test_a_deployed_run_with_bad_input_logs_no_traceback(served):
    flow_run = served.start("graphmill-pipeline/job", {"load": {"graph": "/absent.csv"}})
    assert served.ended(flow_run)["message"].startswith("load failed: Load › Graph: /absent.csv")
    # Prefect would log it as the run's process ends.
    wait_for(lambda: len(served.family.members()) == 2, 60, every=0.3)
    logs = str(served.post("logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}}))
    assert "Finished in state Failed" in logs
    assert "Traceback" not in logs


def test_a_notification_block_gets_the_alert(tmp_path, webhook, capsys):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    card = {"title": "{{subject}}", "card": "{{body}}"}
    block = CustomWebhookNotificationBlock(name="ops", url=webhook.url, json_data=card)
    block.save("ops", overwrite=True)
    notify = {"blocks": ["custom-webhook/ops", "slack-webhook/absent"]}
    with pytest.raises(graphmill.RunFailed):
        graphmill.run(tmp_path / "r&d" / "absent.csv", store=tmp_path, notify=notify)
    (message,) = webhook.messages
    assert message["title"].endswith("failed in load")
    assert "r&d/absent.csv: no such file" in message["card"]
    assert "Prefect has no block slack-webhook/absent" in capsys.readouterr().err


def test_a_run_that_fails_on_its_settings_alerts_and_is_listed(tmp_path, cli, webhook):
    notify = {"webhook": webhook.url}
    store = str(tmp_path / "store")
    given = {"load": {"graph": "g"}, "store": store, "notify": notify, "return_state": True}
    state = pipeline(train={"epochs": 0}, **given)
    assert state.message.startswith("Train › Epochs: should be greater")
    assert pipeline(changes=["epochs"], **given).message.startswith("Changes epochs: expected")
    assert "train.epocs" in cli.refusal(
        "run", write_job(tmp_path, train={"epocs": 1}, notify=notify)
    )

    assert [message["stage"] for message in webhook.messages] == ["settings"] * 3
    runs = cli.json("runs", "--store", store)["runs"]
    assert [(run["state"], run["stage"]) for run in runs] == [("failed", "settings")] * 3
    assert "train.epochs" in cli("runs", runs[0]["run"], "--store", store).stdout


@pytest.mark.parametrize(
    ("stage", "message", "worded"),
    [
        ("", "--since needs times: give --time", "Load › Since needs times: give Load › Time"),
        ("load", "--missing-features zero fills it", "load.missing_features zero fills it"),
        ("load", "give --undirected", "give Load › Directed set to no"),
        ("place", "see --platform", "see Place › Platform"),
        ("allreduce", "see --platform", "see allreduce.platform"),
        ("load", "/data/a--time.csv: is empty", "/data/a--time.csv: is empty"),
    ],
)
def test_the_ui_is_told_of_fields_and_not_of_flags(stage, message, worded):
    assert for_the_form(message, stage) == worded
