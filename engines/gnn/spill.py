"""A rank's arrays: in memory while a budget lasts, and after that in one temporary file.

The file is read and written, not mapped, because mapped pages count as resident memory.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.errors import Refusal


class Spill:
    """The file is in `folder`, or the temporary folder, and goes when this is closed."""

    def __init__(self, keep_bytes: int, folder: str | None = None) -> None:
        self._keep_bytes, self._folder = keep_bytes, folder
        self._file: IO[bytes] | None = None
        self.kept = 0
        self.spilled = 0

    def close(self) -> None:
        if self._file:
            # Closing flushes, which fails again on a full disk.
            with suppress(OSError):
                self._file.close()

    def keeps(self, size: int) -> bool:
        """Whether this many more bytes stay in memory. If so, they are counted."""
        if fits := self.kept + size <= self._keep_bytes:
            self.kept += size
        return fits

    def allocate(self, size: int) -> int:
        """The place of a new stretch of zeros in the file."""
        start, self.spilled = self.spilled, self.spilled + size
        with self._opened() as file:
            file.truncate(self.spilled)
        return start

    def write(self, start: int, values: NDArray[Any]) -> None:
        with self._opened() as file:
            file.seek(start)
            file.write(_bytes_of(np.ascontiguousarray(values)))

    def read(self, start: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        values = np.empty(shape, dtype)
        with self._opened() as file:
            file.seek(start)
            file.readinto(_bytes_of(values))
        return values

    def on_disk(self, values: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        """Write an array to the file, and give the function that reads it back."""
        start, shape, dtype = self.allocate(values.nbytes), values.shape, values.dtype
        self.write(start, values)
        return lambda: self.read(start, shape, dtype)

    def put(self, values: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        """As `on_disk`, but in memory if there is room."""
        return values.view if self.keeps(values.nbytes) else self.on_disk(values)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            yield self._file
        except OSError as error:
            raise Refusal(
                f"cannot keep streamed parts in {self._folder or tempfile.gettempdir()} "
                f"({error.strerror}); give --spill-dir a folder with room on each worker"
            ) from None


class StoredRows:
    """A float32 matrix, at first all zeros, that is read and written in ranges of rows."""

    def __init__(self, spill: Spill, count: int, width: int, device: torch.device) -> None:
        self.width, self._spill, self._device = width, spill, device
        self._values: Tensor | None = None
        if spill.keeps(4 * count * width):
            self._values = torch.from_numpy(np.zeros((count, width), np.float32)).to(device)
        else:
            self._start = spill.allocate(4 * count * width)

    def read(self, rows: range) -> Tensor:
        """A view or a copy, so change rows only through `write` and `editing`."""
        if self._values is not None:
            return self._values[rows.start : rows.stop]
        values = self._spill.read(self._place(rows.start), (len(rows), self.width), np.float32)
        return torch.from_numpy(values).to(self._device)

    def write(self, first: int, values: Tensor) -> None:
        if self._values is not None:
            self._values[first : first + len(values)] = values
        else:
            self._spill.write(self._place(first), values.cpu().numpy())

    def clear(self, rows: range) -> None:
        self.write(rows.start, torch.zeros(len(rows), self.width))

    @contextmanager
    def editing(self, rows: range) -> Iterator[Tensor]:
        values = self.read(rows)
        yield values
        if self._values is None:
            self.write(rows.start, values)

    def _place(self, row: int) -> int:
        return self._start + 4 * row * self.width


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).view(np.uint8).data
