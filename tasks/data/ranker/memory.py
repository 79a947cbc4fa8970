"""What the models need of this process's memory, beside the table of features."""

from graphmill.configs.errors import InputError
from graphmill.configs.units import show_size
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.data.graph import StoredGraph

SAGE_HIDDEN, SAGE_FANOUT, SAGE_MOST_LAYERS = 32, 16, 4
# Scores of each candidate, their order, flags, degrees, and the columns of the results.
_BYTES_PER_VERTEX = 120


def list_bytes(graph: StoredGraph) -> int:
    return _BYTES_PER_VERTEX * graph.vertices


def require_room_for_sage(cluster: Cluster, stage: str, graph: StoredGraph, columns: int) -> int:
    """GraphSAGE scores the whole graph at once, so it cannot be divided. Gives its need."""
    sampled = min(2 * graph.edges, SAGE_FANOUT * graph.vertices)
    # Normal scores, and the first layer's input, which holds them and their neighbours' means.
    row = 4 * (3 * columns + SAGE_HIDDEN * (SAGE_MOST_LAYERS + 1))
    need = max(24 * graph.edges + 24 * sampled, 32 * sampled + row * graph.vertices)
    if need > (room := cluster.room("torch", driver=True)):
        limit = "--working-memory" if cluster.settings.working_bytes else "--memory-limit"
        raise InputError(
            f"{stage}: GraphSAGE needs at least {show_size(need)} for the whole graph, and this "
            f"process has room for {show_size(room)}; rank with --models trees, which works part "
            f"by part, or give it more memory ({limit})"
        )
    return need
