"""Ids and edges as the steps of load's shuffle hand them to each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.storage.readers.buffers import string_offsets, to_arrow, to_numpy
from graphmill.storage.renumbering import Keys
from graphmill.storage.scratch import Scratch
from graphmill.tasks.stages.load.rows import EdgeRows

RowSlice = tuple[str, int, int]
"""A name, and the rows from and to."""


class LoadScratch(Scratch):
    """Each column is a raw file, so that any slice of it is one read."""

    def put_ids(self, name: str, ids: pa.Array) -> None:
        if ids.type != pa.string():
            self.put(f"{name}.ids", to_numpy(ids))
            return
        offsets = string_offsets(ids)
        self.put(f"{name}.offsets", offsets)
        self.put(f"{name}.text", np.frombuffer(ids.buffers()[2] or b"", np.uint8)[: offsets[-1]])

    def get_ids(self, name: str, kind: pa.DataType, start: int, stop: int) -> pa.Array:
        if start >= stop:
            return pa.nulls(0, kind)
        if kind != pa.string():
            return to_arrow(self.get(f"{name}.ids", np.int64, start, stop))
        offsets = self.get(f"{name}.offsets", np.int32, start, stop + 1)
        text = self.get(f"{name}.text", np.uint8, int(offsets[0]), int(offsets[-1]))
        buffers = [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(text)]
        return pa.Array.from_buffers(kind, stop - start, buffers)

    def put_edges(self, name: str, keys: Keys, weights: NDArray[np.float64] | None) -> None:
        self.put(f"{name}.keys", keys)
        if weights is not None:
            self.put(f"{name}.weights", weights)

    def get_edges(
        self, slices: list[RowSlice], weighted: bool
    ) -> tuple[Keys, NDArray[np.float64] | None]:
        keys = self.get_joined(slices, "keys", np.int64)
        return keys, self.get_joined(slices, "weights", np.float64) if weighted else None

    def put_rows(self, name: str, rows: EdgeRows) -> None:
        for column, values in rows.columns.items():
            self.put(f"{name}.{column}", values)

    def get_rows(self, slices: list[RowSlice], dtypes: Mapping[str, DTypeLike]) -> EdgeRows:
        return EdgeRows(**{name: self.get_joined(slices, name, dtypes[name]) for name in dtypes})

    def get_joined(self, slices: Sequence[RowSlice], column: str, dtype: DTypeLike) -> NDArray[Any]:
        parts = [self.get(f"{name}.{column}", dtype, start, stop) for name, start, stop in slices]
        return np.concatenate([np.empty(0, dtype), *parts])
