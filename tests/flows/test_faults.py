"""Whatever befalls a run, resuming it gives the results of an undisturbed one."""

import json
import random
import re
import shlex
import signal
import subprocess

import psutil
import pytest

import graphmill
from graphmill.flows.session import using
from tests.support.jobs import OFF, assert_same_results, computed, write_job
from tests.support.launcher import COMMAND, wait_for
from tests.support.processes import can_mount

JOB = {"cluster": {"workers": 2}, "train": {"epochs": 150, "patience": 0}, "allreduce": OFF}
QUIET = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}


def stages(seed):
    """One of the long stages always runs, and every other with `-m exhaustive`."""
    names = graphmill.Settings().pipeline_stages()
    chosen = random.Random(seed).choice(["mine", "traverse", "approximate", "train"])
    return [pytest.param(s, marks=[] if s == chosen else pytest.mark.exhaustive) for s in names]


def job_with(stage):
    return JOB | {"allreduce": {"enabled": stage == "allreduce"}}


def record(folder):
    for file in (folder / "store" / "runs").glob("2*.json"):
        return json.loads(file.read_text())
    return {"stages": {}, "state": None}


def began(folder, stage):
    return "key" in (entry := record(folder)["stages"].get(stage, {})) or "cause" in entry


def checkpointed(folder):
    return any((folder / "store" / "train").glob("*/checkpoints/[!.]*"))


def finished(folder):
    return {name for name, s in record(folder)["stages"].items() if s["state"] == "completed"}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, served, scheduler):
    config = write_job(tmp_path_factory.mktemp("undisturbed"), **JOB)
    with using(served.env["PREFECT_API_URL"]):
        return graphmill.run(config, scheduler=scheduler, quiet=True).summary()


def test_kill_9_in_mid_training_leaves_nothing_running_and_resumes(
    tmp_path, cli, family, unlent_home, webhook, undisturbed, served
):
    """A default run: its own Prefect server, its own workers."""
    config = write_job(tmp_path, **JOB, notify={"webhook": webhook.url})
    cli.env = family.env | unlent_home
    addresses = set()
    with cli.start("run", config, **QUIET) as driver:
        wait_for(
            lambda: addresses.update(family.addresses()) or began(tmp_path, "train"), every=0.3
        )
        wait_for(lambda: checkpointed(tmp_path), every=0.01)
        driver.send_signal(signal.SIGSTOP)
        addresses |= family.addresses()
        # The driver, the server, the watchdog and two workers.
        assert len(family.members()) >= 5
        driver.kill()
    wait_for(lambda: not family.members(), 60)
    assert addresses == {"127.0.0.1"}

    crashed, done = record(tmp_path), finished(tmp_path)
    assert (crashed["state"], crashed["stages"]["train"]["state"]) == ("crashed", "running")
    (message,) = webhook.messages
    assert (message["state"], message["stage"]) == ("crashed", "train")

    resumed = cli.json(*shlex.split(message["resume"])[1:])
    assert resumed["run"] == crashed["id"]
    assert done == {"load", "mine", "traverse", "partition", "approximate"}
    assert computed(resumed).isdisjoint(done)
    assert_same_results(resumed, undisturbed)
    wait_for(lambda: not family.members(), 60)
    # The served Prefect reads the same database.
    assert served.state(crashed["flow_run"])["type"] == "CRASHED"
    assert served.state(record(tmp_path)["flow_run"])["type"] == "COMPLETED"


@pytest.mark.parametrize("stage", stages(seed=2))
def test_the_driver_is_killed(
    stage, tmp_path, cli, family, served, scheduler, undisturbed, in_process
):
    cli.env = family.env | served.env
    config = write_job(tmp_path, **job_with(stage))
    with cli.start("run", config, "--scheduler", scheduler, **QUIET) as driver:
        wait_for(lambda: began(tmp_path, stage), every=0.005)
        driver.kill()
    wait_for(lambda: not family.members(), 60)
    crashed, done = record(tmp_path), finished(tmp_path)
    assert crashed["state"] == "crashed"
    assert served.state(crashed["flow_run"])["type"] == "CRASHED"
    left = {task["state_type"] for task in served.of_run("task_runs", crashed["flow_run"])}
    assert "RUNNING" not in left

    resumed = graphmill.resume(store=tmp_path / "store", quiet=True).summary()
    assert computed(resumed).isdisjoint(done)
    assert_same_results(resumed, undisturbed)


