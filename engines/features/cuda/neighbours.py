"""What `features.neighbours` computes, on a GPU. Blocks stay there from one hop to the next."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.cuda import Device, DeviceArray, Module
from graphmill.engines.cuda.segments import BLOCK, SegmentedRows, blocks_for, source_with_segments
from graphmill.engines.graph import Graph


def source(dtype: DTypeLike) -> str:
    value = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    return source_with_segments(str(__package__), "neighbours.cu", f"using Value = {value};")


class CudaNeighbours:
    def __init__(self, graph: Graph, device: Device) -> None:
        self.device, self._arcs = device, SegmentedRows(graph.offsets, graph.targets, device)
        self._modules: dict[np.dtype[Any], Module] = {}

    def aggregate(
        self, to_mean: DeviceArray, to_max: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        device, arcs, dtype, width = self.device, self._arcs, to_mean.dtype, to_mean.shape[1]
        launch, values = self._module(dtype).launch, (width, to_mean, to_max, np.nan)
        parts = [
            device.empty((arcs.segments, width), each) for each in (np.float64, np.uint32, dtype)
        ]
        means, maxima = (device.empty(to_mean.shape, dtype) for _ in range(2))
        grid = blocks_for(arcs.segments * width)
        launch("aggregate_segments", grid, BLOCK, *arcs.by_segment, *values, *parts)
        grid = blocks_for(arcs.rows * width)
        launch("aggregate_rows", grid, BLOCK, *arcs.by_row, *values, *parts, means, maxima)
        return means, maxima

    def mutual(self) -> NDArray[np.int64]:
        arcs, count = self._arcs, len(self._arcs.columns)
        counts = self.device.zeros(arcs.rows, np.uint32)
        arguments = arcs.offsets, arcs.rows, arcs.columns, count, counts
        module = self._module(np.dtype(np.float32))
        module.launch("count_mutual", blocks_for(count), BLOCK, *arguments)
        return self.device.download(counts).astype(np.int64)

    def _module(self, dtype: np.dtype[Any]) -> Module:
        if dtype not in self._modules:
            self._modules[dtype] = self.device.compile(source(dtype))
        return self._modules[dtype]
