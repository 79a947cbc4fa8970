"""The launch interface on a real GPU, through CuPy."""

import sys
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.cuda.device import Argument, CompileError, DeviceArray, Module, Shape
from graphmill.engines.cuda.signature import Signatures
from graphmill.engines.errors import Refusal

OPTIONS = ("--std=c++17",)
# The share of a GPU that RMM's pool may grow to. The rest is for CUDA's context and for NCCL.
POOL_SHARE = 0.9


class Gpu:
    """CuPy's current device, which under dask-cuda is the worker's own."""

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise Refusal(f"the GPU needs CuPy, which did not load: {error}") from error
        try:
            self._device = cupy.cuda.Device()
            properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise Refusal(f"there is no usable GPU: {error}") from error
        self._cupy = cupy
        self.name: str = properties["name"].decode()
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.cache_bytes: int = properties["l2CacheSize"]

    def compile(self, source: str) -> Module:
        return _compiled(source)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        array = np.ascontiguousarray(array)
        # `cupy.asarray` would stage it in pinned memory of up to twice its size, and keep that.
        on_device = self._cupy.empty(array.shape, array.dtype)
        on_device.set(array)
        # The caller may change or free the array at once.
        self.synchronize()
        return cast(DeviceArray, on_device)

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        return cast(DeviceArray, self._cupy.zeros(shape, dtype))

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        return cast(DeviceArray, self._cupy.empty(shape, dtype))

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return cast(NDArray[Any], self._cupy.asnumpy(array))

    def synchronize(self) -> None:
        self._device.synchronize()

    def free_memory(self) -> int:
        # The driver counts what a pool holds in reserve as used.
        free, total = self._device.mem_info
        if (idle := _idle_in_rmm()) is None:
            return int(free + self._cupy.get_default_memory_pool().free_bytes())
        return idle + max(int(free - total * (1 - POOL_SHARE)), 0)


def _idle_in_rmm() -> int | None:
    """None unless RMM has a pool whose allocations are tracked."""
    rmm = sys.modules.get("rmm")
    tracker: Any = rmm and rmm.mr.get_current_device_resource()
    pool: Any = getattr(tracker, "upstream_mr", None)
    if hasattr(tracker, "get_allocated_bytes") and hasattr(pool, "pool_size"):
        return int(pool.pool_size() - tracker.get_allocated_bytes())
    return None


@cache
def _compiled(source: str) -> Module:
    """CuPy's kernels load themselves on whichever device is current."""
    return _GpuModule(source)


class _GpuModule:
    def __init__(self, source: str) -> None:
        import cupy

        self._signatures = Signatures(source)
        self._array_type = cupy.ndarray
        module = cupy.RawModule(code=source, options=OPTIONS)
        try:
            self._kernels = {name: module.get_function(name) for name in self._signatures}
        except cupy.cuda.compiler.CompileException as error:
            raise CompileError(str(error)) from error

    def launch(
        self, name: str, grid: int, block: int, *args: Argument, shared_bytes: int = 0
    ) -> None:
        values = self._signatures.bind(name, grid, block, args, shared_bytes, self._array_type)
        if not grid:
            return  # CuPy would run one block.
        kernel = self._kernels[name]
        # Static and dynamic shared memory together may exceed 48 KiB only by opting in.
        if shared_bytes and shared_bytes > kernel.max_dynamic_shared_size_bytes:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        kernel((int(grid),), (int(block),), values, shared_mem=int(shared_bytes))
