"""As a team runs it: Prefect on PostgreSQL behind a password, and a Dask scheduler of its own."""

import os
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support.jobs import OFF, write_job
from tests.support.launcher import wait_for
from tests.support.postgres import execute
from tests.support.processes import free_port, stopping

LOGIN = "admin:open-sesame"


@pytest.fixture
def api(tmp_path, postgres):
    port = free_port()
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path / "server"),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": postgres.replace("://", "+asyncpg://"),
        "PREFECT_SERVER_API_AUTH_STRING": LOGIN,
        "PREFECT_UI_ENABLED": "0",
    }
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1"]
    address = f"http://127.0.0.1:{port}/api"

    def is_up():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/health", verify=False).is_success

    with stopping(subprocess.Popen([*command, "--port", str(port)], env=environment)) as server:
        wait_for(is_up, every=0.3)
        yield address


def test_the_pipeline_runs_there(tmp_path, cli, api, postgres, scheduler):
    config = write_job(tmp_path, cluster={"workers": 2}, allreduce=OFF)
    command = ("run", config, "--scheduler", scheduler)
    cli.env = {"PREFECT_API_URL": api, "PREFECT_HOME": str(tmp_path / "client")}
    assert "PREFECT_API_AUTH_STRING" in cli.refusal(*command)

    cli.env["PREFECT_API_AUTH_STRING"] = LOGIN
    summary = cli.json(*command)
    assert summary["stages"]["train"]["metrics"]["ranks"] == 2
    assert execute(postgres, "select state_type from flow_run") == "COMPLETED\n"
    completed = "select count(*) from task_run where state_type = 'COMPLETED'"
    stages = len(summary["stages"]) + len(summary["skipped"])
    wait_for(lambda: execute(postgres, completed) == f"{stages}\n", 60, every=0.3)
