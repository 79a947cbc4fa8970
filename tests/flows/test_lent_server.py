"""A run on the machine of a `serve` uses its Prefect server."""

import json
import threading

from graphmill.flows.shared_server import borrowed, offered
from graphmill.tasks.runtime.progress import Listener
from tests.support.launcher import Launcher, wait_for


class Notes(Listener, list):
    def note(self, message):
        self.append(message)


def test_a_run_finds_the_server_and_shows_there(served, prefect_home, tmp_path):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n")
    done = Launcher(tmp_path, prefect_home)("run", "g.txt", "--json")
    assert f"using the Prefect server of `serve`, at {served.url}" in done.stderr
    (record,) = (tmp_path / ".graphmill" / "runs").glob(f"{json.loads(done.stdout)['run']}.json")
    flow_run = json.loads(record.read_text())["flow_run"]
    assert served.state(flow_run)["type"] == "COMPLETED"
    assert max(served.of_run("artifacts", flow_run), key=lambda a: a["id"])["key"] == "open-report"


def test_an_offer_ends_only_after_its_takers(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    notes, is_up, may_stop = Notes(), threading.Event(), threading.Event()

    def serve():
        with offered(4321, notes):
            is_up.set()
            may_stop.wait()

    (serving := threading.Thread(target=serve, daemon=True)).start()
    is_up.wait()
    with borrowed() as address:
        assert address == "http://127.0.0.1:4321/api"
        may_stop.set()
        wait_for(lambda: notes)
        with borrowed() as too_late:
            assert too_late is None
        assert serving.is_alive()
    serving.join()
    assert not list((tmp_path / "serving").iterdir())


def test_the_files_of_a_killed_serve_offer_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    with offered(4321, Listener()):
        files = list((tmp_path / "serving").iterdir())
    for file in files:
        file.touch()
    with borrowed() as address:
        assert address is None
