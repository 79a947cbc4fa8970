"""Sweeps on each worker's GPU, which keeps the sections that fit and is sent the rest each time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines import cuda
from graphmill.engines.edge_blocks import Section
from graphmill.engines.traversal.cuda.sweeps import CudaMinima, CudaSums, CudaSweeps
from graphmill.engines.traversal.sweeps import Minima
from graphmill.storage.scratch import Scratch
from graphmill.tasks.cluster.gpu.memory import released_after
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.by_range import Division, RangeArray
from graphmill.tasks.data.edge_grid import SectionCache, Share, StoredSection

# Of a GPU's free memory. The rest is for the allocator's rounding and the kernels' code.
USABLE_SHARE = 0.9
# A task has two values there for each vertex of a range: its own, and a sender's.
VERTEX_BYTES = 16


@dataclass(frozen=True)
class GpuSweeper:
    """`reserved` bytes of each GPU hold no kept section. `scratch` tells one run from another."""

    scratch: Scratch
    reserved: int

    def attach(self, share: Share) -> Share:
        return replace(share, cache=_TieredCache(on_gpu=_resident(self), on_host=share.cache))

    def in_sums(self, share: Share, values: RangeArray, unit: float | None) -> NDArray[np.float64]:
        sums = CudaSums(_resident(self).sweeps, len(share.vertices))
        for other in share.tiles:
            sums.add(share.arcs_from(other, "in"), values.get(other), unit)
        return sums.values()

    def minima(self, share: Share, given: NDArray[Any], length: int | None) -> Minima:
        return CudaMinima(_resident(self).sweeps, given, share.ranges, length)


@contextmanager
def gpu_sweeper(division: Division) -> Iterator[GpuSweeper]:
    largest = max((stored.stop - stored.start for stored in division.grid.sections), default=0)
    # A streamed section is still referred to while the next one is uploaded.
    reserved = VERTEX_BYTES * division.ranges.width + 2 * largest
    with released_after(division.pool, _release):
        yield GpuSweeper(division.context.scratch, reserved)


@dataclass
class _Resident:
    """What a GPU keeps between tasks, and the bytes that further sections may take."""

    sweeps: CudaSweeps
    free: int
    sections: dict[StoredSection, Section] = field(default_factory=dict)


@dataclass(kw_only=True)
class _TieredCache(SectionCache):
    """Sections fill the GPU first and then the host's cache, so none is kept in both."""

    on_gpu: _Resident
    on_host: SectionCache

    def read(self, stored: StoredSection) -> Section:
        gpu, size = self.on_gpu, stored.stop - stored.start
        if stored not in gpu.sections:
            if size > gpu.free:
                return gpu.sweeps.upload_section(self.on_host.read(stored))
            gpu.sections[stored] = gpu.sweeps.upload_section(stored.read())
            gpu.free -= size
        return gpu.sections[stored]


@held
def _resident(sweeper: GpuSweeper) -> _Resident:
    device = cuda.open_device()
    return _Resident(
        CudaSweeps(device), int(device.free_memory() * USABLE_SHARE) - sweeper.reserved
    )


def _release() -> None:
    _resident.cache_clear()
