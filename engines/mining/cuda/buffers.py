"""Sizing grids and their buffers by the device and its free memory."""

from collections.abc import Callable

import numpy as np

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.errors import Refusal
from graphmill.engines.mining.cpu.intrinsics import join_words

_THREADS_PER_MULTIPROCESSOR = 2048
_MEMORY_SHARE = 0.5


class DeviceOutOfMemoryError(Refusal):
    """The graph, or the least that a search needs beside it, does not fit the device."""


def resident_blocks(device: Device, threads: int) -> int:
    """The most blocks of this many threads that the device runs at once."""
    return device.multiprocessors * _THREADS_PER_MULTIPROCESSOR // threads


def allocate(
    device: Device, wanted: int, words_each: int, make: Callable[[int, type], DeviceArray]
) -> tuple[int, DeviceArray]:
    """As many buffers of 32-bit words as are wanted and fit, and their array, which `make` gives.

    A pool's free memory may lie in pieces, so a request that fails is halved and tried again.
    """
    count = min(wanted, int(device.free_memory() * _MEMORY_SHARE) // max(4 * words_each, 1))
    while count:
        try:
            return count, make(count * words_each, np.uint32)
        except MemoryError:
            count //= 2
    raise DeviceOutOfMemoryError(
        f"{device.name} has no room for {4 * words_each:,} bytes of search buffers beside the graph"
    )


def zero_sum(device: Device) -> DeviceArray:
    """The two words that kernels add a total to."""
    return device.zeros(2, np.uint64)


def read_sum(device: Device, words: DeviceArray) -> int:
    return join_words(*device.download(words).tolist())
