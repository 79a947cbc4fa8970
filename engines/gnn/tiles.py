"""A sparse matrix in tiles, multiplied with dense rows when neither need fit in memory.

The columns are cut into panels. A product holds the dense rows of one panel, which it visits at
random, and streams that panel's tiles and the rows of the other side past them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.gnn import kernels
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.ops import Ops, Sparse
from graphmill.engines.gnn.parts import Matrix
from graphmill.engines.gnn.spill import Spill, StoredRows
from graphmill.engines.gnn.streams import Slab, ranges


@dataclass(frozen=True)
class _Tile:
    rows: range
    load: Callable[[], Sparse]


class TiledMatrix:
    """A tile has at most `tile_rows` rows, and a panel at most `panel_columns` columns."""

    def __init__(self, spill: Spill, ops: Ops, tile_rows: int, panel_columns: int) -> None:
        self._spill, self._ops = spill, ops
        self._tile_rows, self._panel_columns = tile_rows, panel_columns
        self.panels: defaultdict[range, list[_Tile]] = defaultdict(list)

    def add(self, slab: Slab, first_row: int, first_column: int) -> None:
        """Add a slab of a matrix whose corner is at this row and column."""
        count, width = slab.matrix.shape
        panels = ranges(first_column, first_column + width, self._panel_columns)
        for rows in ranges(0, count, self._tile_rows):
            matrix = slab.matrix if len(rows) == count else slab.matrix[rows.start : rows.stop]
            start = first_row + slab.first + rows.start
            for panel, tile in _split_columns(matrix, panels):
                self.panels[panel].append(_Tile(range(start, start + len(rows)), self._store(tile)))

    def multiply_panel(
        self, panel: range, values: Tensor, out: StoredRows, gains: Tensor | None = None
    ) -> None:
        """Add the panel's product with its `values` to `out`, with each row times its gain."""
        for tile in self.panels[panel]:
            with out.editing(tile.rows) as rows:
                if gains is None:
                    self._ops.spmm(tile.load(), values, rows)
                else:
                    rows.addcmul_(self._ops.spmm(tile.load(), values), _of(gains, tile.rows))

    def scatter_panel(
        self, panel: range, grads: StoredRows, out: Tensor, gains: Tensor | None = None
    ) -> None:
        """The transpose of `multiply_panel`: `out` has a row for each of the panel's columns."""
        for tile in self.panels[panel]:
            rows = grads.read(tile.rows)
            if gains is not None:
                rows = rows * _of(gains, tile.rows)
            self._ops.spmm_transposed(tile.load(), rows, out)

    def used_columns(self, panel: range) -> NDArray[np.bool_]:
        """Which of a panel's columns have an entry. All weights must be positive."""
        sums = self._ops.empty(len(panel), 1).zero_()
        for tile in self.panels[panel]:
            self._ops.spmm_transposed(tile.load(), sums.new_ones(len(tile.rows), 1), sums)
        return (sums[:, 0] > 0).cpu().numpy()

    def _store(self, tile: Matrix) -> Callable[[], Sparse]:
        ops, (count, width) = self._ops, tile.shape
        if self._spill.keeps(8 * (tile.nnz + count)):
            # A copy, because the tile may be a view of a larger batch.
            kept = ops.to_sparse(tile.copy())
            return lambda: kept
        weights, columns, offsets = map(self._spill.on_disk, (tile.data, tile.indices, tile.indptr))
        return lambda: ops.to_sparse(make_csr(weights(), columns(), offsets(), width))


def multiply(
    terms: Sequence[TiledMatrix], values: StoredRows, out: StoredRows, gains: Tensor | None = None
) -> None:
    """Add to `out` the sum of the `terms` times `values`. Each panel is read once."""
    for panel in _panels(terms):
        rows = values.read(panel)
        for term in terms:
            term.multiply_panel(panel, rows, out, gains)
        del rows


def multiply_transposed(
    terms: Sequence[TiledMatrix], grads: StoredRows, out: StoredRows, gains: Tensor | None = None
) -> None:
    for panel in _panels(terms):
        with out.editing(panel) as rows:
            for term in terms:
                term.scatter_panel(panel, grads, rows, gains)
        del rows


def _panels(terms: Sequence[TiledMatrix]) -> list[range]:
    return sorted({panel for term in terms for panel in term.panels}, key=lambda each: each.start)


def _of(gains: Tensor, rows: range) -> Tensor:
    return gains[rows.start : rows.stop]


def _split_columns(matrix: Matrix, panels: Sequence[range]) -> Iterator[tuple[range, Matrix]]:
    """Each panel that has entries, with its columns numbered from 0."""
    if not matrix.nnz:
        return
    if len(panels) == 1:
        yield panels[0], matrix
        return
    count = matrix.shape[0]
    offsets = np.zeros(len(panels) * count + 2, np.int64)
    columns, weights = np.empty(matrix.nnz, np.int32), np.empty(matrix.nnz, np.float32)
    kernels.split_columns(
        matrix.indptr.astype(np.int64),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, np.float32, ["C", "W"]),
        len(panels[0]),
        offsets,
        columns,
        weights,
    )
    for i, panel in enumerate(panels):
        own = offsets[i * count : (i + 1) * count + 1]
        if own[0] < own[-1]:
            entries = slice(own[0], own[-1])
            yield panel, make_csr(weights[entries], columns[entries], own - own[0], len(panel))
