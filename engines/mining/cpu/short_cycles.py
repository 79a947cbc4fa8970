"""Cycles of 3, 4 and 5 vertices, each found once, with every step bounded by the degree order.

The kernels take the arrays of `Adjacency` one by one, which is up to 5% faster than the tuple.
"""

import numpy as np
from numpy import int64
from numpy.typing import NDArray

from graphmill.engines.jit import prefetch
from graphmill.engines.mining.cpu.intrinsics import (
    add_product,
    add_wide,
    advance,
    bare_kernel,
    pointer,
)
from graphmill.engines.mining.cpu.sets import clear_table, prefetch_row, toggle_marks
from graphmill.engines.mining.ordering import BLOCK

_AHEAD = 4
# Triangles are counted in batches of at most this many roots, and about as many blocks.
_BATCH = 2048
_BLOCKS_AHEAD = 48
_LISTED_AT_ONCE = 8


def triangle_queue(dag_targets: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Room for a batch. A hub may add every block of the graph, but untouched pages are free."""
    buffer_size = 2 * _BATCH + len(dag_targets) // BLOCK + _BLOCKS_AHEAD + _LISTED_AT_ONCE
    return np.zeros(buffer_size, np.uint32)


@bare_kernel
def count_triangles(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    dag_offsets: NDArray[np.int64],
    dag_targets: NDArray[np.uint32],
    marks: NDArray[np.uint8],
    queue: NDArray[np.uint32],
) -> int:
    """Count the triangles whose middle vertex is a root.

    From the middle, only the part of the lowest vertex's row past the root is scanned: half the
    work of starting at the lowest. Whole blocks are read, since what precedes it is never marked.
    A batch's blocks are listed first, so that one flat loop can fetch them well ahead.
    """
    starts, middles, row = pointer(offsets), pointer(split), pointer(targets)
    suffix, ends, dag = pointer(suffix_lengths), pointer(dag_offsets), pointer(dag_targets)
    marked, stops = pointer(marks), pointer(queue)
    blocks = advance(stops, _BATCH)
    total = done = 0
    while done < len(roots):
        batch = listed = 0
        while done + batch < len(roots) and batch < _BATCH and listed < _BATCH:
            root = roots[done + batch]
            for arc in range(starts[root], middles[root]):
                last, count = ends[row[arc] + 1] // BLOCK - 1, (suffix[arc] + BLOCK - 1) // BLOCK
                # Writing too many is cheaper than a branch; the next row overwrites the excess.
                for i in range(_LISTED_AT_ONCE):
                    blocks[listed + i] = last - i
                for i in range(_LISTED_AT_ONCE, count):
                    blocks[listed + i] = last - i
                listed += count
            stops[batch] = listed
            batch += 1
        for i in range(_BLOCKS_AHEAD):
            prefetch(dag_targets, blocks[i] * BLOCK)
        first = 0
        for place in range(batch):
            root, stop = roots[done + place], int64(stops[place])
            if stop > first:
                toggle_marks(row, middles[root], starts[root + 1], marked, 1)
                for block in range(first, stop):
                    prefetch(dag_targets, blocks[block + _BLOCKS_AHEAD] * BLOCK)
                    start = blocks[block] * BLOCK
                    for i in range(BLOCK):
                        total += marked[dag[start + i]]
                toggle_marks(row, middles[root], starts[root + 1], marked, 1)
                first = stop  # type: ignore[assignment]
        done += batch
    return total


@bare_kernel
def count_vertex_triangles(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    dag_offsets: NDArray[np.int64],
    dag_targets: NDArray[np.uint32],
    marks: NDArray[np.uint8],
    vertex_counts: NDArray[np.int64],
) -> int:
    """Count the same triangles, and add 1 to their vertices' counts."""
    row, suffix = pointer(targets), pointer(suffix_lengths)
    ends, dag = pointer(dag_offsets), pointer(dag_targets)
    marked, counts = pointer(marks), pointer(vertex_counts)
    total = 0
    for root in roots:
        first, middle, last = offsets[root], split[root], offsets[root + 1]
        if first == middle or middle == last:
            continue
        toggle_marks(row, middle, last, marked, 1)
        for arc in range(first, middle):
            next_row = ends[row[min(arc + _AHEAD, middle - 1)] + 1]
            prefetch(dag_targets, next_row - 1)
            prefetch(dag_targets, next_row - 17)
            end, found = ends[row[arc] + 1], 0
            for place in range(end - suffix[arc], end):
                counts[dag[place]] += marked[dag[place]]
                found += marked[dag[place]]
            counts[row[arc]] += found
            counts[root] += found
            total += found
        toggle_marks(row, middle, last, marked, 1)
    return total


@bare_kernel
def count_squares(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    wedges: NDArray[np.uint32],
    vertex_counts: NDArray[np.int64],
) -> tuple[int, int]:
    """Count the 4-cycles whose highest vertex is a root, and add 2 to each of their vertices.

    Two wedges from the root to one vertex make a cycle. The counters are never cleared: they count
    up from a base, kept in the last place, that each root raises past all of them.
    """
    starts, row, suffix = pointer(offsets), pointer(targets), pointer(suffix_lengths)
    wedge_counts, counts = pointer(wedges), pointer(vertex_counts)
    base = int64(wedges[-1])
    low = high = 0
    for root in roots:
        first, middle = starts[root], split[root]
        if middle - first < 2:
            continue
        if base + middle - first >= 2**32:
            base = int64(0)
            for vertex in range(len(wedges)):
                wedge_counts[vertex] = 0
        cycles = 0
        for arc in range(first, middle):
            prefetch_row(row, starts[row[min(arc + _AHEAD, middle - 1)]])
            start, end = starts[row[arc]], starts[row[arc] + 1] - suffix[arc] - 1
            cycles -= base * (end - start)
            for place in range(start, end):
                far = row[place]
                seen = max(int64(wedge_counts[far]), base)
                wedge_counts[far] = seen + 1
                cycles += seen
        if len(vertex_counts) and cycles:
            counts[root] += 2 * cycles
            for arc in range(first, middle):
                through = 0
                for place in range(starts[row[arc]], starts[row[arc] + 1] - suffix[arc] - 1):
                    others = wedge_counts[row[place]] - base - 1
                    counts[row[place]] += others
                    through += others
                counts[row[arc]] += 2 * through
        low, high = add_wide(low, high, cycles, 0)
        base += middle - first
    wedges[-1] = base
    return low, high


@bare_kernel
def count_pentagons(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    dag_offsets: NDArray[np.int64],
    dag_targets: NDArray[np.uint32],
    table: NDArray[np.uint32],
    entries: NDArray[np.uint32],
) -> tuple[int, int]:
    """The roots' signed share of the 5-cycles.

    Below its highest vertex, a cycle is two wedges whose far ends are adjacent. Pairs of wedges
    that touch are taken out: those that share their middle make a triangle with a tail, and are
    charged to that triangle's middle vertex, where they are cheapest to find.
    """
    starts, row, suffix = pointer(offsets), pointer(targets), pointer(suffix_lengths)
    ends, dag = pointer(dag_offsets), pointer(dag_targets)
    wedges, touched = pointer(table), pointer(entries)
    low = high = 0
    for root in roots:
        first, middle, last = starts[root], split[root], starts[root + 1]
        used = 0
        for arc in range(first, middle):
            for place in range(starts[row[arc]], starts[row[arc] + 1] - suffix[arc] - 1):
                far = row[place]
                seen = wedges[far]
                wedges[far] = seen + 1
                touched[used] = far
                used += seen == 0
        for i in range(used):
            prefetch(dag_targets, ends[touched[min(i + _AHEAD, used - 1)]])
            place, end, across = ends[touched[i]], ends[touched[i] + 1], 0
            while place < end:
                for j in range(BLOCK):
                    across += wedges[dag[place + j]]
                place += BLOCK
            low, high = add_product(low, high, (int64(wedges[touched[i]]), across))
        # A wedge may run through the other's far end, or both may.
        both = 0
        for arc in range(first, middle):
            below = starts[row[arc] + 1] - suffix[arc] - 1 - starts[row[arc]]
            low, high = add_product(low, high, (int64(wedges[row[arc]]), -below))
            both += wedges[row[arc]]
        low, high = add_wide(low, high, both >> 1, 0)
        clear_table(wedges, touched, used)

        # The tail leaves any corner for a vertex above the triangle's highest, `top`.
        for arc in range(middle, last):
            top = row[arc]
            wedges[top] = last - arc + starts[top + 1] - split[top]
        for arc in range(first, middle):
            end, tails = ends[row[arc] + 1], 0
            for place in range(end - suffix[arc], end):
                tails += (wedges[dag[place]] + end - place - 2) * (wedges[dag[place]] > 0)
            low, high = add_product(low, high, (-tails,))
        clear_table(wedges, advance(row, middle), last - middle)
    return low, high
