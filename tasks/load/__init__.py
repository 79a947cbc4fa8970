"""The load stage: from the user's files to the vertex and edge tables that every stage reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings


def companions_role(edge_file: int) -> str:
    return f"beside {edge_file}"


def _sources(settings: Settings) -> dict[str, tuple[str, ...]]:
    from graphmill.storage.readers.listing import list_graph

    files = list_graph(settings.load.graph, settings.load.nodes)
    beside = {
        companions_role(at): files.companions[file]
        for at, file in enumerate(files.edges)
        if files.companions.get(file)
    }
    return {"edges": files.edges, "nodes": files.nodes, **beside}


STAGE = Stage(
    name="load",
    summary="Read a graph file, and store its vertices and edges as Parquet.",
    version=1,
    sources=_sources,
    flags=("load",),
)
