"""The 36 motifs of three events on up to three vertices, of Paranjape, Benson and Leskovec.

Stars and pairs are counted by a window that slides over each vertex's events, and triangles by one
that slides over the events of their three sides. A window knows how many single events and ordered
pairs of each kind it holds, so no match is visited. Events with equal times enter and leave it
together, and never pair with each other.

A burst is a run of one pair's events with no gap longer than the window. A match lies within one
burst of each side, so a triangle is looked at only where two of its bursts come close in time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.intrinsics import (
    Pointer,
    advance,
    bare_kernel,
    is_set,
    pointer,
    step,
)
from graphmill.engines.mining.cpu.runners import Roots
from graphmill.engines.mining.temporal.events import EventGraph, Rows
from graphmill.engines.mining.temporal.lists import between
from graphmill.engines.mining.temporal.timelines import EMPTY, Timelines, first_slot, timelines_of
from graphmill.engines.mining.terms import EventTerm
from graphmill.engines.stopping import Flag, call_stoppable

# A tally has a cell for each kind of triple, and after them each cell's multiples of `_CARRY`.
_STAR_CELLS, _TRIANGLE_CELLS = 32, 48
_CARRY = 1 << 62
# The far ends of a star's three events, in the order of its cells.
_STARS = ((1, 1, 1), (1, 1, 2), (1, 2, 1), (2, 1, 1))
_SIDES = ((0, 1), (0, 2), (1, 2))
# What a window knows of one far end, by direction: its events, their ordered pairs, and for each
# of its events how many of all came before that one's time, and how many up to and including it.
_HELD, _PAIRS, _BEFORE, _THROUGH, _STATE = 0, 2, 6, 10, 14
_END, _START, _STOP, _FIRST, _LAST, _BURST = range(6)


@dataclass(frozen=True)
class TemporalMotif(EventTerm):
    name: str
    window: int

    @property
    def rows(self) -> set[Rows]:
        return {Rows.OUT, Rows.IN}


@cache
def motif_names() -> list[str]:
    """Each as a pattern, with vertices numbered as they first appear."""
    return sorted({name for name in _cell_names() if name})


def _name(arcs: Iterable[tuple[int, int]]) -> str:
    arcs = list(arcs)
    seen = list(dict.fromkeys(chain.from_iterable(arcs)))
    return ",".join(f"{seen.index(tail)}->{seen.index(head)}" for tail, head in arcs)


def _arcs(edges: Iterable[tuple[int, int]], backwards: Iterable[int]) -> Iterator[tuple[int, int]]:
    return ((b, a) if flip else (a, b) for (a, b), flip in zip(edges, backwards, strict=True))


@cache
def _cell_names() -> list[str | None]:
    names: list[str | None] = []
    for third, ends, first, second in product((0, 1), _STARS, (0, 1), (0, 1)):
        # Both vertices see three events of a pair. The one that sends the first counts them.
        is_repeat = len(set(ends)) == 1 and first
        arcs = _arcs(((0, end) for end in ends), (first, second, third))
        names.append(None if is_repeat else _name(arcs))
    for side, third, turn, first, second in product(range(3), (0, 1), (1, 2), (0, 1), (0, 1)):
        edges = _SIDES[(side + turn) % 3], _SIDES[(side - turn) % 3], _SIDES[side]
        names.append(_name(_arcs(edges, (first, second, third))))
    return names


class MotifCounter:
    """Its buffers serve one thread."""

    def __init__(self, graph: EventGraph, window: int) -> None:
        self._timelines, self._window = timelines_of(graph), window
        longest = graph.most_events + 1
        self._slots = np.full(graph.vertices, EMPTY, np.int32)
        self._events = np.empty(2 * longest, np.int64)
        self._states = np.empty(_STATE * min(longest, graph.vertices), np.int64)
        self._bursts = np.empty(_BURST * int(np.diff(self._timelines.pair_offsets).max()), np.int64)

    def count(self, roots: Roots, ceiling: int) -> dict[str, int]:
        """The motifs that these roots count, whose other vertices rank below `ceiling`."""
        stars, triangles = (np.zeros((2, n), np.int64) for n in (_STAR_CELLS, _TRIANGLE_CELLS))
        given = roots, self._timelines, ceiling, self._window, self._events, np.zeros(32, np.int64)
        call_stoppable(_count_stars, *given, self._slots, self._states, stars)
        call_stoppable(_count_triangles, *given, self._bursts, triangles)
        totals = dict.fromkeys(motif_names(), 0)
        for name, low, high in zip(
            _cell_names(), *np.hstack([stars, triangles]).tolist(), strict=True
        ):
            if name:
                totals[name] += high * _CARRY + low
        return totals


@step
def _add(tally: Pointer, cells: int, cell: int, amount: int) -> None:
    tally[cell] += amount
    if tally[cell] >= _CARRY:
        tally[cell] -= _CARRY
        tally[cells + cell] += 1


@bare_kernel
def _count_stars(
    roots: Roots,
    timelines: Timelines,
    ceiling: int,
    window: int,
    events_: NDArray[np.int64],
    scratch: NDArray[np.int64],
    slots_: NDArray[np.int32],
    states_: NDArray[np.int64],
    tally: NDArray[np.int64],
    stop: Flag,
) -> None:
    stamps, ends = pointer(timelines.stamps), pointer(timelines.ends)
    slots, states, times = pointer(slots_), pointer(states_), pointer(events_)
    codes = advance(times, len(events_) // 2)
    for root in roots:
        start, end = timelines.offsets[root], timelines.offsets[root + 1]
        if end - start < 3 or is_set(stop):
            continue
        count = used = 0
        for entry in range(start, end):
            far = ends[entry]
            if far >= ceiling:
                continue
            if slots[far] == EMPTY:
                slots[far] = used
                for field in range(_STATE):
                    states[used * _STATE + field] = 0
                used += 1
            # `_STATE` is even, so the lowest bit is free for the direction.
            times[count], codes[count] = (
                stamps[entry] >> 1,
                slots[far] * _STATE + (stamps[entry] & 1),
            )
            count += 1
        for entry in range(start, end):
            slots[ends[entry]] = EMPTY
        _slide_star(times, codes, count, window, states, pointer(scratch), pointer(tally))


@step
def _slide_star(
    times: Pointer,
    codes: Pointer,
    count: int,
    window: int,
    states: Pointer,
    same: Pointer,
    tally: Pointer,
) -> None:
    """`same` counts the window's ordered pairs that have one far end, whichever that is."""
    for cell in range(4):
        same[cell] = 0
    # How many events have entered the window and have left it, and of those how many came in.
    entered = left = entered_in = left_in = 0
    times[count] = _CARRY
    while entered < count:
        now = times[entered]
        while times[left] < now - window:
            first, gone = left, (left - left_in, left_in)
            while times[left] == times[first]:
                state, way = advance(states, codes[left] & -2), codes[left] & 1
                state[_HELD + way] -= 1
                for other in range(2):
                    state[_BEFORE + 2 * way + other] -= gone[other]
                left, left_in = left + 1, left_in + way
            gone = (left - left_in, left_in)
            for event in range(first, left):
                state, way = advance(states, codes[event] & -2), codes[event] & 1
                for other in range(2):
                    state[_THROUGH + 2 * way + other] -= gone[other]
                    state[_PAIRS + 2 * way + other] -= state[_HELD + other]
                    same[2 * way + other] -= state[_HELD + other]

        first, came, gone = entered, (entered - entered_in, entered_in), (left - left_in, left_in)
        while times[entered] == now:
            state, way = advance(states, codes[entered] & -2), codes[entered] & 1
            entered, entered_in = entered + 1, entered_in + way
            if first - left < 2:
                continue
            for cell in range(4):
                one, two = cell >> 1, cell & 1
                pairs = state[_PAIRS + cell]
                as_first = state[_HELD + one] * came[two] - state[_THROUGH + cell]
                as_second = state[_BEFORE + 2 * two + one] - state[_HELD + two] * gone[one]
                _add(tally, _STAR_CELLS, 16 * way + cell, pairs)
                _add(tally, _STAR_CELLS, 16 * way + 4 + cell, same[cell] - pairs)
                _add(tally, _STAR_CELLS, 16 * way + 8 + cell, as_first - pairs)
                _add(tally, _STAR_CELLS, 16 * way + 12 + cell, as_second - pairs)
        through = (entered - entered_in, entered_in)
        for event in range(first, entered):
            state, way = advance(states, codes[event] & -2), codes[event] & 1
            for other in range(2):
                state[_BEFORE + 2 * way + other] += came[other]
                state[_THROUGH + 2 * way + other] += through[other]
                state[_PAIRS + 2 * other + way] += state[_HELD + other]
                same[2 * other + way] += state[_HELD + other]
        for event in range(first, entered):
            states[_HELD + codes[event]] += 1


