"""Which method runs. The answer is part of the key, so it rests on nothing that is measured."""

from typing import NamedTuple

from graphmill.configs.partition import Method
from graphmill.configs.units import show_size
from graphmill.engines.machine import total_memory
from graphmill.tasks.cluster.memory import LIBRARY_BYTES
from graphmill.tasks.runtime.context import Request

# The usual least and the greatest bytes an edge, the graph included. See docs/benchmarks.md.
_EDGE_BYTES: dict[Method, tuple[int, int]] = {"metis": (100, 250), "multilevel": (20, 120)}
_VERTEX_BYTES = 80
_SHRUNK_EDGES = 1 << 19
NAMES = {"metis": "METIS", "multilevel": "multilevel partitioning"}


class Choice(NamedTuple):
    method: Method
    # Why the method that was wanted gives way to this one.
    obstacle: str | None = None


def choose_method(request: Request) -> Choice:
    wanted: Method = request.options.method
    if wanted not in _EDGE_BYTES or not 1 < request.options.parts < request.graph.vertices:
        return Choice(wanted)
    if not (obstacle := _why_it_cannot_fit(request, wanted)):
        return Choice(wanted)
    return Choice("stream" if _why_it_cannot_fit(request, "multilevel") else "multilevel", obstacle)


def _why_it_cannot_fit(request: Request, method: Method) -> str | None:
    """A limit must hold, so it meets the high estimate. The machine is given every chance."""
    graph, name, (least, most) = request.graph, NAMES[method], _EDGE_BYTES[method]
    # It leaves a small graph to METIS.
    if graph.edges <= _SHRUNK_EDGES:
        least, most = _EDGE_BYTES["metis"]
    rest = LIBRARY_BYTES["numba"] + _VERTEX_BYTES * graph.vertices
    limit, most = request.cluster.settings.memory_bytes, most * graph.edges + rest
    if limit and most > limit:
        return f"{name} may need {show_size(most)}, and --memory-limit allows {show_size(limit)}"
    # Two arcs of a directed graph may be one edge.
    least = least * (graph.edges // 2 if graph.directed else graph.edges) + rest
    if least > (total := total_memory()):
        return f"{name} needs at least {show_size(least)}, and this machine has {show_size(total)}"
    return None
