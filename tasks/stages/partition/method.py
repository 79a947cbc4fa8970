"""Whether METIS can run. The answer is part of the key, so it rests on nothing that is measured."""

from graphmill.configs.units import show_size
from graphmill.engines.machine import total_memory
from graphmill.tasks.cluster.memory import LIBRARY_BYTES
from graphmill.tasks.runtime.context import Request

# The usual least and the greatest bytes an edge, the graph included. See docs/benchmarks.md.
_LEAST_EDGE_BYTES, _MOST_EDGE_BYTES = 100, 250
_VERTEX_BYTES = 80


def why_metis_cannot_run(request: Request) -> str | None:
    """A limit must hold, so it meets the high estimate. The machine is given every chance."""
    graph, options = request.graph, request.options
    if options.method != "metis" or not 1 < options.parts < graph.vertices:
        return None
    rest = LIBRARY_BYTES["numba"] + _VERTEX_BYTES * graph.vertices
    limit, most = request.cluster.settings.memory_bytes, _MOST_EDGE_BYTES * graph.edges + rest
    if limit and most > limit:
        return f"METIS may need {show_size(most)}, and --memory-limit allows {show_size(limit)}"
    # Two arcs of a directed graph may be one edge.
    least = _LEAST_EDGE_BYTES * (graph.edges // 2 if graph.directed else graph.edges) + rest
    if least > (total := total_memory()):
        return f"METIS needs at least {show_size(least)}, and this machine has {show_size(total)}"
    return None
