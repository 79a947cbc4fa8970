import json
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.browser import browser_page
from tests.support.jobs import write_job
from tests.support.launcher import Launcher, wait_for
from tests.support.processes import Family, free_port, stopping

# Tests poll, and each new client would read all the certificates. The server ends idle connections.
_HTTP = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


@dataclass
class Served:
    """A real `graphmill serve`: Prefect's server and UI, and the deployments of `folder`'s job."""

    url: str
    folder: Path
    family: Family

    @property
    def env(self):
        return {"PREFECT_API_URL": f"{self.url}/api"}

    def get(self, path):
        return _HTTP.get(f"{self.url}/api/{path}").raise_for_status().json()

    def post(self, path, body):
        return _HTTP.post(f"{self.url}/api/{path}", json=body).raise_for_status().json()

    def start(self, deployment, parameters):
        found = self.get(f"deployments/name/{deployment}")
        return self.post(f"deployments/{found['id']}/create_flow_run", {"parameters": parameters})[
            "id"
        ]

    def state(self, flow_run):
        return self.get(f"flow_runs/{flow_run}")["state"]

    def ended(self, flow_run):
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        wait_for(lambda: self.state(flow_run)["type"] in final, every=0.5)
        return self.state(flow_run)

    def of_run(self, kind, flow_run):
        return self.post(f"{kind}/filter", {"flow_runs": {"id": {"any_": [flow_run]}}})


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    """One database for the whole suite: creating it is most of a first start."""
    return {"PREFECT_HOME": str(tmp_path_factory.mktemp("prefect"))}


@pytest.fixture(scope="session")
def served(tmp_path_factory, prefect_home):
    folder, port, family = tmp_path_factory.mktemp("served"), free_port(), Family()
    config = write_job(folder, output="output")
    log = folder / "serve.log"
    launcher = Launcher(folder, prefect_home | family.env)
    with log.open("w") as sink:
        process = launcher.start(
            "serve", config, "--port", port, stdout=sink, stderr=subprocess.STDOUT
        )
    try:
        with stopping(process):
            wait_for(lambda: "Ctrl-C stops" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield Served(f"http://127.0.0.1:{port}", folder, family)
        wait_for(lambda: not family.members(), 60)
    finally:
        family.kill()


@pytest.fixture
def unlent_home(served, prefect_home):
    """The same database, without the offer of the server that `served` has up."""
    (offer,) = Path(prefect_home["PREFECT_HOME"], "serving").glob("*.offer")
    hidden = offer.rename(offer.with_suffix(".hidden"))
    yield prefect_home
    hidden.rename(offer)


@pytest.fixture
def page():
    with browser_page() as opened:
        yield opened


@pytest.fixture
def family():
    started = Family()
    yield started
    started.kill()


@pytest.fixture
def in_process(served):
    """Point this process's Prefect at the served one, for the Python API."""
    from graphmill.flows.session import using

    with using(served.env["PREFECT_API_URL"]):
        yield


@pytest.fixture
def webhook():
    """A receiver on loopback: its `url`, and the `messages` that it has had."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()
            receiver.messages.append(json.loads(body))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        receiver.messages, receiver.url = [], f"http://127.0.0.1:{receiver.server_port}/hook"
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield receiver
        receiver.shutdown()