@bare_kernel
def _count_triangles(
    roots: Roots,
    timelines: Timelines,
    ceiling: int,
    window: int,
    events: NDArray[np.int64],
    scratch: NDArray[np.int64],
    bursts_: NDArray[np.int64],
    tally: NDArray[np.int64],
    stop: Flag,
) -> None:
    """A triangle's root is its lowest-ranked vertex, which has few neighbours above it."""
    stamps, bursts, merged = pointer(timelines.pair_stamps), pointer(bursts_), pointer(events)
    for root in roots:
        count = _find_bursts(timelines, root, ceiling, window, bursts)
        for number in range(count):
            one = advance(bursts, number * _BURST)
            for later in range(number + 1, count):
                two = advance(bursts, later * _BURST)
                if two[_FIRST] > one[_LAST] + window or is_set(stop):
                    break
                start = _find_pair(timelines, min(one[_END], two[_END]), max(one[_END], two[_END]))
                if start == EMPTY:
                    continue
                low, high = two[_FIRST] - window, min(one[_LAST], two[_LAST]) + window
                third = _during(stamps, start, timelines.pair_stops[start], low, high)
                if third[0] == third[1]:
                    continue
                low = max(low, (stamps[third[0]] >> 1) - window)
                high = min(high, (stamps[third[1] - 1] >> 1) + window)
                first = _during(stamps, one[_START], one[_STOP], low, high)
                second = _during(stamps, two[_START], two[_STOP], low, high)
                if first[0] < first[1] and second[0] < second[1]:
                    size = _merge_sides(stamps, first, second, third, one[_END] > two[_END], merged)
                    _slide_triangle(merged, size, window, pointer(scratch), pointer(tally))


