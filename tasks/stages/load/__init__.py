"""The load stage: from the user's files to the vertex and edge tables that every stage reads."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings


def companions_role(edge_file: int) -> str:
    return f"beside {edge_file}"


def days_spanned(metrics: Mapping[str, Any]) -> float | None:
    """From the oldest edge to the newest, if they have times."""
    if not (window := metrics.get("window")):
        return None
    oldest, newest = (datetime.fromisoformat(window[end]) for end in ("oldest", "newest"))
    return (newest - oldest) / timedelta(days=1)


def _sources(settings: Settings) -> dict[str, tuple[str, ...]]:
    from graphmill.storage.readers.listing import list_graph
    from graphmill.storage.readers.partitions import hive_keys, may_hold_edges

    own = settings.load
    files = list_graph(own.graph, own.nodes)
    edges = tuple(file for file in files.edges if may_hold_edges(file, own))
    key = (own.partition_key or "none").casefold()
    if key != "none" and not any(key in hive_keys(file) for file in files.edges):
        raise InputError(f"{own.graph}: --partition-key {key!r} is the key of none of its folders")
    if not edges:
        raise InputError(
            f"{own.graph}: has no partition {own.window}; its last file is {files.edges[-1]}, and "
            "--partition-key none would read it all the same"
        )
    beside = {
        companions_role(at): files.companions[file]
        for at, file in enumerate(edges)
        if files.companions.get(file)
    }
    return {"edges": edges, "nodes": files.nodes, **beside}


def _verify(settings: Settings, metrics: Mapping[str, Any]) -> None:
    if window := metrics.get("window"):
        from graphmill.tasks.stages.load.freshness import require_fresh

        require_fresh(settings.load, datetime.fromisoformat(window["newest"]))


STAGE = Stage(
    name="load",
    summary="Read a graph file, and store its vertices and edges as Parquet.",
    version=3,
    sources=_sources,
    verify=_verify,
    flags=("load",),
    exported_alone=("vertices", "edges", "labels", "features"),
)
