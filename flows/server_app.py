"""Prefect's web application as the embedded server runs it, with what graphmill adds."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID, uuid4

from prefect.server.api import server
from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.server.database.orm_models import Deployment
from prefect.server.models.artifacts import create_artifact
from prefect.server.schemas.actions import ArtifactCreate
from prefect.server.schemas.core import Artifact
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphmill.flows.guard import OriginGuard

_SUBMIT = re.compile(r"/api/deployments/([0-9a-f-]{36})/create_flow_run")
_USED_BY_A_RUN = ("/flows", "/flow_runs", "/logs", "/artifacts", "/events", "/admin", "")
_IN_REQUEST = ContextVar("graphmill_in_request", default=False)


def application(full: bool) -> ASGIApp:
    """A `full` one also has the UI, the scheduler and the reports."""
    database = provide_database_interface().database_config
    if isinstance(database, AioSqliteConfiguration):
        set_database_config(_WaitingSqlite(database.connection_url))
    # FastAPI prepares a router when a request first passes it, so a run's own come first.
    routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _USED_BY_A_RUN)
    server.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    app = server.create_app(ephemeral=not full, final=full)
    if full:
        from graphmill.flows import reports

        first = Route(reports.FIRST_ARTIFACT, _create_first_artifact, methods=["POST"])
        # The UI, mounted at /, would answer before a route that came after it.
        app.router.routes.insert(0, reports.PAGES)
        app.api_app.router.routes[:0] = [reports.NEW_LINK, first]  # type: ignore[attr-defined]

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        _IN_REQUEST.set(scope["type"] == "http")
        if _IN_REQUEST.get() and (submit := _SUBMIT.fullmatch(scope["path"])):
            request = Request(scope, receive)
            # Only a browser sends an Origin. A program leaves a parameter out to keep its value.
            if "origin" in request.headers:
                body = await _with_emptied_fields(await request.body(), submit[1])
                scope, receive = _with_body(scope, receive, body)
        await app(scope, receive, send)

    return OriginGuard(answer)


async def _create_first_artifact(request: Request) -> Response:
    """The UI sorts a run's artifacts by id, and Prefect's own route draws the id at random."""
    try:
        given = ArtifactCreate.model_validate_json(await request.body())
    except ValueError:
        return PlainTextResponse("That is not an artifact.", 422)
    artifact = Artifact(id=UUID("f" * 8 + uuid4().hex[8:]), **given.model_dump())
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        await create_artifact(session=session, artifact=artifact)
    return Response(status_code=201)


class _WaitingSqlite(AioSqliteConfiguration):
    """A request takes the write lock as its transaction begins, which waits for other writers.

    Prefect's transactions read first. SQLite refuses their first write at once if another has
    written since, and the UI does not repeat a request that got the 503.
    """

    @asynccontextmanager
    async def begin_transaction(
        self, session: Any, with_for_update: bool = False
    ) -> AsyncIterator[Any]:
        async with super().begin_transaction(
            session, with_for_update or _IN_REQUEST.get()
        ) as begun:
            yield begun


async def _with_emptied_fields(body: bytes, deployment_id: str) -> bytes:
    """The form leaves out an emptied field, and Prefect would put the deployment's value back."""
    # What is malformed goes on as it is, for Prefect to refuse.
    with suppress(ValueError, TypeError, KeyError):
        run = json.loads(body)
        async with provide_database_interface().session_context() as session:
            deployment = await session.get(Deployment, UUID(deployment_id))
        if deployment and run["parameters"] and "graphmill.flows." in (deployment.entrypoint or ""):
            fields = (deployment.parameter_openapi_schema or {})["properties"]
            emptied = {
                name: field["default"]
                for name, field in fields.items()
                if name in deployment.parameters and "default" in field
            }
            given = _without_empty_items(run["parameters"])
            return json.dumps(run | {"parameters": emptied | given}).encode()
    return body


def _without_empty_items(value: Any) -> Any:
    """The form sends an empty item of a list as null, which Prefect would refuse as no string."""
    if isinstance(value, dict):
        return {name: _without_empty_items(inner) for name, inner in value.items()}
    return [item for item in value if item is not None] if isinstance(value, list) else value


def _with_body(scope: Scope, receive: Receive, body: bytes) -> tuple[Scope, Receive]:
    headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
    headers.append((b"content-length", b"%d" % len(body)))
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return {**scope, "headers": headers}, replay
