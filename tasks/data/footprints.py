"""The least memory of the stages that hold the whole graph, and refusing what cannot fit."""

from collections.abc import Mapping

from graphmill.configs.errors import InputError
from graphmill.configs.units import show_size
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context

# Bytes an edge and a vertex, counting only arrays that are held at the same moment.
_FOOTPRINTS: Mapping[str, tuple[int, int]] = {
    # The rows as read (8), and the ranked graph's targets, counts and higher neighbours (20).
    "mine": (28, 48),
    # The table's two columns, and the rows that are built from them.
    "traverse": (16, 16),
}


def least_need(loaded: StoredGraph, stage: str) -> int:
    per_edge, per_vertex = _FOOTPRINTS[stage]
    # Two arcs of a directed graph may be one edge.
    edges: int = loaded.edges // 2 if loaded.directed else loaded.edges
    return per_edge * edges + per_vertex * loaded.vertices


def require_graph_fits(context: Context, stage: str) -> None:
    """Refuse a graph that one process cannot hold. The number of workers is not yet known."""
    what = f"{stage}: a graph of {context.graph.edges:,} edges"
    context.cluster.require_memory(what, least_need(context.graph, stage), "load fewer edges")


def require_room(
    context: Context, what: str, need: int, advice: str, *, least: int | None = None
) -> None:
    """Refuse work that cannot be divided, if one process cannot hold its `need` bytes.

    That is an estimate, which only a limit that the user gave must meet. With none, work that may
    fit is tried: it is refused only if the memory is below its lower bound, `least`.
    """
    cluster = context.cluster
    is_limited = cluster.is_local and cluster.settings.memory_bytes
    cluster.require_memory(what, need if is_limited or least is None else least, advice)
    if (given := cluster.settings.working_bytes) and need > given:
        raise InputError(
            f"{what} needs about {show_size(need)} of memory, and --working-memory allows "
            f"{show_size(given)}; raise it, or {advice}"
        )
    if need > (room := cluster.room(driver=cluster.is_local)):
        context.note(
            f"{what} needs about {show_size(need)} and a process has room for {show_size(room)}, "
            "so memory may run out"
        )
