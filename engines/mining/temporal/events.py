"""Events as adjacency lists in time order, over vertices that are ranked by their events."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.jit import kernel

NO_LABEL = -1


class Rows(IntEnum):
    """A kind of list, of which every vertex has one. All are in time order unless named by end."""

    OUT = 0
    IN = 1
    ANY = 2
    # By the other end and then by time, so that the events of one pair are a range.
    OUT_BY_END = 3
    ANY_BY_END = 4


_TRANSPOSE_OF = {Rows.OUT_BY_END: Rows.IN, Rows.ANY_BY_END: Rows.ANY}


def row_kinds(wanted: Collection[Rows]) -> list[Rows]:
    """The kinds that are built for the sake of these."""
    return sorted({*wanted, *(_TRANSPOSE_OF[kind] for kind in wanted if kind in _TRANSPOSE_OF)})


def entries_per_event(wanted: Collection[Rows]) -> int:
    return sum(2 if kind in (Rows.ANY, Rows.ANY_BY_END) else 1 for kind in row_kinds(wanted))


class EventGraph:
    """Vertices ascend in their number of events, and those of `around` come last.

    The list of a kind and a vertex is row `first_row[kind] + vertex`. Its entries lie between two
    `offsets`, in `times`, `ends` and, if weights were given, `weights`.
    """

    def __init__(
        self,
        vertices: int,
        src: NDArray[np.integer[Any]],
        dst: NDArray[np.integer[Any]],
        time: NDArray[np.int64],
        kinds: Collection[Rows],
        *,
        weight: NDArray[np.float64] | None = None,
        labels: NDArray[np.int32] | None = None,
        around: Sequence[int] = (),
    ) -> None:
        """The events are in time order, and none is a loop."""
        if len(time) >= 2**31:
            raise Refusal(f"{len(time):,} events are too many; the limit is 2^31")
        sent, received = (np.bincount(ends, minlength=vertices) for ends in (src, dst))
        is_around = np.zeros(vertices, np.bool_)
        is_around[list(around)] = True
        self.vertices, self.events = vertices, len(time)
        self.order = np.lexsort((sent + received, is_around)).astype(np.uint32)
        self.most_events = int((sent + received).max(initial=0))
        self.labels = np.zeros(0, np.int32) if labels is None else labels[self.order]
        ranks = np.empty(vertices, np.int32)
        ranks[self.order] = np.arange(vertices, dtype=np.int32)
        src, dst = ranks[src], ranks[dst]

        # The lowest rank among `around`, and which other vertices share an event with those.
        self.first_around = vertices - int(is_around.sum())
        self.is_beside_around = np.zeros(vertices, np.bool_)
        if self.has_around:
            touching = np.maximum(src, dst) >= self.first_around
            self.is_beside_around[np.minimum(src[touching], dst[touching])] = True
            self.is_beside_around[self.first_around :] = False

        built = row_kinds(kinds)
        self.first_row = {kind: place * vertices for place, kind in enumerate(built)}
        sizes = {Rows.OUT: sent, Rows.IN: received, Rows.OUT_BY_END: sent}
        lengths = [sizes.get(kind, sent + received)[self.order] for kind in built]
        self.offsets = np.concatenate([np.zeros(1, np.int64), *lengths]).cumsum()
        self.times = np.empty(self.offsets[-1], np.int64)
        self.ends = np.empty(self.offsets[-1], np.int32)
        self.weights = np.empty(0 if weight is None else self.offsets[-1], np.float64)
        given = np.ascontiguousarray(time, np.int64), np.empty(0) if weight is None else weight
        lists = self.times, self.ends, self.weights
        for kind in built:
            cursors = self.offsets_of(kind).copy()
            if kind in _TRANSPOSE_OF:
                _transpose(self.offsets_of(_TRANSPOSE_OF[kind]), cursors, *lists)
            else:
                owners, ends = (dst, src) if kind == Rows.IN else (src, dst)
                _scatter(owners, ends, *given, kind == Rows.ANY, cursors, *lists)

    @property
    def has_around(self) -> bool:
        return self.first_around < self.vertices

    def offsets_of(self, kind: Rows) -> NDArray[np.int64]:
        return self.offsets[self.first_row[kind] :][: self.vertices + 1]


@kernel
def _scatter(
    owners: NDArray[np.int32],
    others: NDArray[np.int32],
    time: NDArray[np.int64],
    weight: NDArray[np.float64],
    both_ways: bool,
    cursors: NDArray[np.int64],
    times: NDArray[np.int64],
    ends: NDArray[np.int32],
    weights: NDArray[np.float64],
) -> None:
    for event in range(len(time)):
        owner, other = owners[event], others[event]
        for _ in range(1 + both_ways):
            place = cursors[owner]
            cursors[owner] += 1
            times[place], ends[place] = time[event], other
            if len(weights):
                weights[place] = weight[event]
            owner, other = other, owner


@kernel
def _transpose(
    offsets: NDArray[np.int64],
    cursors: NDArray[np.int64],
    times: NDArray[np.int64],
    ends: NDArray[np.int32],
    weights: NDArray[np.float64],
) -> None:
    for vertex in range(len(offsets) - 1):
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            place = cursors[ends[entry]]
            cursors[ends[entry]] += 1
            times[place], ends[place] = times[entry], vertex
            if len(weights):
                weights[place] = weights[entry]
