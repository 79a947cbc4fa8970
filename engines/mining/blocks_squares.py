"""4-cycles whose highest vertex lies in one block.

Two wedges from that root, through lower *middles*, to one lower *far* vertex make a cycle. A hub's
wedges reach most of the graph, so the far vertices come a block at a time. A block's arcs are
stored as *columns*: sorted keys of a neighbour and a vertex of the block.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.blocks import even_cuts
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.mining.blocks import LOW_HALF, VertexCounts, signed
from graphmill.engines.mining.cpu.intrinsics import (
    add_wide,
    advance,
    bare_kernel,
    is_set,
    join_words,
    pointer,
)
from graphmill.engines.stopping import Flag, call_stoppable, on_stoppable_threads

Columns = NDArray[np.uint64]
_AHEAD = 8


class HeldRoots(NamedTuple):
    first: int
    # Each root's lower neighbours, as places in `middles`.
    offsets: NDArray[np.int64]
    lower: NDArray[np.uint32]
    middles: NDArray[np.uint32]
    # For each middle, where its column starts and stops in the far block.
    spans: NDArray[np.uint32]
    # Empty for a total.
    root_counts: NDArray[np.int64]
    middle_counts: NDArray[np.int64]


def count_squares(
    number: int,
    read: Callable[[int], Columns],
    bounds: Sequence[int],
    *,
    threads: int,
    emit: Callable[[VertexCounts], None] | None,
) -> int:
    """`read` gives a block by its number. `emit` receives the counts per vertex, in pieces."""
    roots = hold_roots(read(number), range(*bounds[number : number + 2]), emit is not None)
    if not len(roots.lower):
        return 0
    parts = list(pairwise(even_cuts(roots.offsets[1:], threads)))

    def with_block(far: int) -> int:
        columns, first, size = read(far), bounds[far], bounds[far + 1] - bounds[far]
        find_columns(roots.middles, columns, roots.spans)
        wedges = np.zeros((len(parts), size), np.uint32)
        twice = np.zeros((len(parts), size if emit else 0), np.uint64)
        found = on_stoppable_threads(
            lambda t: call_stoppable(_count, roots, *parts[t], columns, first, wedges[t], twice[t]),
            len(parts),
        )
        if emit:
            emit(VertexCounts.of(first, twice.sum(axis=0) >> np.uint64(1)))
        return sum(join_words(*words) for words in found)

    total = sum(map(with_block, range(number + 1)))
    if emit:
        emit(VertexCounts.of(roots.first, roots.root_counts))
        emit(VertexCounts.of(roots.middles, roots.middle_counts))
    return total


def hold_roots(columns: Columns, block: range, per_vertex: bool) -> HeldRoots:
    offsets = np.zeros(len(block) + 1, np.int64)
    lower, middles = _lower_neighbours(columns, block.start, offsets)
    counts = (np.zeros(len(kind) if per_vertex else 0, np.int64) for kind in (block, middles))
    spans = np.empty(2 * len(middles), np.uint32)
    return HeldRoots(block.start, offsets, lower, middles, spans, *counts)


@kernel
def _lower_neighbours(
    columns: Columns, first: int, offsets: NDArray[np.int64]
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Fill `offsets`, and return `lower` and `middles`."""
    distinct, previous = 0, -1
    for key in columns:
        middle, root = signed(key) >> 32, signed(key) & LOW_HALF
        if middle < root:
            offsets[root - first + 1] += 1
            distinct += middle != previous
            previous = middle
    for root in range(1, len(offsets)):
        offsets[root] += offsets[root - 1]
    lower, middles = np.empty(offsets[-1], np.uint32), np.empty(distinct, np.uint32)
    free, place, previous = offsets.copy(), -1, -1
    for key in columns:
        middle, root = signed(key) >> 32, signed(key) & LOW_HALF
        if middle < root:
            place += middle != previous
            middles[place] = previous = middle
            lower[free[root - first]] = place
            free[root - first] += 1
    return lower, middles


@bare_kernel
def find_columns(middles: NDArray[np.uint32], columns: Columns, spans: NDArray[np.uint32]) -> None:
    keys, at = pointer(columns), 0
    for place in range(len(middles)):
        while at < len(columns) and signed(keys[at]) >> 32 < middles[place]:
            at += 1
        spans[2 * place] = at
        while at < len(columns) and signed(keys[at]) >> 32 == middles[place]:
            at += 1
        spans[2 * place + 1] = at


@bare_kernel
def _count(
    roots: HeldRoots,
    start: int,
    stop: int,
    columns: Columns,
    first_far: int,
    wedge_counts: NDArray[np.uint32],
    far_counts: NDArray[np.uint64],
    stopped: Flag,
) -> tuple[int, int]:
    """The cycles of some roots. A far vertex is credited twice for each.

    As in `short_cycles.count_squares`, the counters count up from a base and are never cleared.
    """
    lower, spans, keys = pointer(roots.lower), pointer(roots.spans), pointer(columns)
    wedges = advance(pointer(wedge_counts), -first_far)
    twice, last = advance(pointer(far_counts), -first_far), len(roots.lower) - 1
    low = high = base = 0
    for place in range(start, stop):
        root, first, end = roots.first + place, roots.offsets[place], roots.offsets[place + 1]
        if end - first < 2 or is_set(stopped):
            continue
        cycles = 0
        for arc in range(first, end):
            prefetch(roots.spans, 2 * signed(lower[min(arc + 2 * _AHEAD, last)]))
            prefetch(columns, spans[2 * signed(lower[min(arc + _AHEAD, last)])])
            span = advance(spans, 2 * signed(lower[arc]))
            for at in range(signed(span[0]), signed(span[1])):
                far = signed(keys[at]) & LOW_HALF
                if far >= root:
                    break
                seen = max(signed(wedges[far]), base)
                wedges[far] = seen + 1
                cycles += seen - base
        if len(far_counts) and cycles:
            roots.root_counts[place] += cycles
            for arc in range(first, end):
                span, through = advance(spans, 2 * signed(lower[arc])), 0
                for at in range(signed(span[0]), signed(span[1])):
                    far = signed(keys[at]) & LOW_HALF
                    if far >= root:
                        break
                    others = wedges[far] - base - 1
                    twice[far] += np.uint64(others)
                    through += others
                if through:
                    fetch_add(roots.middle_counts, lower[arc], through)
        low, high = add_wide(low, high, cycles, 0)
        base += end - first
    return low, high
