"""Reports over HTTP, so that a run in Prefect's UI can link to its own.

A link holds a random token and no path. The token names a file beside Prefect's database, which
says where the report is, so links outlive `serve` and reach into any store.
"""

import hashlib
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

import httpx
from prefect import get_client, runtime
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.sorting import ArtifactSort
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router

from graphmill.configs.errors import InputError
from graphmill.flows.guard import HOST_NAMES, OriginGuard
from graphmill.flows.server import HOST, home
from graphmill.storage.files import Location
from graphmill.storage.store import MANIFEST
from graphmill.tasks.stages.report import REPORT_FILE

# Where `serve` tells its runs that reports are served, when Prefect's server is not its own.
_ADDRESS = "GRAPHMILL_SERVED_REPORTS"
_LINKS = "/graphmill/report-links"
FIRST_ARTIFACT = "/graphmill/first-artifacts"
_PORTS_TRIED = 100
_ROUNDS = 50
_HEADERS = {
    # The sandbox runs no script, and gives the page an origin that is not the API's.
    "Content-Security-Policy": "sandbox; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def publish_link(report: str, api: str) -> str | None:
    """Link the current run to its report, and give the address. None where nothing serves it."""
    address = _address_of(report, urlsplit(api))
    if address:
        with get_client(sync_client=True) as client:
            _link_first(client, address)
    return address


def _link_first(client: SyncPrefectClient, address: str) -> None:
    """The UI sorts a run's artifacts by id, and the server draws ids at random.

    The server of `serve` has a route that gives a high one. On any other, both the link and the
    artifact that leads are made anew until the link does. A dozen artifacts take about four rounds.
    """
    link, run = f"[Open the report]({address})", runtime.flow_run.id
    of_run = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run]}})
    ours = ArtifactCreate(
        key="open-report", type="link", data=link, description=link, flow_run_id=run
    )
    if _ADDRESS not in os.environ:
        with suppress(httpx.HTTPStatusError):
            client.request("POST", FIRST_ARTIFACT, json=ours.model_dump(mode="json"))  # type: ignore[arg-type]
            return
    for _ in range(_ROUNDS):
        made = client.create_artifact(ours)
        (first,) = client.read_artifacts(artifact_filter=of_run, sort=ArtifactSort.ID_DESC, limit=1)
        if first.id == made.id:
            return
        client.create_artifact(
            ArtifactCreate(**first.model_dump(include=set(ArtifactCreate.model_fields)))
        )
        client.delete_artifact(first.id)
        client.delete_artifact(made.id)
    client.create_artifact(ours)


def _address_of(report: str, api: SplitResult) -> str | None:
    if served := os.environ.get(_ADDRESS):
        return served + _register(report)
    if api.hostname in HOST_NAMES:
        # Only the server of `serve` has this route.
        with suppress(httpx.HTTPStatusError), get_client(sync_client=True) as client:
            path: str = client.request("POST", _LINKS, json=report).json()  # type: ignore[arg-type]
            return f"{api.scheme}://{api.netloc}{path}"
    return None


def _register(report: str) -> str:
    """The path of a new link."""
    token = secrets.token_hex(16)
    _tokens().mkdir(mode=0o700, parents=True, exist_ok=True)
    (_tokens() / token).write_text(report, encoding="utf-8")
    return f"/reports/{token}"


def _tokens() -> Path:
    return home() / "reports"


def _read(report: str) -> bytes | None:
    """The page that the report stage published under this report's key, and no other file."""
    with suppress(OSError, InputError, ValueError, KeyError, TypeError):
        file = Location.of(report)
        folder = file.parent.parent
        if (file.name, folder.parent.name) == (REPORT_FILE, "report"):
            manifest = (folder / MANIFEST).read_json()
            page: bytes = (folder / manifest["attempt"] / REPORT_FILE).read()
            if hashlib.sha256(page).hexdigest() == manifest["files"][REPORT_FILE]["sha256"]:
                return page
    return None


def _page(request: Request) -> Response:
    token = request.path_params["token"]
    if re.fullmatch("[0-9a-f]{32}", token) and (link := _tokens() / token).exists():
        if (page := _read(link.read_text(encoding="utf-8"))) is not None:
            return HTMLResponse(page, headers=_HEADERS)
        return PlainTextResponse("This report is no longer in its store, or is damaged.", 404)
    return PlainTextResponse("There is no such report.", 404)


async def _new_link(request: Request) -> Response:
    with suppress(ValueError):
        report = await request.json()
        if isinstance(report, str) and await run_in_threadpool(_read, report) is not None:
            return JSONResponse(_register(report))
    return PlainTextResponse("That is not a report that this server can read.", 404)


PAGES = Route("/reports/{token:path}", _page)
# It goes among the API's routes, so that it needs the API's password if there is one.
NEW_LINK = Route(_LINKS, _new_link, methods=["POST"])


@contextmanager
def report_server(port: int) -> Iterator[str]:
    """Serve reports alone, for the runs that this process starts. Yields the address."""
    import uvicorn

    config = uvicorn.Config(
        OriginGuard(Router([PAGES])), log_config=None, lifespan="off", ws="none"
    )
    server = uvicorn.Server(config)
    with _first_free(port) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        os.environ[_ADDRESS] = f"http://{HOST}:{listener.getsockname()[1]}"
        try:
            yield os.environ[_ADDRESS]
        finally:
            del os.environ[_ADDRESS]
            server.should_exit = True
            thread.join(3)


def _first_free(port: int) -> socket.socket:
    """Prefect's server may have the port itself. A random one would break links at a restart."""
    for candidate in range(port, port + _PORTS_TRIED):
        with suppress(OSError, OverflowError):
            return socket.create_server((HOST, candidate))
    raise InputError(f"--port {port}: neither it nor the next {_PORTS_TRIED - 1} ports are free")
