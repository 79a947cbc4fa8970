"""Listing the matches of a pattern of events, one bounded block at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.cpu.runners import Roots
from graphmill.engines.mining.listing import BLOCK_ITEMS, stream
from graphmill.engines.mining.temporal.events import EventGraph
from graphmill.engines.mining.temporal.pattern import MAX_ARCS, TimedPattern
from graphmill.engines.mining.temporal.plan import TimedPlan, plan_searches
from graphmill.engines.mining.temporal.search import TimedSearch
from graphmill.engines.stopping import raise_if_stopped


class Matches(NamedTuple):
    """A row for each match: its vertices in the pattern's order, and a value for each arc."""

    vertices: NDArray[np.uint32]
    times: NDArray[np.int64]
    weights: NDArray[np.float64] | None


def plan_timed_listing(pattern: TimedPattern, *, around: bool = False) -> tuple[TimedPlan, ...]:
    if len(pattern.arcs) > MAX_ARCS:
        raise Refusal(
            f"fans of up to {MAX_ARCS} events can be listed, and this one has {len(pattern.arcs)}; "
            "--per-vertex shows where the larger ones are"
        )
    return tuple(plan_searches(pattern, listing=True, around=around))


def list_timed_matches(
    plans: Sequence[TimedPlan],
    graph: EventGraph,
    roots: Roots,
    write: Callable[[Matches], object],
    *,
    limit: int | None = None,
    block_items: int = BLOCK_ITEMS // 2,
) -> int:
    """Pass `write` the matches from these roots, and return their number."""
    size, listed = plans[0].size, 0
    width = size + len(plans[0].steps)
    rows = max(block_items // width, 1)
    rows = rows if limit is None else min(rows, limit)

    def sink(block: NDArray[np.int64]) -> bool:
        nonlocal listed
        raise_if_stopped()
        block = block[: None if limit is None else limit - listed]
        if len(block):
            entries = block[:, size:]
            weights = graph.weights[entries] if len(graph.weights) else None
            write(Matches(graph.order[block[:, :size]], graph.times[entries], weights))
            listed += len(block)
        return listed == limit

    for plan in plans:
        if listed != limit:
            stream(TimedSearch(plan, graph), roots, rows, width, sink, np.int64)
    return listed
