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


def fewest_undirected_edges(loaded: StoredGraph) -> int:
    """Two arcs of a directed graph may be one edge."""
    edges: int = loaded.edges
    return edges // 2 if loaded.directed else edges


def require_graph_fits(context: Context, stage: str) -> None:
    """Refuse a graph that one process cannot hold. The number of workers is not yet known."""
    loaded, (per_edge, per_vertex) = context.graph, _FOOTPRINTS[stage]
    need = per_edge * fewest_undirected_edges(loaded) + per_vertex * loaded.vertices
    what = f"{stage}: a graph of {loaded.edges:,} edges"
    context.cluster.require_memory(what, need, "load fewer edges")
