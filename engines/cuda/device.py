"""The interface that host code uses to compile kernels, launch them and move memory."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Shape = int | tuple[int, ...]


class CompileError(RuntimeError):
    """The source did not compile. The message holds the compiler's log."""


class KernelFault(RuntimeError):
    """The emulator saw a kernel do something that is undefined on a GPU."""


class DeviceArray(Protocol):
    """Contiguous device memory. The host reads it only through `Device.download`."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def nbytes(self) -> int: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self:
        """A view of consecutive rows."""

    def fill(self, value: float, /) -> None: ...


Argument = DeviceArray | int | float | np.generic | None


class Module(Protocol):
    """The compiled `extern "C" __global__` functions of one source."""

    def launch(
        self, name: str, grid: int, block: int, *args: Argument, shared_bytes: int = 0
    ) -> None:
        """Queue a kernel on `grid` blocks of `block` threads. An empty grid does nothing.

        A pointer takes a device array of exactly its type, or None. A number is converted to the
        declared type, and refused if it does not fit.
        """


class Device(Protocol):
    """Work runs in the order queued. An allocation that does not fit raises MemoryError."""

    name: str
    multiprocessors: int
    cache_bytes: int
    """The size of the last-level cache."""

    def compile(self, source: str) -> Module:
        """A process compiles a source once, however often it asks or opens the device."""

    def upload(self, array: NDArray[Any]) -> DeviceArray: ...

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray: ...

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray: ...

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """A copy on the host, once all queued work is done."""

    def synchronize(self) -> None:
        """Wait for all queued work."""

    def free_memory(self) -> int:
        """Bytes that can still be allocated, though perhaps not as one array."""
