"""The compiled kernels, and the steps that both models take."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda.device import Argument, Device, DeviceArray
from graphmill.engines.cuda.segments import BLOCK, blocks_for, source_with_segments
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix

PRODUCT_TILE, TRANSPOSE_TILE = 64, 32
# Threads share the host's part of the scoring, but take turns on the device, whose memory holds
# the panels of only one.
DEVICE_LOCK = threading.Lock()


def source() -> str:
    sizes = f"constexpr int {PRODUCT_TILE=}, {TRANSPOSE_TILE=};"
    return source_with_segments(str(__package__), "scoring.cu", sizes)


class Kernels:
    def __init__(self, device: Device) -> None:
        self.device, self._module = device, device.compile(source())

    def per_entry(self, name: str, entries: int, *arguments: Argument) -> None:
        """Launch a kernel that has a thread for each entry of its output."""
        self._module.launch(name, blocks_for(entries), BLOCK, *arguments)

    def per_tile(self, name: str, side: int, shape: tuple[int, int], *arguments: Argument) -> None:
        """Launch a kernel that has a block for each square tile of its output."""
        down, across = (-(-length // side) for length in shape)
        self._module.launch(name, down * across, BLOCK, *arguments)

    def users_that_fit(self, user_bytes: int, most: int) -> int:
        """How many to score at once. Half the free memory is left for the lists, and for others."""
        return max(1, min(most, self.device.free_memory() // (2 * user_bytes)))

    def best(self, scores: DeviceArray, histories: Matrix, length: int) -> Indices:
        """Each user's best items that they lack, in rising order after any padding of -1."""
        device, (users, items) = self.device, histories.shape
        best = device.empty((users, length), np.int32)
        best.fill(-1)
        offsets = device.upload(histories.indptr.astype(np.int64))
        owned = device.upload(histories.indices.astype(np.uint32))
        arguments = scores, items, offsets, owned, -np.inf, length, best
        self._module.launch("select_best", users, BLOCK, *arguments)
        return np.sort(device.download(best), axis=1)

    def take(self, values: DeviceArray, places: NDArray[Any]) -> Floats:
        """`values.flat[places]`, and 0 where a place is negative."""
        out = self.device.empty(places.shape, np.float32)
        on_device = self.device.upload(places.astype(np.int64))
        self.per_entry("take", places.size, values, on_device, places.size, out)
        return self.device.download(out)
