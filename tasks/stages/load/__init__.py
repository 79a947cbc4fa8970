"""The load stage: from the user's files to the vertex and edge tables that every stage reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.stage import Stage

if TYPE_CHECKING:
    from graphmill.storage.outputs import Output
    from graphmill.tasks.runtime.settings import Settings


def companions_role(edge_file: int) -> str:
    return f"beside {edge_file}"


def _sources(settings: Settings) -> dict[str, tuple[str, ...]]:
    from graphmill.storage.readers.listing import list_graph
    from graphmill.storage.readers.partitions import hive_keys, may_hold_edges

    own = settings.load
    if own.graph is None:
        return {}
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
    version=3,
    reads={},
    opt_in=False,
    sources=_sources,
    skip=lambda request: "no graph is given" if request.options.graph is None else None,
    check_output=_require_fresh,
    form=("graph", "nodes", "directed", "time", "since", "until"),
    exported_alone=("vertices", "edges", "labels", "features"),
)
