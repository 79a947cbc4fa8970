"""Triangles and 4-cycles, each found once from one of its vertices, in time O(edges^1.5)."""

import numpy as np
from numpy import int64
from numpy.typing import NDArray

from graphmill.engines.jit import prefetch
from graphmill.engines.mining.cpu.machine import add_wide, bare_kernel, pointer
from graphmill.engines.mining.cpu.sets import flip_marks
from graphmill.engines.mining.ranked import BLOCK

_AHEAD = 4


@bare_kernel
def count_triangles(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    later: NDArray[np.uint32],
    up_offsets: NDArray[np.int64],
    up_targets: NDArray[np.uint32],
    marks: NDArray[np.uint8],
    at: NDArray[np.int64],
) -> int:
    """Count the triangles whose middle vertex is a root, and credit their vertices in `at`.

    From the middle, only the part of the lowest vertex's row past the root is scanned: half the
    work of starting at the lowest. Whole blocks are read, since what precedes it is never marked.
    """
    row, rest, ends, up = pointer(targets), pointer(later), pointer(up_offsets), pointer(up_targets)
    marked, credit = pointer(marks), pointer(at)
    total = 0
    for root in roots:
        first, middle, last = offsets[root], split[root], offsets[root + 1]
        if first == middle or middle == last:
            continue
        flip_marks(row, middle, last, marked, 1)
        for arc in range(first, middle):
            coming = ends[row[min(arc + _AHEAD, middle - 1)] + 1]
            prefetch(up_targets, coming - 1)
            prefetch(up_targets, coming - 17)
            end = ends[row[arc] + 1]
            start = end - rest[arc]
            found = 0
            if len(at):
                for place in range(start, end):
                    credit[up[place]] += marked[up[place]]
                    found += marked[up[place]]
                credit[row[arc]] += found
                credit[root] += found
            else:
                while end > start:
                    end -= BLOCK
                    for i in range(BLOCK):
                        found += marked[up[end + i]]
            total += found
        flip_marks(row, middle, last, marked, 1)
    return total


@bare_kernel
def count_squares(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    later: NDArray[np.uint32],
    wedges: NDArray[np.uint32],
    at: NDArray[np.int64],
) -> tuple[int, int]:
    """Count the 4-cycles whose highest vertex is a root, and credit 2 to each of their vertices.

    Two wedges from the root to one vertex make a cycle. The counters are never cleared: they count
    up from a base, kept in the last place, that each root raises past all of them.
    """
    starts, row, rest = pointer(offsets), pointer(targets), pointer(later)
    counts, credit = pointer(wedges), pointer(at)
    base = int64(wedges[-1])
    low = high = 0
    for root in roots:
        first, middle = starts[root], split[root]
        if middle - first < 2:
            continue
        if base + middle - first >= 2**32:
            base = int64(0)
            for vertex in range(len(wedges)):
                counts[vertex] = 0
        cycles = 0
        for arc in range(first, middle):
            coming = starts[row[min(arc + _AHEAD, middle - 1)]]
            prefetch(targets, coming)
            prefetch(targets, coming + 16)
            start, end = starts[row[arc]], starts[row[arc] + 1] - rest[arc] - 1
            cycles -= base * (end - start)
            for place in range(start, end):
                far = row[place]
                seen = max(int64(counts[far]), base)
                counts[far] = seen + 1
                cycles += seen
        if len(at) and cycles:
            credit[root] += 2 * cycles
            for arc in range(first, middle):
                through = 0
                for place in range(starts[row[arc]], starts[row[arc] + 1] - rest[arc] - 1):
                    others = counts[row[place]] - base - 1
                    credit[row[place]] += others
                    through += others
                credit[row[arc]] += 2 * through
        low, high = add_wide(low, high, cycles, 0)
        base += middle - first
    wedges[-1] = base
    return low, high
