"""What the whole-graph path needs at its peak, and so whether the work is divided."""

from graphmill.tasks.data.footprints import least_need, require_graph_fits, require_room
from graphmill.tasks.runtime.context import Context

# The offsets, an algorithm's own arrays, and what the findings and the table take.
_VERTEX_BYTES = 56
# Brandes keeps these for each vertex.
_BETWEENNESS_VERTEX_BYTES = 40


def must_divide(context: Context) -> bool:
    """Refuses a job that neither fits nor can be divided."""
    loaded, need = context.graph, whole_need(context)
    what = f"traverse: a graph of {loaded.edges:,} edges"
    if "betweenness" in context.settings.traverse.algorithms:
        what = f"traverse: betweenness cannot be divided, and on {loaded.edges:,} edges it"
        least = least_need(loaded, "traverse")
        require_room(context, what, need, "leave betweenness out", least=least)
        return False
    # Local workers are not started for the whole path.
    if loaded.vertices and context.must_divide(what, need, driver=context.cluster.is_local):
        return True
    require_graph_fits(context, "traverse")
    return False


def whole_need(context: Context) -> int:
    """The rows, and the largest of the things that are held beside them in turn."""
    loaded, settings = context.graph, context.settings.traverse
    chosen, edges = set(settings.algorithms), loaded.edges
    arcs = edges if loaded.directed else 2 * edges
    weight = 8 if loaded.weighted and (settings.weighted or "sssp" in chosen) else 0
    transpose = arcs * (8 + weight) if loaded.directed else 0
    beside = [edges * (8 + 2 * weight)]
    if "pagerank" in chosen:
        # A blocked layout, and with weights a scaled copy of them and another in the layout.
        beside.append(arcs * (7 + (2 * weight if settings.weighted else 0)))
    if chosen & {"pagerank", "bfs", "sssp", "betweenness"}:
        beside.append(transpose)
    if "cores" in chosen and loaded.directed:
        beside.append(edges * 32)
    vertex_bytes = _VERTEX_BYTES + 8 * len(chosen) + loaded.table("vertices").row_bytes()
    if "betweenness" in chosen:
        vertex_bytes += _BETWEENNESS_VERTEX_BYTES
    return arcs * (4 + weight) + max(beside) + loaded.vertices * vertex_bytes
