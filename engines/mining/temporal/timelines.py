"""What the motif census reads: the events of each vertex, and of each pair, in time order.

A stamp is twice an event's time, plus 1 if it runs towards the list's owner. A pair's list is
owned by its lower-ranked vertex.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.mining.cpu.intrinsics import step
from graphmill.engines.mining.temporal.events import EventGraph, Rows

EMPTY = -1


class Timelines(NamedTuple):
    offsets: NDArray[np.int64]
    stamps: NDArray[np.int64]
    ends: NDArray[np.int32]
    # For an entry whose other end ranks higher, where the same event is among the pairs' lists.
    places: NDArray[np.int32]
    pair_offsets: NDArray[np.int64]  # by owner
    pair_stamps: NDArray[np.int64]
    pair_ends: NDArray[np.int32]
    pair_stops: NDArray[np.int32]  # where each entry's list ends
    # A hash table, with linear probing, of where each pair's list starts.
    slots: NDArray[np.int32]


_built: WeakKeyDictionary[EventGraph, Timelines] = WeakKeyDictionary()


def timelines_of(graph: EventGraph) -> Timelines:
    """They are built once for a graph, which must have the kinds OUT and IN."""
    if graph not in _built:
        _built[graph] = _build(graph)
    return _built[graph]


def _build(graph: EventGraph) -> Timelines:
    sent, received = graph.offsets_of(Rows.OUT), graph.offsets_of(Rows.IN)
    offsets = sent - sent[0] + received - received[0]
    stamps, ends = np.empty(2 * graph.events, np.int64), np.empty(2 * graph.events, np.int32)
    owned = np.zeros(graph.vertices + 1, np.int64)
    _merge(sent, received, graph.times, graph.ends, stamps, ends, owned[1:])
    pair_offsets, places = owned.cumsum(), np.empty_like(ends)
    pair_stamps = np.empty(graph.events, np.int64)
    pair_ends, pair_stops = np.empty((2, graph.events), np.int32)
    pairs = pair_offsets, pair_stamps, pair_ends, pair_stops
    count = _group_pairs(offsets, stamps, ends, places, *pairs)
    slots = np.full(4 << int(count).bit_length(), EMPTY, np.int32)
    _index_pairs(pair_offsets, pair_ends, pair_stops, slots)
    return Timelines(offsets, stamps, ends, places, *pairs, slots)


@step
def first_slot(lower: int, higher: int, slots: int) -> int:
    mixed = ((uint64(lower) << uint64(32)) | uint64(higher)) * uint64(0x9E3779B97F4A7C15)
    return int64(mixed >> uint64(31)) & (slots - 1)  # type: ignore[return-value]


@kernel
def _merge(
    sent: NDArray[np.int64],
    received: NDArray[np.int64],
    times: NDArray[np.int64],
    others: NDArray[np.int32],
    stamps: NDArray[np.int64],
    ends: NDArray[np.int32],
    owned: NDArray[np.int64],
) -> None:
    place = 0
    for vertex in range(len(owned)):
        out, into = sent[vertex], received[vertex]
        out_stop, in_stop = sent[vertex + 1], received[vertex + 1]
        while out < out_stop or into < in_stop:
            arrives = out == out_stop or (into < in_stop and times[into] < times[out])
            entry = into if arrives else out
            stamps[place], ends[place] = 2 * times[entry] + arrives, others[entry]
            owned[vertex] += others[entry] > vertex
            place, into, out = place + 1, into + arrives, out + (not arrives)


@kernel
def _group_pairs(
    offsets: NDArray[np.int64],
    stamps: NDArray[np.int64],
    ends: NDArray[np.int32],
    places: NDArray[np.int32],
    pair_offsets: NDArray[np.int64],
    pair_stamps: NDArray[np.int64],
    pair_ends: NDArray[np.int32],
    pair_stops: NDArray[np.int32],
) -> int:
    """A counting sort of each vertex's entries by their higher end. Gives the number of pairs."""
    vertices, pairs = len(offsets) - 1, 0
    # The entries of each end that are still to be placed, and where its list stops.
    waiting, stops = np.zeros(vertices, np.int32), np.zeros(vertices, np.int32)
    for vertex in range(vertices):
        entries, taken = range(offsets[vertex], offsets[vertex + 1]), pair_offsets[vertex]
        for entry in entries:
            waiting[ends[entry]] += ends[entry] > vertex
        for entry in entries:
            end = ends[entry]
            if end < vertex:
                continue
            if stops[end] <= pair_offsets[vertex]:
                taken += waiting[end]
                stops[end], pairs = taken, pairs + 1
            place = places[entry] = stops[end] - waiting[end]
            waiting[end] -= 1
            pair_stamps[place], pair_ends[place], pair_stops[place] = stamps[entry], end, stops[end]
    return pairs


@kernel
def _index_pairs(
    pair_offsets: NDArray[np.int64],
    pair_ends: NDArray[np.int32],
    pair_stops: NDArray[np.int32],
    slots: NDArray[np.int32],
) -> None:
    for vertex in range(len(pair_offsets) - 1):
        start = pair_offsets[vertex]
        while start < pair_offsets[vertex + 1]:
            slot = first_slot(vertex, pair_ends[start], len(slots))
            while slots[slot] != EMPTY:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot], start = start, pair_stops[start]
