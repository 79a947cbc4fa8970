"""Triangles and cliques whose lowest vertex lies in one block.

The roots' arcs are sorted by their target, the *middle*. As a middle's row streams past it is
marked, and each root's row is scanned beyond the middle: a marked vertex there closes a triangle.
For cliques the triangles are the edges of a root's bit matrix, which is then searched by pivoting.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.blocks import even_cuts
from graphmill.engines.jit import kernel, prefetch
from graphmill.engines.mining.blocks import LOW_HALF, Rows, VertexCounts, signed
from graphmill.engines.mining.cpu.cliques import PivotTables, search_matrix
from graphmill.engines.mining.cpu.intrinsics import (
    Pointer,
    advance,
    bare_kernel,
    is_set,
    pointer,
    step,
)
from graphmill.engines.mining.cpu.sets import mirror_matrix
from graphmill.engines.stopping import Flag, call_stoppable, on_stoppable_threads

_AHEAD = 8
# What a root's arc takes while it is held: its key, its row, its count, and its place.
_ARC_BYTES = 28
_MARKS_SHARE, _ROOTS_SHARE = 0.1, 0.6


class _Roots(NamedTuple):
    """One thread's roots, and its arcs in the order of their middles."""

    offsets: NDArray[np.int64]
    targets: NDArray[np.uint32]
    keys: NDArray[np.uint64]  # a middle, and the arc that leads to it
    # For each key, where its root's row ends; with matrices, which root that is.
    rows: NDArray[np.uint32]
    matrix_starts: NDArray[np.int64]  # empty for triangles
    matrices: NDArray[np.int64]
    counts: NDArray[np.uint64]  # for each arc's target and then each root; empty for a total