@pytest.mark.parametrize("stage", stages(seed=0))
def test_a_worker_is_killed(stage, tmp_path, cli, served, scheduler, undisturbed):
    from distributed import Client

    cli.env = served.env
    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(2)
        pids = client.run(lambda: psutil.Process().pid)
        config = write_job(tmp_path, **job_with(stage))
        with cli.start("run", config, "--scheduler", scheduler, "--json", **QUIET) as driver:
            wait_for(lambda: began(tmp_path, stage), every=0.005)

            def victim():
                """A worker in the midst of the stage's work, or any if the stage gave them none."""
                busy = [address for address, tasks in client.processing().items() if tasks]
                over = record(tmp_path)["stages"][stage]["state"] != "running"
                return busy or (over and list(pids))

            psutil.Process(pids[wait_for(victim, every=0.02)[0]]).kill()
            summary = json.loads(driver.communicate()[0])
        client.wait_for_workers(2)
    assert_same_results(summary, undisturbed)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_and_stops_the_workers(
    signal_number, tmp_path, cli, family, served
):
    cli.env = family.env | served.env
    endless = JOB | {"train": {"epochs": 10**7, "patience": 0}}
    with cli.start("run", write_job(tmp_path, **endless), stderr=subprocess.PIPE) as driver:
        wait_for(lambda: checkpointed(tmp_path))
        driver.send_signal(signal_number)
        said = driver.communicate(timeout=120)[1]
    assert driver.returncode == 1
    assert "Traceback" not in said
    assert f"graphmill resume {record(tmp_path)['id']}" in said
    wait_for(lambda: not family.members(), 60)
    assert record(tmp_path)["state"] == "cancelled"
    assert served.state(record(tmp_path)["flow_run"])["type"] == "CANCELLED"

    def training():
        tasks = served.of_run("task_runs", record(tmp_path)["flow_run"])
        return [task["state_type"] for task in tasks if task["name"] == "train"]

    wait_for(lambda: training() == ["CANCELLED"], 60, every=0.3)


def test_two_runs_share_a_store_and_a_cluster(tmp_path, cli, served, scheduler, undisturbed):
    cli.env = served.env
    command = ("run", write_job(tmp_path, **JOB), "--scheduler", scheduler, "--json")
    with cli.start(*command, **QUIET) as one, cli.start(*command, **QUIET) as other:
        summaries = [json.loads(driver.communicate()[0]) for driver in (one, other)]
    assert summaries[0]["run"] != summaries[1]["run"]
    for summary in summaries:
        assert_same_results(summary, undisturbed)


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace, for a small disk")
def test_a_full_disk(tmp_path, cli, served, undisturbed, in_process):
    config = write_job(tmp_path, **JOB | {"cluster": {"workers": 1}})
    (tmp_path / "store").mkdir()
    script = f"""
        mount -t tmpfs -o size=100k none store
        {shlex.join(COMMAND)} run {config.name} 2>said; echo $? >status
        cp -a store full
    """
    environment = {**psutil.Process().environ(), **served.env}
    subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=environment, check=True
    )
    said = (tmp_path / "said").read_text()
    assert (tmp_path / "status").read_text() == "1\n"
    assert re.search(rf"{tmp_path}/store\S*: No space left on device.*graphmill gc", said)
    assert "Traceback" not in said
    assert "graphmill resume" in said.splitlines()[-1]

    (tmp_path / "full").replace(tmp_path / "store")
    resumed = graphmill.resume(store=tmp_path / "store", quiet=True).summary()
    assert resumed["stages"]["load"]["cached"]
    assert_same_results(resumed, undisturbed)
