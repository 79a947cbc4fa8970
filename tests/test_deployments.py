"""The recipes that no test can start, read by the libraries that they configure."""

from pathlib import Path

import dask.config
import yaml

from tests.support.slurm import slurm_commands

COMPOSE = Path(__file__).parents[1] / "deployments" / "compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


def worker_ttl(environment):
    return dask.config.get(
        "distributed.scheduler.worker-ttl", config=dask.config.collect_env(environment)
    )


def option(arguments, name):
    return arguments[arguments.index(name) + 1]


def test_under_slurm_no_worker_is_paused_or_restarted_for_silence(tmp_path):
    commands = slurm_commands(tmp_path)
    assert worker_ttl(commands["dask"].environment) is None
    assert option(commands["srun"].arguments, "--memory-limit") == "0"
    assert option(commands["graphmill"].arguments, "--workers") == "32"


def test_under_compose_no_worker_is_paused_or_restarted_for_silence():
    assert worker_ttl(SERVICES["scheduler"]["environment"]) is None
    assert option(SERVICES["worker"]["command"], "--memory-limit") == "0"


def test_one_service_builds_the_image_and_none_pulls_it():
    ours = [service for service in SERVICES.values() if service["image"] == "graphmill"]
    assert sum("build" in service for service in ours) == 1
    assert {service["pull_policy"] for service in ours} == {"never"}


def test_any_password_reaches_the_database(monkeypatch):
    from prefect.settings import Settings
    from sqlalchemy import make_url

    password = "p@ss/w:rd%41 #?"
    for name, value in SERVICES["prefect"]["environment"].items():
        monkeypatch.setenv(name, value.replace("${DB_PASSWORD}", password))
    url = make_url(Settings().server.database.connection_url.get_secret_value())
    assert (url.username, url.password) == ("prefect", password)
    assert (url.host, url.database) == ("postgres", "prefect")
