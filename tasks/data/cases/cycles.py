"""The time-ordered cycles through a few vertices, found among the events near them."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.links import Links, Vertices, links_of

if TYPE_CHECKING:
    from graphmill.engines.mining.temporal.cycles import TimedCycle

MOST_CYCLES = 100
_LONGEST, _LONGEST_NEAR_HUBS = 5, 3
# With more edges near the vertices, only short cycles are looked for.
_MOST_EDGES = 500_000
_FAR = _LONGEST


def why_no_cycles(graph: StoredGraph) -> str | None:
    if graph.bipartite:
        return "A bipartite graph has no cycles of payments."
    if not (graph.directed and graph.has_events):
        return "Cycles need a graph that was loaded with --directed and --time."
    return None


def cycles_of(
    graph: StoredGraph, vertices: Vertices, within: int | None, threads: int
) -> tuple[list[pa.Table], int]:
    """For each vertex a table with a row for each step, and the most steps that were looked for.

    `within` is in microseconds. Without it a cycle may take the whole of the graph's time.
    """
    events, longest = _events_near(graph, vertices, threads)
    assert events.time is not None
    events = events[np.argsort(events.time, kind="stable")]
    found = [_through(graph, int(vertex), events, within, longest) for vertex in vertices]
    return [_as_table(graph, cycles) for cycles in found], longest


def _events_near(graph: StoredGraph, vertices: Vertices, threads: int) -> tuple[Links, int]:
    """Every event that could be on a cycle through one of the vertices."""
    own = links_of(graph, "edges", vertices, threads, values=False)
    after, before = (np.flatnonzero(steps <= 1) for steps in _steps(graph, vertices, own, 1))
    near = links_of(graph, "edges", after, threads, entering=before, values=False)
    out, back = _steps(graph, vertices, near, 2)
    starts, ends = np.flatnonzero(out <= 2), np.flatnonzero(back <= 2)
    between = graph.edges * len(starts) * len(ends) / graph.vertices**2
    longest = _LONGEST if len(near) + between <= _MOST_EDGES else _LONGEST_NEAR_HUBS

    def keep(src: Vertices, dst: Vertices) -> NDArray[np.bool_]:
        if longest == _LONGEST_NEAR_HUBS:
            return np.asarray(out[src] + back[dst] < longest)
        # A cycle's first two steps, its last two, and the one between them.
        return np.asarray((out[src] <= 1) | (back[dst] <= 1) | (out[src] + back[dst] < longest))

    return links_of(graph, "events", starts, threads, entering=before, keep=keep), longest


def _steps(
    graph: StoredGraph, origins: Vertices, links: Links, most: int
) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Each vertex's steps from the nearest origin, and to it. Beyond `most` they are `_FAR`."""
    out, back = np.full((2, graph.vertices), _FAR, np.int8)
    for steps, tails, heads in ((out, links.src, links.dst), (back, links.dst, links.src)):
        steps[origins] = 0
        for step in range(most):
            steps[heads[(steps[tails] == step) & (steps[heads] == _FAR)]] = step + 1
    return out, back


def _through(
    graph: StoredGraph, vertex: int, events: Links, within: int | None, longest: int
) -> "list[TimedCycle]":
    out, back = _steps(graph, np.array([vertex]), events, longest - 1)
    events = events[out[events.src] + back[events.dst] < longest]
    if not len(events):
        return []
    # Most accounts are on no cycle, and need no kernel loaded.
    from graphmill.engines.mining.temporal.cycles import cycles_through

    assert events.time is not None
    used, ends = np.unique(np.r_[events.src, events.dst], return_inverse=True)
    src, dst = ends.astype(np.int32).reshape(2, -1)
    span = int(events.time[-1] - events.time[0]) + 1
    cycles = cycles_through(
        int(np.searchsorted(used, vertex)),
        src,
        dst,
        events.time,
        min(within or span, span),
        weight=events.weight,
        longest=longest,
        limit=MOST_CYCLES,
    )
    return [cycle._replace(vertices=tuple(used[list(cycle.vertices)])) for cycle in cycles]


def _as_table(graph: StoredGraph, cycles: "list[TimedCycle]") -> pa.Table:
    steps = [
        (number, at + 1, cycle.vertices[at], cycle.vertices[(at + 1) % len(cycle.times)], time)
        for number, cycle in enumerate(cycles, 1)
        for at, time in enumerate(cycle.times)
    ]
    number, step, src, dst, times = np.array(steps, np.int64).reshape(-1, 5).T
    weights = np.array([weight for cycle in cycles for weight in cycle.weights or ()], np.float64)
    ids = graph.ids_at(np.r_[src, dst])["id"]
    columns = {
        "cycle": to_arrow(number),
        "step": to_arrow(step),
        "src": ids[: len(steps)],
        "dst": ids[len(steps) :],
        "time": to_arrow(times).view(pa.timestamp("us", "UTC")),
        "amount": to_arrow(weights) if len(weights) else pa.nulls(len(steps), pa.float64()),
    }
    return pa.table(columns)
