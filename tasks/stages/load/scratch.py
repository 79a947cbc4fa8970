"""Arrays that the steps of a shuffle hand to each other through the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.storage.files import Location
from graphmill.storage.renumbering import Keys
from graphmill.tasks.stages.load.rows import EdgeRows

RowSlice = tuple[str, int, int]
"""A name, and the rows from and to."""


@dataclass(frozen=True)
class Scratch:
    folder: Location

    def put(self, name: str, values: NDArray[Any]) -> None:
        # A lost worker's piece is run again, perhaps while another reads its first result.
        with (self.folder / name).replacing() as file:
            file.write(np.ascontiguousarray(values).data.cast("B"))

    def get(
        self, name: str, dtype: DTypeLike, start: int = 0, stop: int | None = None
    ) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        with (self.folder / name).open() as file:
            file.seek(start * size)
            return np.frombuffer(file.read(-1 if stop is None else (stop - start) * size), dtype)

    def put_ids(self, name: str, ids: pa.Array) -> None:
        batch = pa.RecordBatch.from_arrays([ids], ["id"])
        with (self.folder / name).replacing() as file, pa.ipc.new_stream(file, batch.schema) as out:
            out.write_batch(batch)

    def get_ids(self, name: str) -> pa.Array:
        return pa.ipc.open_stream((self.folder / name).read()).read_next_batch().column(0)

    def put_edges(self, name: str, keys: Keys, weights: NDArray[np.float64] | None) -> None:
        self.put(f"{name}.keys", keys)
        if weights is not None:
            self.put(f"{name}.weights", weights)

    def get_edges(
        self, slices: list[RowSlice], weighted: bool
    ) -> tuple[Keys, NDArray[np.float64] | None]:
        keys = self._get_joined(slices, "keys", np.int64)
        return keys, self._get_joined(slices, "weights", np.float64) if weighted else None

    def put_rows(self, name: str, rows: EdgeRows) -> None:
        for column, values in rows.columns.items():
            self.put(f"{name}.{column}", values)

    def get_rows(self, slices: list[RowSlice], dtypes: Mapping[str, DTypeLike]) -> EdgeRows:
        return EdgeRows(**{name: self._get_joined(slices, name, dtypes[name]) for name in dtypes})

    def _get_joined(self, slices: list[RowSlice], column: str, dtype: DTypeLike) -> NDArray[Any]:
        parts = [self.get(f"{name}.{column}", dtype, start, stop) for name, start, stop in slices]
        return np.concatenate([np.empty(0, dtype), *parts])
