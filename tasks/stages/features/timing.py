"""Columns from the times of a vertex's events."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.blocks import even_cuts
from graphmill.engines.features.timing import Timelines
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.degrees import count_ends
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.features.catalogue import Base
from graphmill.tasks.stages.features.computed import Computed
from graphmill.tasks.stages.features.events import event_batches, time_window

# A piece holds 8 bytes for each end of an event, and reads every event to find its own.
PIECE_ENDS = 1 << 25
_WORDS = {
    "first_time": "time of the first {event} in the window",
    "last_time": "time of the last {event} in the window",
    "span": "share of the window between the first and the last {event}",
    "gap_mean": "mean gap between {event}s",
    "gap_max": "longest gap between {event}s",
    "burstiness": "burstiness of {event}s",
    "peak_share": "share of {event}s in the busiest tenth of the window",
    "forward_delay_mean": "mean time from receiving to next sending",
    "forward_delay_min": "shortest time from receiving to next sending",
    "forwarded_share": "share of incoming events that an outgoing one follows",
}
_EVENTS = {"in_": "incoming event", "out_": "outgoing event", "": "event"}
_DESCRIPTIONS = {
    way + name: words.format(event=event)
    for way, event in _EVENTS.items()
    for name, words in _WORDS.items()
}


class _Piece(NamedTuple):
    """A range of vertices, by the first and each one's number of events."""

    first: int
    counts: NDArray[np.int64]


def timing_columns(context: Context, pool: Pool) -> Computed:
    graph = context.graph
    if not graph.has_events:
        return
    counts, window = count_ends(graph, "events").astype(np.int64), time_window(graph)
    ends = np.cumsum(counts)
    count = max(pool.workers, -(-int(ends[-1]) // PIECE_ENDS))
    bounds = even_cuts(ends, count)
    pieces = [_Piece(start, counts[start:stop]) for start, stop in pairwise(bounds)]
    columns: dict[str, NDArray[np.float32]] = {}
    with context.progress("Timing the events", len(pieces)) as advance:
        for piece, found in pool.map(_time_piece, pieces, graph, window, pool.threads):
            for name, values in found.items():
                if name not in columns:
                    columns[name] = np.empty(graph.vertices, np.float32)
                columns[name][piece.first : piece.first + len(values)] = values
            advance(1)
    yield from _described(columns)


def timing_of_range(
    graph: StoredGraph,
    vertices: range,
    batches: Callable[[], Iterable[Any]],
    window: tuple[int, int],
    threads: int,
) -> Computed:
    """From batches of (src, dst, time), with every event that touches the vertices."""
    counts = np.zeros(len(vertices), np.int64)
    for *ends, _ in batches():
        for end in ends:
            np.add.at(
                counts, end[(end >= vertices.start) & (end < vertices.stop)] - vertices.start, 1
            )
    piece = _Piece(vertices.start, counts)
    yield from _described(_time_piece(piece, graph, window, threads, batches()))


def _described(columns: dict[str, NDArray[np.float32]]) -> Computed:
    for name, values in columns.items():
        yield Base(name, "timing", _DESCRIPTIONS[name]), values


def _time_piece(
    piece: _Piece,
    graph: StoredGraph,
    window: tuple[int, int],
    threads: int,
    batches: Iterable[Any] | None = None,
) -> dict[str, NDArray[np.float32]]:
    timelines = Timelines(piece.first, piece.counts, *window)
    for batch in batches or event_batches(graph, ("src", "dst", "time")):
        timelines.add(*batch)
    return timelines.columns(graph.directed, threads)
