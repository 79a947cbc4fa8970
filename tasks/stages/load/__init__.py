"""The load stage: from the user's files to the vertex and edge tables that every stage reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.runtime.stage import Stage

if TYPE_CHECKING:
    from graphmill.storage.outputs import Output
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.settings import Settings


def _sources(settings: Settings) -> dict[str, tuple[str, ...]]:
    from graphmill.tasks.stages.load.listing import list_sources

    return list_sources(settings.load, settings.store)


def _also_hashed(request: Request) -> dict[str, bool]:
    """The warning about a password is stored with the output, so it must follow the address."""
    return {"plain password": True} if request.settings.load.has_plain_password else {}


def _require_fresh(settings: Settings, output: Output) -> None:
    from graphmill.tasks.data.graph import StoredGraph
    from graphmill.tasks.stages.load.freshness import require_fresh

    if window := StoredGraph.of(output).window:
        require_fresh(settings.load, window["newest"])


STAGE = Stage(
    name="load",
    summary="Read a graph file, and store its vertices and edges as Parquet.",
    settings="graphmill.configs.load:LoadSettings",
    body="graphmill.tasks.stages.load.body:run",
    version=5,
    reads={},
    opt_in=False,
    sources=_sources,
    also_hashed=_also_hashed,
    skip=lambda request: "no graph is given" if request.options.graph is None else None,
    check_output=_require_fresh,
    form=("graph", "nodes", "directed", "time", "since", "until"),
    exported_alone=("vertices", "edges", "events", "labels", "features"),
)
