"""The load stage: from the user's files to the vertex and edge tables that every stage reads."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings


def companions_role(edge_file: int) -> str:
    return f"beside {edge_file}"


def _sources(settings: Settings) -> dict[str, tuple[str, ...]]:
    from graphmill.storage.readers.listing import list_graph
    from graphmill.storage.readers.partitions import may_hold_edges

    own = settings.load
    files = list_graph(own.graph, own.nodes)
    edges = tuple(file for file in files.edges if may_hold_edges(file, own))
    if not edges:
        raise InputError(
            f"{own.graph}: has no partition {own.window}; its last file is {files.edges[-1]}"
        )
    beside = {
        companions_role(at): files.companions[file]
        for at, file in enumerate(edges)
        if files.companions.get(file)
    }
    return {"edges": edges, "nodes": files.nodes, **beside}


def _verify(settings: Settings, metrics: Mapping[str, Any]) -> None:
    if window := metrics.get("window"):
        from graphmill.tasks.load.freshness import require_fresh

        require_fresh(settings.load, datetime.fromisoformat(window["newest"]))


STAGE = Stage(
    name="load",
    summary="Read a graph file, and store its vertices and edges as Parquet.",
    version=2,
    sources=_sources,
    verify=_verify,
    flags=("load",),
)
