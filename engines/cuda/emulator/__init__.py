"""A CUDA device on the CPU, for tests: the same kernel source, built by g++.

It checks answers and synchronisation. It says nothing about speed.
"""

import weakref
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.cache import cache_folder
from graphmill.engines.cuda.device import DeviceArray, Module, Shape
from graphmill.engines.cuda.emulator.build import Check, Toolchain
from graphmill.engines.cuda.emulator.memory import EmulatedArray
from graphmill.engines.cuda.emulator.module import EmulatedModule

LaneOrder = Literal["forward", "reverse"]
LANE_ORDERS: tuple[LaneOrder, ...] = ("forward", "reverse")


class Emulator:
    """`lane_order` orders lanes, warps and blocks alike: a missing barrier may show in only one.

    `check` runs each launch under AddressSanitizer, or looks for races. `portable` switches fibers
    with ucontext, as happens anyway on processors other than x86-64.
    """

    name = "emulator"

    def __init__(
        self,
        lane_order: LaneOrder = "forward",
        *,
        check: Check | None = None,
        portable: bool = False,
        memory: int = 1 << 30,
        multiprocessors: int = 2,
        cache_bytes: int = 1 << 20,
    ) -> None:
        if lane_order not in LANE_ORDERS:
            raise ValueError(f"lane_order is {lane_order!r}, not one of {LANE_ORDERS}")
        self.multiprocessors = multiprocessors
        self.cache_bytes = cache_bytes
        self._reverse = lane_order == "reverse"
        self._toolchain = Toolchain(check, portable)
        self._memory = memory
        self._allocations = weakref.WeakValueDictionary[int, NDArray[np.uint8]]()

    def compile(self, source: str) -> Module:
        return _compiled(source, self._toolchain, self._reverse, cache_folder())

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        copy.values[...] = array
        return copy

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        array.fill(0)
        return array

    def empty(self, shape: Shape, dtype: DTypeLike) -> EmulatedArray:
        size, free = int(np.prod(shape)) * np.dtype(dtype).itemsize, self.free_memory()
        if size > free:
            raise MemoryError(f"the emulated device cannot allocate {size:,} bytes: {free:,} free")
        # Uninitialised memory reads as NaN, or as an index that is out of range.
        allocation = np.full(size, 0xFF, np.uint8)
        self._allocations[id(allocation)] = allocation
        return EmulatedArray(allocation.view(dtype).reshape(shape), allocation)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        if not isinstance(array, EmulatedArray):
            raise TypeError(f"only a device array can be downloaded, not {type(array).__name__}")
        return array.values.copy()

    def synchronize(self) -> None:
        """Launches have finished when they return."""

    def free_memory(self) -> int:
        return self._memory - sum(map(len, self._allocations.values()))


@cache
def _compiled(source: str, toolchain: Toolchain, reverse: bool, _folder: Path) -> Module:
    """The cache folder is part of the key, because a module goes on reading its build there."""
    return EmulatedModule(source, toolchain, reverse)
