"""The emulator's device memory."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class EmulatedArray:
    """Not an ndarray, so that host code cannot do here what would fail on a GPU."""

    def __init__(self, values: NDArray[Any], allocation: NDArray[np.uint8]) -> None:
        self.values = values
        self.allocation = allocation
        self.dtype, self.shape, self.nbytes = values.dtype, values.shape, values.nbytes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice, /) -> Self:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("a device array can only be sliced, in steps of 1; download it to read")
        return type(self)(self.values[rows], self.allocation)

    def fill(self, value: float, /) -> None:
        self.values.fill(value)
