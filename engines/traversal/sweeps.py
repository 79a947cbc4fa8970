"""Moving one range's values along a section's arcs, into another range's sums or minima.

A thread owns whole blocks of the receiving range, so there are no atomics, and the order of every
sum is the same on any number of threads.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.edge_blocks import PLACE_MASK, STOP, Arcs, read_only
from graphmill.engines.jit import inlined, kernel, prefetch
from graphmill.engines.ranges import MAX_BLOCK_BITS, VertexRanges
from graphmill.engines.threads import on_threads
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import useful_threads

# A vertex counts its neighbours by the bit length of how far their estimates lie below its own.
GAP_CLASSES = 16
_WIDEST_GAP = 1 << (GAP_CLASSES - 2)
_GAP_CLASS = np.array([gap.bit_length() for gap in range(_WIDEST_GAP + 1)], np.uint8)

# Few edges share a cache line of values, so each is fetched this many edges ahead.
_AHEAD = 128

# The segments, the edges, whether they are followed forwards, the bits of a block, this thread's
# number, and the number of threads.
_Part = tuple[NDArray[np.int64], NDArray[np.uint32], bool, int, int, int]


def add(arcs: Arcs, values: NDArray[Any], sums: NDArray[Any], unit: float | None = None) -> None:
    """Add each sender's value to its receiver's sum: with a `unit`, times the weight over that."""
    weights = None if unit is None else arcs.section.weights
    _run(_add, arcs, weights, unit or 1.0, read_only(values), sums)


class Minima(Protocol):
    """A range's values, each of which falls to a sender's value plus the arc's length.

    Only the sending blocks that have `changed` are followed.
    """

    def relax(self, arcs: Iterable[Arcs], values: NDArray[Any], changed: NDArray[np.bool_]) -> None:
        """Along arcs from a range that has these values."""

    def relax_own(self, arcs: Iterable[Arcs], changed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Along arcs within the range, from its values so far. Returns the blocks that fell."""

    def values(self) -> NDArray[Any]: ...


