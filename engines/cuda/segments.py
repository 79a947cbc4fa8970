"""A sparse pattern on the device, with its long rows cut so that no thread sums a hub alone."""

from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda.device import Device, DeviceArray

BLOCK = 256
SEGMENT = 512


class SegmentedRows:
    def __init__(self, offsets: NDArray[Any], columns: NDArray[Any], device: Device) -> None:
        offsets = offsets.astype(np.int64, copy=False)
        lengths = np.diff(offsets)
        long_rows = np.flatnonzero(lengths > SEGMENT)
        counts = -(-lengths[long_rows] // SEGMENT)
        owners = np.repeat(long_rows, counts)
        places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        begins = offsets[owners] + places * SEGMENT
        self.rows, self.segments = len(lengths), len(begins)
        self.offsets = device.upload(offsets)
        self.columns = device.upload(columns.astype(np.uint32, copy=False))
        self._begins = device.upload(begins)
        self._ends = device.upload(np.minimum(begins + SEGMENT, offsets[owners + 1]))

    @property
    def by_segment(self) -> tuple[DeviceArray | int, ...]:
        """The first arguments of a kernel that reduces the segments."""
        return self._begins, self._ends, self.segments, self.columns

    @property
    def by_row(self) -> tuple[DeviceArray | int, ...]:
        """The first arguments of a kernel that reduces the rows."""
        return self.offsets, self.rows, self._begins, self.segments, self.columns


def source_with_segments(package: str, name: str, preamble: str = "") -> str:
    """A package's kernels, after the helpers in segments.cuh."""
    helpers = files(__package__).joinpath("segments.cuh").read_text("utf-8")
    kernels = files(package).joinpath(name).read_text("utf-8")
    return "\n".join([preamble, f"constexpr int {BLOCK=}, {SEGMENT=};", helpers, kernels])


def blocks_for(threads: int) -> int:
    return -(-threads // BLOCK)
