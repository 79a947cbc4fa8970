"""Lower bounds on the memory of the stages that hold the whole graph."""

from collections.abc import Mapping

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
