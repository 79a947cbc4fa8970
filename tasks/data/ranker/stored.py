"""The stored table of `features`, read as the models take it: shifted, and in float32."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.parquet import ParquetTable
from graphmill.storage.readers.buffers import to_numpy, whole

Floats = NDArray[np.float32]

_COLUMNS_AT_ONCE = 16
# A block is held as Arrow's columns and as a matrix, and XGBoost and the decoder have buffers.
_COPIES_OF_A_BLOCK = 8
_MAX_BLOCK_ROWS = 1 << 15


@dataclass(frozen=True)
class StoredFeatures:
    """Some columns of the stored table, as float32. It is cheap to send to a worker."""

    table: ParquetTable
    names: list[str]
    # What is subtracted from each column before it is rounded.
    shift: NDArray[np.float64]

    def only(self, columns: Sequence[int] | None) -> "StoredFeatures":
        if columns is None:
            return self
        names = [self.names[at] for at in columns]
        return StoredFeatures(self.table, names, self.shift[list(columns)])

    def blocks(self, rows: range | None, room: int) -> Iterator[Floats]:
        """These rows in order, in blocks whose handling takes at most `room` bytes."""
        size = np.clip(room // (_COPIES_OF_A_BLOCK * 4 * len(self.names)), 1, _MAX_BLOCK_ROWS)
        for batch in self.table.batches(rows, self.names, int(size)):
            yield _rounded(batch.select(self.names), self.shift)

    def take(self, vertices: NDArray[Any]) -> Floats:
        matrix = np.empty((len(vertices), len(self.names)), np.float32)
        for start in range(0, len(self.names) if len(vertices) else 0, _COLUMNS_AT_ONCE):
            some = slice(start, start + _COLUMNS_AT_ONCE)
            taken = self.table.take(vertices, self.names[some]).select(self.names[some])
            matrix[:, some] = _rounded(taken, self.shift[some])
        return matrix


def _rounded(columns: pa.Table | pa.RecordBatch, shift: NDArray[np.float64]) -> Floats:
    block = np.empty((len(shift), len(columns)), np.float32)
    with np.errstate(over="ignore"):
        for row, column, centre in zip(block, columns.columns, shift, strict=True):
            values = to_numpy(whole(column))
            row[:] = values.astype(np.float64) - centre if centre else values
    # XGBoost refuses infinities, which a float64 column can round to.
    largest = np.finfo(np.float32).max
    return np.ascontiguousarray(block.clip(-largest, largest, out=block).T)
