"""A ranked graph's arrays on a device."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.mining.cuda.buffers import DeviceOutOfMemoryError
from graphmill.engines.mining.directions import Direction
from graphmill.engines.mining.ranked import RankedGraph


class UploadedGraph:
    def __init__(self, device: Device, graph: RankedGraph) -> None:
        self.device, self.graph = device, graph
        *self._rows, self._labels = self._upload((*graph.rows(), graph.labels))
        self._directed_rows: dict[Direction, list[DeviceArray]] = {}

    def _upload(self, arrays: Iterable[NDArray[Any]]) -> list[DeviceArray]:
        try:
            return [self.device.upload(array) for array in arrays]
        except MemoryError:
            raise DeviceOutOfMemoryError(f"the graph does not fit on {self.device.name}") from None

    def directed_rows(self, direction: Direction) -> list[DeviceArray]:
        if direction not in self._directed_rows:
            self._directed_rows[direction] = self._upload(self.graph.rows(direction))
        return self._directed_rows[direction]

    @property
    def arrays(self) -> tuple[DeviceArray, ...]:
        return (*self._rows, self._labels)
