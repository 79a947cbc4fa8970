"""Some rows of a graph, and gathering their neighbours' values from a matrix read in windows.

A row's targets ascend, so a cursor in each row follows the windows. Every row therefore meets its
neighbours in one order, however the matrix is cut, and sums come out the same to the last bit.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.threads import on_threads
from graphmill.engines.traversal.scheduling import useful_threads

Offsets: TypeAlias = NDArray[np.int64]
Targets: TypeAlias = NDArray[np.uint32]
# A matrix with a row for each vertex, as consecutive blocks of rows from vertex 0 on.
Windows: TypeAlias = Iterable[NDArray[Any]]

_TILE_ARCS = 1 << 15


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Compressed sparse rows whose targets are vertices of the whole graph, each row ascending."""

    offsets: Offsets
    targets: Targets

    @classmethod
    def from_arcs(
        cls, rows: range, batches: list[tuple[NDArray[np.int32], NDArray[np.int32]]]
    ) -> "Adjacency":
        """From batches of (row's vertex, target), in which each row's targets ascend."""
        offsets = np.zeros(len(rows) + 1, np.int64)
        for tails, _ in batches:
            np.add.at(offsets, tails - (rows.start - 1), 1)
        np.cumsum(offsets, out=offsets)
        targets, cursors = np.empty(offsets[-1], np.uint32), offsets[:-1].copy()
        for tails, heads in batches:
            _append(tails - rows.start, heads.astype(np.uint32), cursors, targets)
        return cls(offsets, targets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def degrees(self) -> Offsets:
        return np.diff(self.offsets)

    def take(self, rows: NDArray[np.integer]) -> "Adjacency":
        starts = self.offsets[rows]
        offsets = np.r_[0, np.cumsum(self.offsets[rows + 1] - starts)]
        targets = np.empty(offsets[-1], np.uint32)
        _copy_rows(self.targets, starts, offsets, targets)
        return Adjacency(offsets, targets)

    def where(self, keep: NDArray[np.bool_]) -> "Adjacency":
        """Only the arcs that are marked."""
        offsets = np.zeros_like(self.offsets)
        targets = np.empty(np.count_nonzero(keep) + 1, np.uint32)
        _compress(self.offsets, self.targets, keep, offsets, targets)
        return Adjacency(offsets, targets[:-1])

    def union(self, other: "Adjacency") -> "Adjacency":
        offsets = np.zeros_like(self.offsets)
        targets = np.empty(len(self.targets) + len(other.targets), np.uint32)
        _merge(self.offsets, self.targets, other.offsets, other.targets, offsets, targets)
        return Adjacency(offsets, targets[: offsets[-1]])

    def with_loops(self, vertices: NDArray[np.integer]) -> "Adjacency":
        """Each row with an arc to its own vertex."""
        return self.union(Adjacency(np.arange(len(self) + 1), vertices.astype(np.uint32)))


class Tile(NamedTuple):
    """Some arcs that end in one window: the row of each, its number, and its row in the window."""

    rows: Targets
    arcs: Offsets
    far: Targets


def gather(
    adjacency: Adjacency,
    windows: Windows,
    visit: Callable[[Tile, NDArray[Any]], None],
    threads: int = 1,
) -> None:
    """Call `visit(tile, window)` for all arcs. No two threads are given the same row."""
    offsets, targets = adjacency.offsets, adjacency.targets
    cursors, threads = offsets[:-1].copy(), useful_threads(threads, len(targets))
    shares = np.searchsorted(offsets, np.arange(threads) * len(targets) // threads)
    bounds = [*shares.tolist(), len(adjacency)]

    def scan(window: NDArray[Any], first: int, thread: int) -> None:
        size = min(_TILE_ARCS, len(targets) + 1)
        tile = Tile(np.empty(size, np.uint32), np.empty(size, np.int64), np.empty(size, np.uint32))
        row, end = bounds[thread], bounds[thread + 1]
        while row < end:
            row, count = _fill_tile(offsets, targets, cursors, first, len(window), row, end, *tile)
            visit(Tile(tile.rows[:count], tile.arcs[:count], tile.far[:count]), window)

    first = 0
    for window in windows:
        on_threads(partial(scan, window, first), threads)
        first += len(window)


@kernel
def _fill_tile(
    offsets: Offsets,
    targets: Targets,
    cursors: Offsets,
    first: int,
    length: int,
    start: int,
    end: int,
    rows: Targets,
    arcs: Offsets,
    far: Targets,
) -> tuple[int, int]:
    """Gives the row at which to go on, and the number of arcs in the tile."""
    count = 0
    for row in range(start, end):
        arc = cursors[row]
        last = min(offsets[row + 1], arc + len(arcs) - count)
        while arc < last and targets[arc] < first + length:
            rows[count], arcs[count], far[count] = row, arc, targets[arc] - first
            arc, count = arc + 1, count + 1
        cursors[row] = arc
        if count == len(arcs):
            return row, count
    return end, count


@kernel
def _append(rows: NDArray[np.int32], heads: Targets, cursors: Offsets, targets: Targets) -> None:
    for i, row in enumerate(rows):
        targets[cursors[row]] = heads[i]
        cursors[row] += 1


@kernel
def _copy_rows(source: Targets, starts: Offsets, offsets: Offsets, targets: Targets) -> None:
    for row, start in enumerate(starts):
        for i in range(offsets[row + 1] - offsets[row]):
            targets[offsets[row] + i] = source[start + i]


@kernel
def _compress(
    offsets: Offsets, targets: Targets, keep: NDArray[np.bool_], ends: Offsets, kept: Targets
) -> None:
    count = 0
    for row in range(len(offsets) - 1):
        for arc in range(offsets[row], offsets[row + 1]):
            kept[count] = targets[arc]
            count += keep[arc]
        ends[row + 1] = count


@kernel
def _merge(
    left_offsets: Offsets,
    left: Targets,
    right_offsets: Offsets,
    right: Targets,
    offsets: Offsets,
    targets: Targets,
) -> None:
    count = 0
    for row in range(len(offsets) - 1):
        i, j = left_offsets[row], right_offsets[row]
        while i < left_offsets[row + 1] and j < right_offsets[row + 1]:
            a, b = left[i], right[j]
            targets[count] = min(a, b)
            i, j, count = i + (a <= b), j + (b <= a), count + 1
        for rest in range(i, left_offsets[row + 1]):
            targets[count] = left[rest]
            count += 1
        for rest in range(j, right_offsets[row + 1]):
            targets[count] = right[rest]
            count += 1
        offsets[row + 1] = count
