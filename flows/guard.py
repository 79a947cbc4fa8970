"""Keeping other web pages away from a server on loopback, whose API runs code.

CORS alone would not do: it hides only the answer to a simple request, and WebSockets ignore it.
"""

import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HOST_NAMES = ("127.0.0.1", "localhost")


class OriginGuard:
    """ASGI middleware that refuses requests for another host name, or from another origin."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (reason := _refusal(scope)):
            app = PlainTextResponse(reason, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


def _refusal(scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    # Another name means that someone's DNS points here. Any port will do, as an SSH tunnel has its
    # own: a browser sends the one that it connected to.
    host = re.fullmatch(r"([^:]+)(:\d+)?", headers.get("host", "").lower())
    if not host or host[1] not in HOST_NAMES:
        return f"This server answers only as {' or '.join(HOST_NAMES)}."
    own = [f"http://{name}{host[2] or ''}" for name in HOST_NAMES]
    # Images, scripts and frames send no Origin. Of those requests, only following a link is safe.
    follows_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
    embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
    if embedded or headers.get("origin", own[0]) not in own:
        return "This server answers only its own pages."
    return None
