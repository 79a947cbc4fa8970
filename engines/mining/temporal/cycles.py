"""The cycles in time order through one vertex, from plain arrays of events."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.temporal.events import EventGraph, Rows
from graphmill.engines.mining.temporal.listing import (
    Matches,
    list_timed_matches,
    plan_timed_listing,
)
from graphmill.engines.mining.temporal.pattern import parse_timed
from graphmill.engines.stopping import on_stoppable_threads


class TimedCycle(NamedTuple):
    """Step i runs from `vertices[i]` to the next vertex, or back to the first, at `times[i]`."""

    vertices: tuple[int, ...]
    times: tuple[int, ...]
    weights: tuple[float, ...] | None


def cycles_through(
    vertex: int,
    src: NDArray[np.integer[Any]],
    dst: NDArray[np.integer[Any]],
    time: NDArray[np.int64],
    within: int,
    *,
    weight: NDArray[np.float64] | None = None,
    longest: int = 5,
    limit: int = 100,
) -> list[TimedCycle]:
    """Up to `limit` cycles of 2 to `longest` steps that hold the vertex, the shortest first.

    The events are in time order, and `within` is in the unit of their times.
    """
    found: list[TimedCycle] = []
    if not ((src == vertex).any() and (dst == vertex).any()):
        return found
    vertices, kinds = int(max(src.max(), dst.max())) + 1, (Rows.OUT, Rows.IN)
    graph = EventGraph(vertices, src, dst, time, kinds, weight=weight, around=[vertex])
    roots = np.array([graph.first_around], np.uint32)

    def keep(matches: Matches) -> None:
        for row, (ends, times) in enumerate(zip(matches.vertices, matches.times, strict=True)):
            weights = None if matches.weights is None else tuple(matches.weights[row].tolist())
            found.append(TimedCycle(tuple(ends.tolist()), tuple(times.tolist()), weights))

    def search(_thread: int) -> None:
        for steps in range(2, longest + 1):
            if len(found) < limit:
                pattern = parse_timed(f"directed-{steps}-cycle", within)
                plans = plan_timed_listing(pattern, around=True)
                list_timed_matches(plans, graph, roots, keep, limit=limit - len(found))

    on_stoppable_threads(search)
    return sorted(found, key=lambda cycle: (len(cycle.times), cycle.times, cycle.vertices))
