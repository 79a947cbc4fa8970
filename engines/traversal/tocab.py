"""SpMV on GraphCage's TOCAB layouts: random accesses stay in a block that fits the cache."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.intrinsics import U, multiply_add, times_weight
from graphmill.engines.traversal.layouts import LOCAL_MASK, MARK_BIT, TocabLayout
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks
from graphmill.engines.traversal.spmv import Blocking, RankUpdate, Values, apply_sums

PREFETCH_ARCS = 32

# What the running sum is multiplied by, by the arc's mark: a new row starts again from zero.
_CARRY = np.array([1.0, 0.0])


class TocabPull:
    """All threads work through one block at a time, and then merge the blocks' partial sums."""

    blocking: Blocking = "tocab-pull"

    def __init__(self, layout: TocabLayout, dtype: DTypeLike, threads: int) -> None:
        self.layout = layout
        self.partials = np.empty(len(layout.rows), dtype)
        self._sums = np.empty((threads, layout.range_vertices), np.float64)
        self.block_vertices = layout.block_vertices
        self.tasks = layout.ranges

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        layout, threads = self.layout, len(self._sums)
        run_tasks(_partial_sums, threads, layout, values, self.partials)
        run_tasks(_merge_partials, threads, layout, self.partials, out, update, scratch=self._sums)


class TocabPush:
    """A thread owns a block of destinations, so it adds without atomics and needs no merge."""

    blocking: Blocking = "tocab-push"

    def __init__(self, layout: TocabLayout, threads: int) -> None:
        self.layout = layout
        self._sums = np.empty((threads, min(layout.block_vertices, layout.vertices)), np.float64)
        self.block_vertices = layout.block_vertices
        self.tasks = layout.blocks

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        threads = len(self._sums)
        run_tasks(_push_blocks, threads, self.layout, values, out, update, scratch=self._sums)


@kernel
def _add_arc(
    state: tuple[int, float],
    arc: int,
    ahead: int,
    window: Values,
    columns: NDArray[np.uint32],
    weights: NDArray[np.float64] | None,
    partials: Values,
) -> tuple[int, float]:
    """Advance a row and its sum. The sum is stored after every arc, and the last store stays."""
    prefetch(window, columns[U(arc + ahead)] & LOCAL_MASK)
    column = columns[U(arc)]
    starts_row = column >> MARK_BIT
    term = times_weight(window[U(column & LOCAL_MASK)], weights, arc)
    row, total = state[0] + starts_row, multiply_add(state[1], _CARRY[U(starts_row)], term)
    partials[U(row)] = total
    return row, total


@kernel
def _partial_sums(
    next_task: TaskCounter, layout: TocabLayout, values: Values, partials: Values
) -> None:
    """Each addition waits for the one before it, so two tiles are summed side by side."""
    _, _, ranges, block_vertices, _, tile_rows, tile_arcs, _, columns, weights = layout
    tiles = len(tile_arcs) - 1
    while True:
        one = fetch_add(next_task, 0, 2)
        if one >= tiles:
            break
        two, after = one + 1, min(one + 2, tiles)
        window_one = values[one // ranges * block_vertices :]
        window_two = values[two // ranges * block_vertices :]
        start, middle, end = tile_arcs[one], tile_arcs[two], tile_arcs[after]
        ahead = min(PREFETCH_ARCS, len(columns) - end)
        both = min(middle - start, end - middle)
        first, second = (tile_rows[one] - 1, 0.0), (tile_rows[two] - 1, 0.0)
        for k in range(both):
            first = _add_arc(first, start + k, ahead, window_one, columns, weights, partials)
            second = _add_arc(second, middle + k, ahead, window_two, columns, weights, partials)
        for arc in range(start + both, middle):
            first = _add_arc(first, arc, ahead, window_one, columns, weights, partials)
        for arc in range(middle + both, end):
            second = _add_arc(second, arc, ahead, window_two, columns, weights, partials)


@kernel
def _merge_partials(
    next_task: TaskCounter,
    layout: TocabLayout,
    partials: Values,
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    ranges, tile_rows, rows = layout.ranges, layout.tile_rows, layout.rows
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= ranges:
            break
        for i in range(len(sums)):
            sums[i] = 0.0
        for tile in range(task, len(tile_rows) - 1, ranges):
            for row in range(tile_rows[tile], tile_rows[tile + 1]):
                sums[rows[U(row)]] += partials[U(row)]
        first = task * len(sums)
        apply_sums(sums, first, min(len(sums), len(out) - first), task, out, update)


@kernel
def _push_blocks(
    next_task: TaskCounter,
    layout: TocabLayout,
    values: Values,
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    _, blocks, ranges, block_vertices, range_vertices = layout[:5]
    tile_rows, tile_arcs, rows, columns, weights = layout[5:]
    while True:
        block = fetch_add(next_task, 0, 1)
        if block >= blocks:
            break
        for i in range(len(sums)):
            sums[i] = 0.0
        for part in range(ranges):
            tile, window = block * ranges + part, values[part * range_vertices :]
            ahead = min(PREFETCH_ARCS, len(columns) - tile_arcs[tile + 1])
            row = tile_rows[tile] - 1
            for arc in range(tile_arcs[tile], tile_arcs[tile + 1]):
                prefetch(sums, columns[U(arc + ahead)] & LOCAL_MASK)
                column = columns[U(arc)]
                row += column >> MARK_BIT
                sums[U(column & LOCAL_MASK)] += times_weight(window[rows[U(row)]], weights, arc)
        first = block * block_vertices
        apply_sums(sums, first, min(len(sums), len(out) - first), block, out, update)