def count_cliques(
    block: Rows,
    size: int,
    read: Callable[[int], Rows],
    bounds: Sequence[int],
    *,
    room: int,
    threads: int,
    emit: Callable[[VertexCounts], None] | None,
) -> int:
    """`read` gives a block by its number. `emit` receives the counts per vertex, in pieces."""
    widths = np.diff(block.offsets)
    words = np.where(widths >= size - 1, widths * ((widths + 63) >> 6), 0) * (size > 3)
    weights = _ARC_BYTES * widths + 8 * words
    window = min(max(int(room * _MARKS_SHARE) // threads, 64), bounds[-1] - block.first)
    marks, total = np.zeros((threads, window), np.uint8), 0
    passes = -(-weights.sum() // int(room * _ROOTS_SHARE))
    for start, stop in pairwise(even_cuts(np.cumsum(weights), passes)):
        cuts = [start + cut for cut in even_cuts(np.cumsum(widths[start:stop] ** 2), threads)]
        parts = [block.part(*ends) for ends in pairwise(cuts)]
        groups = [
            _hold(part, words[first:last] if size > 3 else None, emit is not None)
            for part, (first, last) in zip(parts, pairwise(cuts), strict=True)
        ]
        triangles = _stream(groups, read, bounds, marks)
        total += triangles if size == 3 else _search(groups, size)
        while emit and groups:
            for counts in _vertex_counts(groups.pop(), parts.pop().first, size):
                emit(counts)
        del groups
    return total


def _hold(part: Rows, words: NDArray[np.int64] | None, per_vertex: bool) -> _Roots:
    _, offsets, targets = part
    keys, rows = np.empty(len(targets), np.uint64), np.empty(len(targets), np.uint32)
    _list_arcs(targets, keys)
    keys.sort()
    by_root = offsets[1:] if words is None else np.arange(len(words))
    _gather(np.repeat(by_root.astype(np.uint32), np.diff(offsets)), keys, rows)
    starts = np.empty(0, np.int64) if words is None else np.r_[0, np.cumsum(words)]
    matrices = np.zeros(starts.max(initial=0), np.int64)
    counts = np.zeros(len(targets) + len(offsets) - 1 if per_vertex else 0, np.uint64)
    return _Roots(offsets, targets, keys, rows, starts, matrices, counts)


def _stream(
    groups: Sequence[_Roots],
    read: Callable[[int], Rows],
    bounds: Sequence[int],
    marks: NDArray[np.uint8],
) -> int:
    """Pass the blocks that the roots reach. Marks cover one window of third vertices at a time."""
    firsts = np.array(bounds, np.uint64) << np.uint64(32)
    spans = np.array([np.searchsorted(roots.keys, firsts) for roots in groups])

    def close(number: int) -> int:
        rows = read(number)
        return sum(
            on_stoppable_threads(
                lambda thread: sum(
                    call_stoppable(
                        _close,
                        groups[thread],
                        *spans[thread, number:][:2],
                        rows,
                        low,
                        marks[thread],
                    )
                    for low in range(rows.first, bounds[-1], marks.shape[1])
                ),
                len(groups),
            )
        )

    return sum(map(close, np.flatnonzero(np.diff(spans).any(axis=0)).tolist()))


def _search(groups: Sequence[_Roots], size: int) -> int:
    def search(thread: int) -> int:
        roots = groups[thread]
        tables = PivotTables.empty(size, int(np.diff(roots.offsets).max()))
        places = np.arange(len(roots.targets) if len(roots.counts) else 0, dtype=np.uint32)
        call_stoppable(_search_matrices, roots, size, places, tables)
        return tables.cliques()

    return sum(on_stoppable_threads(search, len(groups)))


def _vertex_counts(roots: _Roots, first: int, size: int) -> Iterator[VertexCounts]:
    on_arcs, on_roots = np.split(roots.counts, [len(roots.targets)])
    if size == 3:
        # Each of a root's triangles was counted on two of its arcs.
        filled = np.diff(roots.offsets) > 0
        on_roots[filled] = np.add.reduceat(on_arcs, roots.offsets[:-1][filled]) >> np.uint64(1)
    yield VertexCounts.of(first, on_roots)
    found = _sum_by_middle(roots.keys, on_arcs, roots.rows)
    yield VertexCounts(roots.rows[:found], roots.keys[:found])


@kernel
def _list_arcs(targets: NDArray[np.uint32], keys: NDArray[np.uint64]) -> None:
    for arc in range(len(targets)):
        keys[arc] = signed(targets[arc]) << 32 | arc


@kernel
def _gather(by_arc: NDArray[np.uint32], keys: NDArray[np.uint64], out: NDArray[np.uint32]) -> None:
    for i in range(len(keys)):
        out[i] = by_arc[keys[i] & np.uint64(LOW_HALF)]


@kernel
def _sum_by_middle(
    keys: NDArray[np.uint64], on_arcs: NDArray[np.uint64], middles: NDArray[np.uint32]
) -> int:
    """List the middles that have a count, and write those counts over the keys."""
    found = 0
    for i in range(len(keys)):
        middle, count = keys[i] >> np.uint64(32), on_arcs[keys[i] & np.uint64(LOW_HALF)]
        if count and found and middles[found - 1] == middle:
            keys[found - 1] += count
        elif count:
            middles[found], keys[found] = middle, count
            found += 1
    return found


@step
def _within(row: Pointer, start: int, stop: int, low: int, high: int) -> tuple[int, int]:
    """The part of a sorted row that lies in a window."""
    while start < stop and row[start] < low:
        start += 1
    while start < stop and row[stop - 1] >= high:
        stop -= 1
    return start, stop


@bare_kernel
def _close(
    roots: _Roots,
    start: int,
    stop: int,
    rows: Rows,
    low: int,
    marks: NDArray[np.uint8],
    stopped: Flag,
) -> int:
    """Find the triangles of some keys whose third vertex is in the window from `low` on."""
    keys, own, above = pointer(roots.keys), pointer(roots.targets), pointer(rows.targets)
    marked, high = advance(pointer(marks), -low), low + len(marks)
    counts, offsets, row_of = pointer(roots.counts), pointer(roots.offsets), pointer(roots.rows)
    total, i = 0, start
    while i < stop and not is_set(stopped):
        middle = signed(keys[i]) >> 32
        ends = advance(pointer(rows.offsets), middle - rows.first)
        first, last = _within(above, ends[0], ends[1], low, high)
        for place in range(first, last):
            marked[above[place]] = 1
        while i < stop and signed(keys[i]) >> 32 == middle:
            coming = signed(keys[min(i + _AHEAD, stop - 1)]) & LOW_HALF
            prefetch(roots.targets, coming + 1)
            prefetch(roots.targets, coming + 17)
            arc, row, found = signed(keys[i]) & LOW_HALF, signed(row_of[i]), 0
            if len(roots.matrix_starts):
                if roots.matrix_starts[row] < roots.matrix_starts[row + 1]:
                    base, words = offsets[row], (offsets[row + 1] - offsets[row] + 63) >> 6
                    bits = advance(pointer(roots.matrices), roots.matrix_starts[row])
                    bits = advance(bits, (arc - base) * words)
                    place, end = _within(own, arc + 1, offsets[row + 1], low, high)
                    while place < end:
                        word, packed = (place - base) >> 6, 0
                        for member in range(place, min(end, base + 64 * word + 64)):
                            packed |= signed(marked[own[member]]) << ((member - base) & 63)
                        bits[word] |= packed
                        place = base + 64 * word + 64
            elif len(roots.counts):
                prefetch(roots.counts, coming)
                for place in range(*_within(own, arc + 1, row, low, high)):
                    hit = marked[own[place]]
                    counts[place] += hit
                    found += hit
                counts[arc] += np.uint64(found)
            else:
                for place in range(*_within(own, arc + 1, row, low, high)):
                    found += marked[own[place]]
            total += found
            i += 1
        for place in range(first, last):
            marked[above[place]] = 0
    return total


@bare_kernel
def _search_matrices(
    roots: _Roots, size: int, places: NDArray[np.uint32], tables: PivotTables, stop: Flag
) -> None:
    offsets, starts = roots.offsets, roots.matrix_starts
    for root in range(len(offsets) - 1):
        if starts[root] < starts[root + 1] and not is_set(stop):
            width = offsets[root + 1] - offsets[root]
            matrix = advance(pointer(roots.matrices), starts[root])
            mirror_matrix(width, matrix)
            members, slot = advance(pointer(places), offsets[root]), len(places) + root
            search_matrix(matrix, members, width, slot, size, tables, roots.counts, stop)
