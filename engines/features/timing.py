"""When each vertex's events happen, in shares of the window, so that any window compares.

A timeline holds a vertex's events as keys: twice the time, plus 1 if the vertex is the sender. In
sorted order, what it receives therefore precedes what it sends at the same time.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import fetch_add, inlined, kernel
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads

RHYTHM = ("first_time", "last_time", "span", "gap_mean", "gap_max", "burstiness", "peak_share")
FORWARDING = ("forward_delay_mean", "forward_delay_min", "forwarded_share")
# `peak_share` is the share of a vertex's events in its busiest stretch of this part of the window.
PEAK_PARTS = 10

RECEIVED, SENT, EITHER = range(3)
_TASK_VERTICES = 256


class Timelines:
    """The events of a range of vertices. Add them all, in any order, before asking for columns."""

    def __init__(self, first_vertex: int, counts: NDArray[np.int64], oldest: int, newest: int):
        self._first, self._oldest, self._length = first_vertex, oldest, max(newest - oldest, 1)
        self._offsets = np.r_[0, np.cumsum(counts)]
        self._cursors = self._offsets[:-1].copy()
        self._keys = np.empty(self._offsets[-1], np.int64)

    def add(self, src: NDArray[np.int32], dst: NDArray[np.int32], times: NDArray[np.int64]) -> None:
        _place(src, dst, times, self._first, self._oldest, self._cursors, self._keys)

    def columns(self, directed: bool, threads: int) -> dict[str, NDArray[np.float32]]:
        """`RHYTHM`; if directed, that for `in_` and `out_` apart, and `FORWARDING`."""
        names = list(RHYTHM)
        if directed:
            names = [f"{way}_{name}" for way in ("in", "out") for name in RHYTHM] + [*FORWARDING]
        values = np.full((len(self._cursors), len(names)), np.nan, np.float32)
        threads = useful_threads(threads, len(self._keys))
        run_tasks(_describe, threads, self._offsets, self._keys, self._length, directed, values)
        return dict(zip(names, values.T, strict=True))


@kernel
def _place(
    src: NDArray[np.int32],
    dst: NDArray[np.int32],
    times: NDArray[np.int64],
    first: int,
    oldest: int,
    cursors: NDArray[np.int64],
    keys: NDArray[np.int64],
) -> None:
    for i in range(len(times)):
        for row, way in ((src[i] - first, SENT), (dst[i] - first, RECEIVED)):
            if 0 <= row < len(cursors):
                keys[cursors[row]] = 2 * (times[i] - oldest) + way
                cursors[row] += 1


@kernel
def _describe(
    next_task: TaskCounter,
    offsets: NDArray[np.int64],
    keys: NDArray[np.int64],
    length: int,
    directed: bool,
    values: NDArray[np.float32],
) -> None:
    while True:
        start = fetch_add(next_task, 0, _TASK_VERTICES)
        if start >= len(values):
            return
        for vertex in range(start, min(start + _TASK_VERTICES, len(values))):
            timeline, row = keys[offsets[vertex] : offsets[vertex + 1]], values[vertex]
            _sort(timeline)
            if directed:
                _rhythm(timeline, RECEIVED, length, row)
                _rhythm(timeline, SENT, length, row[len(RHYTHM) :])
                _forwarding(timeline, length, row[2 * len(RHYTHM) :])
            else:
                _rhythm(timeline, EITHER, length, row)


@inlined
def _sort(keys: NDArray[np.int64]) -> None:
    """Feeds are mostly in time order already."""
    for i in range(1, len(keys)):
        if keys[i] < keys[i - 1]:
            keys.sort()
            return


@kernel
def _rhythm(timeline: NDArray[np.int64], way: int, length: int, row: NDArray[np.float32]) -> None:
    count = first = previous = longest = 0
    tail = in_stretch = peak = 0
    squares = 0.0
    for key in timeline:
        if way != EITHER and key & 1 != way:
            continue
        time = key >> 1
        if count:
            longest = max(longest, time - previous)
            squares += float(time - previous) ** 2
        else:
            first = time
        count, previous, in_stretch = count + 1, time, in_stretch + 1
        while time - (timeline[tail] >> 1) > length // PEAK_PARTS:
            in_stretch -= way == EITHER or timeline[tail] & 1 == way
            tail += 1
        peak = max(peak, in_stretch)
    if not count:
        return
    row[0], row[1], row[2] = first / length, previous / length, (previous - first) / length
    row[6] = peak / count
    if count > 1:
        mean = (previous - first) / (count - 1)
        row[3], row[4] = mean / length, longest / length
        if count > 2 and longest:
            # Goh and Barabási's measure: -1 for even gaps, 0 for random ones, towards 1 for bursts.
            spread = np.sqrt(max(squares / (count - 1) - mean * mean, 0.0))
            row[5] = (spread - mean) / (spread + mean)


@kernel
def _forwarding(timeline: NDArray[np.int64], length: int, row: NDArray[np.float32]) -> None:
    """From each event that the vertex receives to the next that it sends."""
    next_sent, shortest = -1, length
    received = forwarded = 0
    total = 0.0
    for key in timeline[::-1]:
        if key & 1 == SENT:
            next_sent = key >> 1
            continue
        received += 1
        if next_sent >= 0:
            delay = next_sent - (key >> 1)
            forwarded, total, shortest = forwarded + 1, total + delay, min(shortest, delay)
    if forwarded:
        row[0], row[1] = total / forwarded / length, shortest / length
    if received:
        row[2] = forwarded / received
