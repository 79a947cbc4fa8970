"""A run on the machine of a `serve` uses its Prefect server, and can do without it."""

import json
import signal
import subprocess

import httpx

from graphmill.flows.server import api_at, embedded_server
from graphmill.flows.shared_server import offered, on_offer


def flow_run_in(folder):
    (record,) = (folder / ".graphmill" / "runs").iterdir()
    return json.loads(record.read_text())["flow_run"]


def test_a_run_finds_the_server_and_shows_there(served, prefect_home, cli, tmp_path):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n")
    cli.env = prefect_home
    assert f"using the Prefect server of `serve`, at {served.url}" in cli("run", "g.txt").stderr
    state = served.state(flow_run := flow_run_in(tmp_path))
    assert state["type"] == "COMPLETED"
    assert httpx.get(state["message"].removeprefix("The report is at ")).status_code == 200
    assert max(served.of_run("artifacts", flow_run), key=lambda a: a["id"])["key"] == "open-report"


def test_a_run_goes_on_when_the_lent_server_stops(
    served, unlent_home, cli, family, tmp_path, monkeypatch
):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n")
    monkeypatch.setenv("PREFECT_HOME", unlent_home["PREFECT_HOME"])
    cli.env = family.env
    with embedded_server() as ready, offered(ready()):
        run = cli.start("run", "g.txt", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert "using the Prefect server of `serve`" in run.stderr.readline()
        assert "load: done" in run.stderr.readline()
        run.send_signal(signal.SIGSTOP)
    run.send_signal(signal.SIGCONT)
    said = run.communicate()[1]
    assert run.returncode == 0, said
    assert said.count("`serve` has stopped") == 1
    assert "warning" not in said
    # The served Prefect reads the same database.
    assert served.state(flow_run_in(tmp_path))["type"] == "COMPLETED"
    assert not family.members()


def test_an_offer_ends_with_its_serve_even_if_the_file_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    with offered(api_at(4321)):
        assert on_offer() == "http://127.0.0.1:4321/api"
        (file,) = (tmp_path / "serving").iterdir()
    assert not file.exists()
    file.touch()
    assert on_offer() is None
