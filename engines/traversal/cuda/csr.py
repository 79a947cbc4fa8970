"""A sparse matrix on the device, cut into a chunk for each thread block."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.cuda.source import BLOCK
from graphmill.engines.traversal.layouts import TocabLayout

# Hubs often have neighbouring ids. Cutting by arcs too keeps them from landing in one block.
CHUNK_ARCS = 1 << 15


@dataclass(frozen=True, eq=False)
class DeviceCsr:
    """Chunk c has the rows `chunks[c] : chunks[c + 1]`, whose columns count from `bases[c]`."""

    chunks: DeviceArray
    bases: DeviceArray
    offsets: DeviceArray
    columns: DeviceArray
    weights: DeviceArray | None

    @classmethod
    def plain(cls, graph: Graph, device: Device) -> "DeviceCsr":
        one_block = np.array([0, graph.vertices])
        return cls._upload(device, graph.offsets, graph.targets, graph.weights, one_block, 0)

    @classmethod
    def blocked(cls, layout: TocabLayout, device: Device) -> "DeviceCsr":
        block_rows = layout.tile_rows[:: max(layout.ranges, 1)]
        arcs = layout.row_offsets(), layout.columns, layout.weights
        return cls._upload(device, *arcs, block_rows, layout.block_vertices)

    @classmethod
    def _upload(
        cls,
        device: Device,
        offsets: NDArray[np.int64],
        columns: NDArray[np.uint32],
        weights: NDArray[np.float64] | None,
        block_rows: NDArray[np.int64],
        block_vertices: int,
    ) -> "DeviceCsr":
        by_rows = np.arange(0, len(offsets), BLOCK)
        by_arcs = np.searchsorted(offsets, np.arange(0, len(columns), CHUNK_ARCS))
        chunks = np.unique(np.concatenate([by_rows, by_arcs, block_rows]).astype(np.int64))
        blocks = np.searchsorted(block_rows, chunks[:-1], "right") - 1
        return cls(
            device.upload(chunks),
            device.upload((blocks * block_vertices).astype(np.uint32)),
            device.upload(offsets),
            device.upload(columns),
            None if weights is None else device.upload(weights),
        )

    @property
    def grid(self) -> int:
        return len(self.bases)

    @property
    def arrays(self) -> tuple[DeviceArray, ...]:
        """The first arguments of every kernel that walks chunks."""
        return self.chunks, self.bases, self.offsets, self.columns


def rows_per_block(rows: int, arcs: int) -> int:
    """For a list of vertices: the longer their rows, the fewer to a block."""
    return max(1, min(BLOCK, rows * (CHUNK_ARCS // 8) // max(arcs, 1)))
