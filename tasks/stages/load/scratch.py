"""Arrays that the steps of a shuffle hand to each other through the store."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.storage.files import Location
from graphmill.storage.renumbering import Keys

Stretch = tuple[str, int, int]
"""A name, and the rows from and to."""


@dataclass(frozen=True)
class Scratch:
    folder: Location

    def put(self, name: str, *parts: NDArray[Any]) -> None:
        # A lost worker's piece is run again, perhaps while another reads its first result.
        with (self.folder / name).replacing() as file:
            for part in parts:
                file.write(np.ascontiguousarray(part).data.cast("B"))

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
        self, stretches: list[Stretch], weighted: bool
    ) -> tuple[Keys, NDArray[np.float64] | None]:
        def joined(kind: str, dtype: DTypeLike) -> NDArray[Any]:
            parts = [
                self.get(f"{name}.{kind}", dtype, start, stop) for name, start, stop in stretches
            ]
            return np.concatenate([np.empty(0, dtype), *parts])

        return joined("keys", np.int64), joined("weights", np.float64) if weighted else None
