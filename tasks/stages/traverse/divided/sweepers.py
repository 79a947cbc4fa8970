"""Where a task sweeps a range's edges: on the CPU, or on its worker's GPU."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal.sweeps import CpuMinima, Minima
from graphmill.tasks.data.by_range import RangeArray, neighbour_sums
from graphmill.tasks.data.edge_grid import Share


class Sweeper(Protocol):
    """It is sent with each task."""

    def attach(self, share: Share) -> Share:
        """The same share, whose arcs are where the other two methods need them."""

    def in_sums(self, share: Share, values: RangeArray, unit: float | None) -> NDArray[np.float64]:
        """As `neighbour_sums` gives them, along the arcs into the range."""

    def minima(self, share: Share, given: NDArray[Any], length: int | None) -> Minima: ...


class CpuSweeper:
    def attach(self, share: Share) -> Share:
        return share

    def in_sums(self, share: Share, values: RangeArray, unit: float | None) -> NDArray[np.float64]:
        return neighbour_sums(share, values, "in", unit=unit)

    def minima(self, share: Share, given: NDArray[Any], length: int | None) -> Minima:
        return CpuMinima(given, share.ranges, length)
