"""The embedded server: whom it answers, which files it serves, and Submit beside other writers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

ATTEMPTS = """async ([api, name]) => {
    // With no Content-Type there is no preflight, and Prefect takes the body for JSON.
    const body = new Blob([JSON.stringify({name, value: 1})]);
    await fetch(`${api}/variables/`, {method: "POST", mode: "no-cors", body});
    const read = await fetch(`${api}/health`).then(() => true, () => false);
    const socket = new WebSocket(`${api.replace("http", "ws")}/events/out`, "prefect");
    const opened = await new Promise(end => {
        socket.onopen = () => end(true);
        socket.onerror = () => end(false);
    });
    return {read, opened};
}"""


def test_only_the_servers_own_origin_and_names_are_answered(served):
    port = served.url.rpartition(":")[2]

    def status(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return httpx.get(f"{served.url}/api/health", headers=headers).status_code

    assert status() == status(origin=served.url) == status(host=f"localhost:{port}") == 200
    # Through a tunnel, and by a link on another site.
    assert status(host="localhost:9", origin="http://localhost:9") == 200
    assert status(sec_fetch_site="cross-site", sec_fetch_dest="document") == 200
    for origin in ("http://other.test", "http://127.0.0.1:9", "null", f"{served.url}.other.test"):
        assert status(origin=origin) == 403
    for host in (f"other.test:{port}", f"localhost.other.test:{port}", ""):
        assert status(host=host) == status(host=host, origin=f"http://{host}") == 403
    assert status(sec_fetch_site="same-site", sec_fetch_dest="iframe") == 403
    events = f"ws://127.0.0.1:{port}/api/events/out"
    with pytest.raises(InvalidStatus, match="403"):
        connect(events, origin="http://other.test", subprotocols=["prefect"], proxy=None)


def test_a_page_on_another_port_cannot_reach_the_api(served, page, webhook):
    def attempt(address):
        page.goto(address)
        name = f"v{uuid4().hex}"
        outcome = page.evaluate(ATTEMPTS, [f"{served.url}/api", name])
        wrote = httpx.get(f"{served.url}/api/variables/name/{name}").is_success
        return outcome | {"wrote": wrote}

    assert attempt(f"{served.url}/api/health") == {"read": True, "opened": True, "wrote": True}
    # The receiver's error page is a page of another origin.
    assert attempt(webhook.url) == {"read": False, "opened": False, "wrote": False}


def test_only_reports_are_served_from_any_store(served, run_stage, tmp_path):
    (graph := tmp_path / "g.txt").write_text("1 2\n2 3\n")
    off = {"enabled": False}
    report = Path(run_stage("report", graph, mine=off, traverse=off).metrics["report"])

    def link(file):
        return httpx.post(f"{served.url}/api/graphmill/report-links", json=str(file))

    address = served.url + link(report).json()
    assert httpx.get(address).content == report.read_bytes()
    (tmp_path / "report.html").write_text("mine")
    for other in (graph, tmp_path / "report.html", report.with_name("figures.json")):
        assert link(other).status_code == 404
    for path in ("", "0" * 32, "..%2Fprefect.db", str(report)):
        assert httpx.get(f"{served.url}/reports/{path}").status_code == 404
    report.unlink()
    report.symlink_to(graph)
    assert httpx.get(address).status_code == 404


def test_submit_waits_for_other_writers(served):
    deployment = served.get("deployments/name/graphmill-compare/job")["id"]
    never = {
        "state": {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00Z"}}
    }
    line = {"name": "test", "level": 20, "message": "", "timestamp": datetime.now(UTC).isoformat()}
    with (
        httpx.Client(base_url=f"{served.url}/api", timeout=120) as api,
        ThreadPoolExecutor(4) as pool,
    ):
        requests = [("logs/", [line]), (f"deployments/{deployment}/create_flow_run", never)] * 12
        answers = pool.map(lambda each: api.post(each[0], json=each[1]).status_code, requests)
        assert set(answers) == {201}
