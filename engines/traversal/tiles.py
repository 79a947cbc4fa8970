"""Cut a CSR matrix into tiles: the one step that builds every blocked layout.

Columns are cut into *blocks* and rows into *ranges*, both a power of two long. A tile keeps only
the rows that have an arc in it. Ids are local to the tile, and instead of row offsets the top bit
of a column marks the first arc of a row, so a kernel walks a tile with no branch.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads

# Small blocks are widened to keep to this many, since the tile tables grow with their number.
MAX_BLOCKS = 1 << 10
_WRITE_AHEAD = 16


class TileCounts(NamedTuple):
    """The arcs and the non-empty rows of each tile, indexed [range, block]."""

    range_shift: int
    block_shift: int
    arcs: NDArray[np.int64]
    rows: NDArray[np.int64]


def log2_block(size: int, vertices: int) -> int:
    """The exponent of a block of about `size` vertices: rounded down, but within MAX_BLOCKS."""
    min_shift = (max(vertices - 1, 0) // MAX_BLOCKS).bit_length()
    return min(max(size.bit_length() - 1, min_shift), 31)


def prefix_sums(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each cell starts when they are stored row after row, and then where the last ends."""
    bounds = np.zeros(counts.size + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def by_range(bounds: NDArray[np.int64], counts: TileCounts) -> NDArray[np.int64]:
    """The starts of tiles that are stored block after block, indexed [range, block]."""
    return bounds[:-1].reshape(counts.arcs.shape[::-1]).T.copy()


def count_tiles(graph: Graph, range_shift: int, block_shift: int, threads: int) -> TileCounts:
    shape = (-(-graph.vertices >> range_shift), -(-graph.vertices >> block_shift))
    counts = TileCounts(range_shift, block_shift, *np.zeros((2, *shape), np.int64))
    run_tasks(_count, useful_threads(threads, graph.arcs), graph.offsets, graph.targets, counts)
    return counts


def fill_tiles(
    graph: Graph,
    counts: TileCounts,
    arc_starts: NDArray[np.int64],
    row_starts: NDArray[np.int64],
    columns: NDArray[Any],
    rows: NDArray[np.uint16],
    threads: int,
) -> NDArray[np.float64] | None:
    """Write each tile at its starts, indexed [range, block]. Returns the reordered weights."""
    weights = None if graph.weights is None else np.empty_like(graph.weights)
    threads, mark_bit = useful_threads(threads, graph.arcs), 8 * columns.itemsize - 1
    csr = graph.offsets, graph.targets, graph.weights
    run_tasks(
        _fill, threads, *csr, counts, arc_starts, row_starts, mark_bit, columns, rows, weights
    )
    return weights


@kernel
def _count(
    next_task: TaskCounter,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    counts: TileCounts,
) -> None:
    range_shift, block_shift, arcs, rows = counts
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(arcs):
            break
        # Private, because neighbouring ranges' counters would share cache lines.
        tally = np.zeros((arcs.shape[1], 2), np.int64)
        first = task << range_shift
        for row in range(first, min(first + (1 << range_shift), len(offsets) - 1)):
            previous = np.int64(-1)
            for arc in range(offsets[U(row)], offsets[U(row + 1)]):
                block = np.int64(targets[U(arc)]) >> block_shift
                tally[U(block), 0] += 1
                tally[U(block), 1] += block != previous
                previous = block
        for k in range(len(tally)):
            arcs[task, k], rows[task, k] = tally[k, 0], tally[k, 1]


@kernel
def _fill(
    next_task: TaskCounter,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.float64] | None,
    counts: TileCounts,
    arc_starts: NDArray[np.int64],
    row_starts: NDArray[np.int64],
    mark_bit: int,
    columns: NDArray[Any],
    rows: NDArray[np.uint16],
    tile_weights: NDArray[np.float64] | None,
) -> None:
    range_shift, block_shift = counts.range_shift, counts.block_shift
    local = (1 << block_shift) - 1
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(arc_starts):
            break
        cursors = np.empty((arc_starts.shape[1], 2), np.int64)
        for k in range(len(cursors)):
            cursors[k, 0], cursors[k, 1] = arc_starts[task, k], row_starts[task, k] - 1
        first = task << range_shift
        for row in range(first, min(first + (1 << range_shift), len(offsets) - 1)):
            previous = np.int64(-1)
            for arc in range(offsets[U(row)], offsets[U(row + 1)]):
                target = np.int64(targets[U(arc)])
                block = target >> block_shift
                starts_row = np.int64(block != previous)
                previous = block
                place, row_place = cursors[U(block), 0], cursors[U(block), 1] + starts_row
                cursors[U(block), 0], cursors[U(block), 1] = place + 1, row_place
                # There are too many streams for the processor's own prefetcher to follow.
                prefetch(columns, place + _WRITE_AHEAD)
                prefetch(rows, row_place + _WRITE_AHEAD)
                columns[U(place)] = (target & local) | (starts_row << mark_bit)
                rows[U(row_place)] = row - first
                if weights is not None and tile_weights is not None:
                    tile_weights[U(place)] = weights[U(arc)]