class CpuMinima:
    """Every arc has the `length`, or with None its weight."""

    def __init__(self, given: NDArray[Any], ranges: VertexRanges, length: int | None) -> None:
        self._lowest, self._ranges, self._length = given.copy(), ranges, length

    def relax(self, arcs: Iterable[Arcs], values: NDArray[Any], changed: NDArray[np.bool_]) -> None:
        state = self._length or 0, read_only(values), read_only(changed), self._lowest
        for some in arcs:
            _run(_relax, some, some.section.weights if self._length is None else None, *state)

    def relax_own(self, arcs: Iterable[Arcs], changed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        earlier = self._lowest.copy()
        self.relax(arcs, self._lowest, changed)
        return self._ranges.blocks_with(self._lowest < earlier)

    def values(self) -> NDArray[Any]:
        return self._lowest


def count_gaps(
    arcs: Arcs, values: NDArray[np.uint32], own: NDArray[np.uint32], counts: NDArray[np.uint32]
) -> None:
    """Count each sender in its receiver's row of GAP_CLASSES counts. `own` is the receivers'."""
    _run(_count_gaps, arcs, _GAP_CLASS, read_only(values), read_only(own), counts)


@kernel
def bound_h_indices(own: NDArray[np.uint32], counts: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Bounds on the h-index of each vertex's neighbours' estimates, from `count_gaps`.

    An estimate stays if that many neighbours have one as high, and falls otherwise. So repeating
    this ends where exact h-indices do: at the core numbers.
    """
    bounds = np.zeros(len(own), np.uint32)
    for vertex in range(len(own)):
        neighbours = 0
        for gap_class in range(GAP_CLASSES):
            neighbours += counts[vertex, gap_class]
            highest = np.int64(own[vertex]) - ((1 << gap_class) >> 1)
            bounds[vertex] = max(np.int64(bounds[vertex]), min(neighbours, highest))
            if neighbours >= highest:
                break
    return bounds


def _run(sweep: Callable[..., None], arcs: Arcs, *arguments: Any) -> None:
    segments, edges, _ = arcs.section
    threads = useful_threads(arcs.threads, len(edges))
    part = segments, edges, arcs.forward, arcs.block_bits
    on_threads(lambda thread: sweep((*part, thread, threads), *arguments), threads)


@inlined
def _segment(part: _Part, number: int) -> tuple[int, int, int, int]:
    """The first sender, the first receiver, and the edges: none, if it is another thread's."""
    segments, _, forward, bits, thread, threads = part
    sending, receiving = segments[number, 1 - int(forward)], segments[number, int(forward)]
    start = segments[number - 1, STOP] if number else 0
    stop = segments[number, STOP] if receiving % threads == thread else start
    return sending << bits, receiving << bits, start, stop


@inlined
def _places(edge: int, forward: bool) -> tuple[int, int]:
    """The sender's and the receiver's place in their blocks."""
    shift = MAX_BLOCK_BITS * forward
    return (edge >> shift) & PLACE_MASK, (edge >> (MAX_BLOCK_BITS - shift)) & PLACE_MASK


@inlined
def _places_ahead(edges: NDArray[np.uint32], i: int, forward: bool) -> tuple[int, int]:
    return _places(edges[U(min(i + _AHEAD, len(edges) - 1))], forward)


@kernel
def _add(
    part: _Part,
    weights: NDArray[np.float64] | None,
    unit: float,
    values: NDArray[Any],
    sums: NDArray[Any],
) -> None:
    segments, edges, forward = part[:3]
    for number in range(len(segments)):
        senders, receivers, start, stop = _segment(part, number)
        for i in range(start, stop):
            sender, receiver = _places_ahead(edges, i, forward)
            prefetch(values, senders + sender)
            prefetch(sums, receivers + receiver)
            sender, receiver = _places(edges[U(i)], forward)
            if weights is None:
                sums[U(receivers + receiver)] += values[U(senders + sender)]
            else:
                sums[U(receivers + receiver)] += values[U(senders + sender)] * (weights[i] / unit)


@kernel
def _relax(
    part: _Part,
    weights: NDArray[np.float64] | None,
    length: int,
    values: NDArray[Any],
    changed: NDArray[np.bool_],
    lowest: NDArray[Any],
) -> None:
    segments, edges, forward, bits = part[:4]
    for number in range(len(segments)):
        senders, receivers, start, stop = _segment(part, number)
        for i in range(start, stop if changed[senders >> bits] else start):
            sender, receiver = _places_ahead(edges, i, forward)
            prefetch(values, senders + sender)
            prefetch(lowest, receivers + receiver)
            sender, receiver = _places(edges[U(i)], forward)
            offer = values[U(senders + sender)] + (length if weights is None else weights[i])
            lowest[U(receivers + receiver)] = min(lowest[U(receivers + receiver)], offer)


@kernel
def _count_gaps(
    part: _Part,
    gap_class: NDArray[np.uint8],
    values: NDArray[np.uint32],
    own: NDArray[np.uint32],
    counts: NDArray[np.uint32],
) -> None:
    segments, edges, forward = part[:3]
    for number in range(len(segments)):
        senders, receivers, start, stop = _segment(part, number)
        for i in range(start, stop):
            sender, receiver = _places_ahead(edges, i, forward)
            prefetch(values, senders + sender)
            prefetch(own, receivers + receiver)
            prefetch(counts, (receivers + receiver) * GAP_CLASSES)
            sender, receiver = _places(edges[U(i)], forward)
            vertex: Any = U(receivers + receiver)
            gap: Any = np.int64(own[vertex]) - np.int64(values[U(senders + sender)])
            counts[vertex, gap_class[U(min(max(gap, 0), _WIDEST_GAP))]] += 1
