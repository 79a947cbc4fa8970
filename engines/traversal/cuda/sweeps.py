"""The sweeps of `traversal.sweeps` on the device, along sections that `upload_section` put there.

A range's sums or minima stay on the device while the other ranges' values pass through it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.cuda import Device, DeviceArray, Module
from graphmill.engines.edge_blocks import Arcs, Section
from graphmill.engines.ranges import VertexRanges
from graphmill.engines.traversal.cuda.source import BLOCK, SWEEP_EDGES, blocks_for, source


class CudaSweeps:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._modules: dict[np.dtype[Any], Module] = {}

    def upload_section(self, section: Section) -> Section:
        """The same section, whose arrays are on the device."""
        arrays: list[Any] = [None if part is None else self.device.upload(part) for part in section]
        return Section(*arrays)

    def launch(self, name: str, dtype: DTypeLike, arcs: Arcs, *arguments: Any) -> None:
        """`dtype` is that of the values which `add` sends."""
        if (dtype := np.dtype(dtype)) not in self._modules:
            self._modules[dtype] = self.device.compile(source("sweeps", dtype))
        segments, edges, _ = arcs.section
        walk: Any = segments, len(segments), edges, arcs.forward, arcs.block_bits
        grid = blocks_for(len(edges), SWEEP_EDGES)
        self._modules[dtype].launch(name, grid, BLOCK, *walk, *arguments)


class CudaSums:
    """Each receiver's sum of its senders' values. Atomics add them in no fixed order."""

    def __init__(self, sweeps: CudaSweeps, vertices: int) -> None:
        self._sweeps, self._sums = sweeps, sweeps.device.zeros(vertices, np.float64)

    def add(self, arcs: Iterable[Arcs], values: NDArray[Any], unit: float | None) -> None:
        """With a `unit`, a value counts times its edge's weight over that."""
        sent = self._sweeps.device.upload(values)
        for some in arcs:
            weights = None if unit is None else some.section.weights
            self._sweeps.launch("add", values.dtype, some, weights, unit or 1.0, sent, self._sums)

    def values(self) -> NDArray[np.float64]:
        return self._sweeps.device.download(self._sums)


class CudaMinima:
    """Like `Minima`, for uint32 values with a `length`, or float64 distances without one."""

    def __init__(
        self, sweeps: CudaSweeps, given: NDArray[Any], ranges: VertexRanges, length: int | None
    ) -> None:
        self._sweeps, self._device, self._length = sweeps, sweeps.device, length
        self._dtype, self._lowest = given.dtype, self._upload_words(given)
        self._lowered = self._device.zeros(ranges.blocks, np.uint32)

    def relax(self, arcs: Iterable[Arcs], values: NDArray[Any], changed: NDArray[np.bool_]) -> None:
        self._relax(arcs, self._upload_words(values), changed)

    def relax_own(self, arcs: Iterable[Arcs], changed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        self._lowered.fill(0)
        self._relax(arcs, self._lowest, changed)
        return self._device.download(self._lowered).astype(np.bool_)

    def values(self) -> NDArray[Any]:
        return self._device.download(self._lowest).view(self._dtype)

    def _upload_words(self, values: NDArray[Any]) -> DeviceArray:
        return self._device.upload(values.view(np.uint64) if self._length is None else values)

    def _relax(self, arcs: Iterable[Arcs], values: DeviceArray, changed: NDArray[np.bool_]) -> None:
        state = values, self._device.upload(changed), self._lowest, self._lowered
        name = "relax_distances" if self._length is None else "relax_counts"
        for some in arcs:
            lengths = some.section.weights if self._length is None else self._length
            self._sweeps.launch(name, np.float64, some, lengths, *state)