@step
def _during(stamps: Pointer, start: int, stop: int, low: int, high: int) -> tuple[int, int]:
    return between(stamps, start, stop, 2 * low, 2 * high + 1)


@step
def _find_bursts(
    timelines: Timelines, root: int, ceiling: int, window: int, bursts: Pointer
) -> int:
    """Write the root's bursts with higher vertices, in the order in which they start."""
    stamps, stops, count = pointer(timelines.pair_stamps), pointer(timelines.pair_stops), 0
    ends, places = pointer(timelines.ends), pointer(timelines.places)
    for entry in range(timelines.offsets[root], timelines.offsets[root + 1]):
        if not root < ends[entry] < ceiling:
            continue
        start = last = places[entry]
        follows = start > 0 and stops[start - 1] > start
        if follows and (stamps[start] >> 1) - (stamps[start - 1] >> 1) <= window:
            continue
        while last + 1 < stops[start] and (stamps[last + 1] >> 1) - (stamps[last] >> 1) <= window:
            last += 1
        burst = advance(bursts, count * _BURST)
        burst[_END], burst[_START], burst[_STOP] = ends[entry], start, last + 1
        burst[_FIRST], burst[_LAST] = stamps[start] >> 1, stamps[last] >> 1
        count += 1
    return count


@step
def _find_pair(timelines: Timelines, lower: int, higher: int) -> int:
    """Where the pair's list starts, or EMPTY."""
    slots, size = pointer(timelines.slots), len(timelines.slots)
    offsets, ends = pointer(timelines.pair_offsets), pointer(timelines.pair_ends)
    slot = first_slot(lower, higher, size)
    while True:
        start: int = slots[slot]
        if start == EMPTY or (
            ends[start] == higher and offsets[lower] <= start < offsets[lower + 1]
        ):
            return start
        slot = (slot + 1) & (size - 1)


@step
def _merge_sides(
    stamps: Pointer,
    first: tuple[int, int],
    second: tuple[int, int],
    third: tuple[int, int],
    flip_third: bool,
    merged: Pointer,
) -> int:
    """Write the events in time order, each as 8 × time + 2 × side + direction, and an end mark."""
    a, b, c = first[0], second[0], third[0]
    size = first[1] - a + second[1] - b + third[1] - c
    for place in range(size):
        on_a = _code(stamps[a], 0) if a < first[1] else _CARRY
        on_b = _code(stamps[b], 1) if b < second[1] else _CARRY
        on_c = _code(stamps[c] ^ flip_third, 2) if c < third[1] else _CARRY
        least = merged[place] = min(on_a, min(on_b, on_c))
        a, b, c = a + (least == on_a), b + (least == on_b), c + (least == on_c)
    merged[size] = _CARRY
    return size


@step
def _code(stamp: int, side: int) -> int:
    return ((stamp >> 1) << 3) + 2 * side + (stamp & 1)


@step
def _slide_triangle(events: Pointer, size: int, window: int, held: Pointer, tally: Pointer) -> None:
    """`pairs` has a cell for the side that is missing, the order of the others, and directions."""
    for cell in range(32):
        held[cell] = 0
    pairs, entered, left = advance(held, 8), 0, 0
    while entered < size:
        now = events[entered] >> 3
        while events[left] >> 3 < now - window:
            first = left
            while events[left] >> 3 == events[first] >> 3:
                held[events[left] & 7] -= 1
                left += 1
            for event in range(first, left):
                way, after, before = _sides(events[event])
                for other in range(2):
                    pairs[8 * before + 2 * way + other] -= held[2 * after + other]
                    pairs[8 * after + 4 + 2 * way + other] -= held[2 * before + other]
        first = entered
        while events[entered] >> 3 == now:
            kind = events[entered] & 7
            for cell in range(8):
                _add(tally, _TRIANGLE_CELLS, 8 * kind + cell, pairs[8 * (kind >> 1) + cell])
            entered += 1
        for event in range(first, entered):
            way, after, before = _sides(events[event])
            for other in range(2):
                pairs[8 * after + 2 * other + way] += held[2 * before + other]
                pairs[8 * before + 4 + 2 * other + way] += held[2 * after + other]
        for event in range(first, entered):
            held[events[event] & 7] += 1


@step
def _sides(event: int) -> tuple[int, int, int]:
    """An event's direction, and the sides after and before its own, going round."""
    side = (event >> 1) & 3
    return event & 1, 0 if side == 2 else side + 1, 2 if side == 0 else side - 1
