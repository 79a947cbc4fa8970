"""Files that the steps of one stage hand to each other through the store.

Workers may share nothing else. The files lie in the stage's draft, and are never published.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, TYPE_CHECKING, Any

from graphmill.storage.files import Location
from graphmill.storage.outputs import SCRATCH, Draft

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class Spill:
    """One task's rows of a shuffle, in one file, bucket after bucket. It is small to send."""

    file: Location
    schema: pa.Schema
    # Each bucket's number of rows, and the bytes at which the buckets start and the last ends.
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def bucket(self, number: int) -> pa.RecordBatch:
        import pyarrow as pa

        if not self.rows[number]:
            return pa.RecordBatch.from_arrays(
                [pa.nulls(0, field.type) for field in self.schema], schema=self.schema
            )
        content = self.file.read(int(self.offsets[number]), int(self.offsets[number + 1]))
        return pa.ipc.read_record_batch(pa.py_buffer(content), self.schema)


def bucket_batches(spills: Iterable[Spill], number: int) -> Iterator[pa.RecordBatch]:
    """A bucket's rows from each spill that has any, in the order in which they were written."""
    return (spill.bucket(number) for spill in spills if spill.rows[number])


@dataclass(frozen=True)
class Scratch(Draft):
    """Besides a draft's Parquet tables, it holds raw arrays, Arrow tables and spills.

    Those three are replaced whole, because a lost worker's piece is run again, perhaps while
    another worker reads its first result.
    """

    @classmethod
    def of(cls, draft: Draft) -> Scratch:
        return cls(draft.folder / SCRATCH)

    def put(self, name: str, values: NDArray[Any]) -> None:
        import numpy as np

        with self._creating(name) as file:
            file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)

    def get(
        self, name: str, dtype: DTypeLike, start: int = 0, stop: int | None = None
    ) -> NDArray[Any]:
        """Items of an array that was `put`, flat and read-only."""
        import numpy as np

        size = np.dtype(dtype).itemsize
        content = (self.folder / name).read(start * size, None if stop is None else stop * size)
        return np.frombuffer(content, dtype)

    def put_table(self, name: str, table: pa.Table) -> None:
        import pyarrow as pa

        with self._creating(name) as file, pa.ipc.new_stream(file, table.schema) as out:
            out.write_table(table)

    def get_table(self, name: str) -> pa.Table:
        import pyarrow as pa

        return pa.ipc.open_stream((self.folder / name).read()).read_all()

    def spill(self, name: str, table: pa.Table, buckets: NDArray[Any], count: int) -> Spill:
        """Write each row to its one of `count` buckets. Rows keep their order within a bucket."""
        import numpy as np

        from graphmill.storage.readers.buffers import to_arrow

        # NumPy's stable sort of 16-bit keys is a radix sort.
        order = np.argsort(buckets.astype(np.min_scalar_type(count)), kind="stable")
        rows, table = np.bincount(buckets, minlength=count), table.combine_chunks()
        offsets = [0]
        with self._creating(name) as file:
            for start, stop in pairwise([0, *np.cumsum(rows).tolist()]):
                size = 0
                if start < stop:
                    (batch,) = table.take(to_arrow(order[start:stop])).to_batches()
                    size = file.write(batch.serialize())
                offsets.append(offsets[-1] + size)
        return Spill(self.folder / name, table.schema, rows, np.array(offsets))

    def remove(self, name: str) -> None:
        """Free a file or a folder of them before the stage ends."""
        (self.folder / name).remove()

    def _creating(self, name: str) -> AbstractContextManager[IO[bytes]]:
        file = self.folder / name
        # An object store shows a file only once it is whole, and renaming there is a copy.
        return file.replacing() if file.is_local else file.open("wb")
