"""Launching the kernel for 4-cycles, on a whole graph or on two of its blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.mining.cuda.buffers import allocate, read_sum, resident_blocks, zero_sum
from graphmill.engines.mining.cuda.source import fixed_source

_THREADS = 128
_COUNT, _CREDIT, _CLEAR = 1, 2, 4
# A root gets a block for every so many middles, once it is worth launches of its own.
_MIDDLES_PER_BLOCK, _HUB_MIDDLES = 256, 2048


class DeviceRows(NamedTuple):
    """Row i runs from `starts[i]` to `stops[i]` in `items`."""

    starts: DeviceArray
    stops: DeviceArray
    items: DeviceArray


class SquareSearch:
    """It keeps its tables of counters, one for each of `ends` vertices, between calls."""

    def __init__(self, device: Device, ends: int) -> None:
        self._device, self._ends = device, ends
        self._module = device.compile(fixed_source("squares.cu"))
        self._asked = self._teams = 0
        self._tables: DeviceArray | None = None

    def count(
        self,
        roots: NDArray[np.uint32],
        widths: NDArray[np.int64],
        middles: DeviceRows,
        ends: DeviceRows,
        counts: Sequence[DeviceArray | None],
        first_root: int = 0,
        first_end: int = 0,
    ) -> int:
        """`widths` are the roots' numbers of middles. `counts` are of roots, middles and ends."""
        device, most = self._device, resident_blocks(self._device, _THREADS)
        # Hubs first, so that a launch does not end on its longest tasks.
        hubs = np.flatnonzero(widths >= _HUB_MIDDLES)
        others = np.flatnonzero((widths > 1) & (widths < _HUB_MIDDLES))[::-1]
        order = np.r_[hubs[np.argsort(-widths[hubs])], others]
        if not len(order):
            return 0
        widths, on_device, total = widths[order], device.upload(roots[order]), zero_sum(device)
        if (wanted := min(len(order), most)) > self._asked:
            self._tables = None
            self._teams, self._tables = allocate(device, wanted, self._ends, device.zeros)
            self._asked = wanted
        shared = (first_root, *middles, *ends, first_end, self._ends, self._tables, total, *counts)

        def launch(some: DeviceArray, team_size: int, steps: int) -> None:
            grid = min(len(some), self._teams) * team_size
            self._module.launch(
                "squares", grid, _THREADS, some, len(some), team_size, steps, *shared
            )

        steps = (_COUNT, _CLEAR) if counts[0] is None else (_COUNT, _CREDIT, _CLEAR)
        for first in range(0, len(hubs), self._teams):
            team_size = min(int(widths[first]) // _MIDDLES_PER_BLOCK, most)
            for step in steps:
                launch(on_device[first : min(first + self._teams, len(hubs))], team_size, step)
        launch(on_device[len(hubs) :], 1, sum(steps))
        return read_sum(device, total)
