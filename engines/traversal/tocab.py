"""The product on the TOCAB layouts: random accesses stay in a block that fits the cache."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.dealing import Tickets, deal
from graphmill.engines.traversal.instructions import U, multiply_add, weigh
from graphmill.engines.traversal.layouts import LOCAL_MASK, MARK_BIT, Tocab
from graphmill.engines.traversal.product import Blocking, RankUpdate, Values, deliver

PREFETCH_ARCS = 32

# What the running sum is multiplied by, by the arc's mark: a new row starts again from zero.
_CARRY = np.array([1.0, 0.0])


class TocabPull:
    """All threads work through one block at a time, and then merge the blocks' partial sums."""

    blocking: Blocking = "tocab-pull"

    def __init__(self, layout: Tocab, dtype: DTypeLike, threads: int) -> None:
        self._layout = layout
        self._partials = np.empty(len(layout.rows), dtype)
        self._sums = np.empty((threads, layout.range_vertices), np.float64)
        self.block_vertices = layout.block_vertices
        self.tasks = layout.ranges
        self.nbytes = layout.nbytes + self._partials.nbytes

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        layout, threads = self._layout, len(self._sums)
        tiles = layout.ranges, layout.tile_rows, self._partials
        arcs = layout.block_vertices, layout.tile_arcs, layout.columns, layout.weights
        deal(_sum_rows, threads, *tiles, *arcs, values)
        deal(_merge, threads, *tiles, layout.rows, out, update, scratch=self._sums)


class TocabPush:
    """A thread owns a block of destinations, so it adds without atomics and needs no merge."""

    blocking: Blocking = "tocab-push"

    def __init__(self, layout: Tocab, threads: int) -> None:
        self._layout = layout
        self._sums = np.empty((threads, min(layout.block_vertices, layout.vertices)), np.float64)
        self.block_vertices = layout.block_vertices
        self.tasks = layout.blocks
        self.nbytes = layout.nbytes

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        layout = self._layout
        sizes = layout.blocks, layout.ranges, layout.block_vertices, layout.range_vertices
        arrays = layout.tile_rows, layout.tile_arcs, layout.rows, layout.columns, layout.weights
        deal(_push, len(self._sums), *sizes, *arrays, values, out, update, scratch=self._sums)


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
    opens = column >> MARK_BIT
    term = weigh(window[U(column & LOCAL_MASK)], weights, arc)
    row, total = state[0] + opens, multiply_add(state[1], _CARRY[U(opens)], term)
    partials[U(row)] = total
    return row, total


@kernel
def _sum_rows(
    tickets: Tickets,
    ranges: int,
    tile_rows: NDArray[np.int64],
    partials: Values,
    block_vertices: int,
    tile_arcs: NDArray[np.int64],
    columns: NDArray[np.uint32],
    weights: NDArray[np.float64] | None,
    values: Values,
) -> None:
    """Each addition waits for the one before it, so two tiles are walked side by side."""
    tiles = len(tile_arcs) - 1
    while True:
        one = fetch_add(tickets, 0, 2)
        if one >= tiles:
            break
        two, after = one + 1, min(one + 2, tiles)
        near, far = (
            values[one // ranges * block_vertices :],
            values[two // ranges * block_vertices :],
        )
        start, middle, end = tile_arcs[one], tile_arcs[two], tile_arcs[after]
        ahead = min(PREFETCH_ARCS, len(columns) - end)
        both = min(middle - start, end - middle)
        first, second = (tile_rows[one] - 1, 0.0), (tile_rows[two] - 1, 0.0)
        for k in range(both):
            first = _add_arc(first, start + k, ahead, near, columns, weights, partials)
            second = _add_arc(second, middle + k, ahead, far, columns, weights, partials)
        for arc in range(start + both, middle):
            first = _add_arc(first, arc, ahead, near, columns, weights, partials)
        for arc in range(middle + both, end):
            second = _add_arc(second, arc, ahead, far, columns, weights, partials)


@kernel
def _merge(
    tickets: Tickets,
    ranges: int,
    tile_rows: NDArray[np.int64],
    partials: Values,
    rows: NDArray[np.uint16],
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    while True:
        task = fetch_add(tickets, 0, 1)
        if task >= ranges:
            break
        for i in range(len(sums)):
            sums[i] = 0.0
        for tile in range(task, len(tile_rows) - 1, ranges):
            for row in range(tile_rows[tile], tile_rows[tile + 1]):
                sums[rows[U(row)]] += partials[U(row)]
        first = task * len(sums)
        deliver(sums, first, min(len(sums), len(out) - first), task, out, update)


@kernel
def _push(
    tickets: Tickets,
    blocks: int,
    ranges: int,
    block_vertices: int,
    range_vertices: int,
    tile_rows: NDArray[np.int64],
    tile_arcs: NDArray[np.int64],
    rows: NDArray[np.uint16],
    columns: NDArray[np.uint32],
    weights: NDArray[np.float64] | None,
    values: Values,
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    while True:
        block = fetch_add(tickets, 0, 1)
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
                sums[U(column & LOCAL_MASK)] += weigh(window[rows[U(row)]], weights, arc)
        first = block * block_vertices
        deliver(sums, first, min(len(sums), len(out) - first), block, out, update)
