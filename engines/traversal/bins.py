"""SpMV by partition-centric processing (Lakhotia et al., arXiv 1709.07122).

*Scatter* copies each source's value once into the bin of every block that it has an arc to.
*Gather* reads a block's bin in order and adds into sums that fit the core's own cache. Main memory
is only ever streamed, at 2 bytes per arc and 10 per copied value.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel
from graphmill.engines.traversal.intrinsics import STREAM_VALUES, U, stream_gather, times_weight
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks
from graphmill.engines.traversal.spmv import Blocking, RankUpdate, Values, apply_sums
from graphmill.engines.traversal.tiles import (
    by_range,
    count_tiles,
    fill_tiles,
    log2_block,
    prefix_sums,
)

_MARK_BIT = 15
_LOCAL_MASK = (1 << _MARK_BIT) - 1
MAX_BLOCK_VERTICES = 1 << _MARK_BIT
# Sums are put back in vertex order this many at a time, which stay in the first-level cache.
_PIECE = 1 << 10
_LINE_BYTES = 64


class _Layout(NamedTuple):
    """`sources` are stored by source block and the rest by target, so each phase reads in order."""

    tile_sources: NDArray[np.int64]
    sources: NDArray[np.uint16]  # the vertices whose values are copied
    scatter_to: NDArray[np.int64]
    tile_bins: NDArray[np.int64]
    bins: Values
    tile_arcs: NDArray[np.int64]
    columns: NDArray[np.uint16]
    weights: NDArray[np.float64] | None
    slots: NDArray[np.uint16]  # each vertex's place among its block's sums


class Bins:
    blocking: Blocking = "bins"

    def __init__(self, graph: Graph, block_vertices: int, dtype: DTypeLike, threads: int) -> None:
        shift = min(log2_block(block_vertices, graph.vertices), _MARK_BIT)
        counts = count_tiles(graph, shift, shift, threads)
        self.block_vertices, self.tasks = 1 << shift, len(counts.arcs)
        padded = -(-counts.rows // STREAM_VALUES) * STREAM_VALUES
        tile_sources, tile_bins, tile_arcs = map(prefix_sums, (padded, padded.T, counts.arcs.T))
        sources, columns = np.zeros(tile_sources[-1], np.uint16), np.empty(graph.arcs, np.uint16)
        arc_starts = by_range(tile_arcs, counts)
        row_starts = tile_sources[:-1].reshape(padded.shape)
        weights = fill_tiles(graph, counts, arc_starts, row_starts, columns, sources, threads)
        slots = np.empty(graph.vertices, np.uint16)
        run_tasks(_reorder_by_degree, threads, shift, self.tasks, tile_arcs, columns, slots)
        scatter_to, bins = by_range(tile_bins, counts), _line_aligned(len(sources), dtype)
        self.layout = _Layout(
            tile_sources, sources, scatter_to, tile_bins, bins, tile_arcs, columns, weights, slots
        )
        self._sums = np.empty((threads, self.block_vertices + _PIECE), np.float64)

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        threads, size = len(self._sums), self.block_vertices
        run_tasks(_scatter_values, threads, size, self.layout, values)
        run_tasks(_gather_bins, threads, size, self.layout, out, update, scratch=self._sums)


def _line_aligned(length: int, dtype: DTypeLike) -> Values:
    spare = np.empty(length + _LINE_BYTES, dtype)
    skip = -spare.ctypes.data % _LINE_BYTES // spare.itemsize
    return spare[skip : skip + length]


@kernel
def _reorder_by_degree(
    next_task: TaskCounter,
    shift: int,
    blocks: int,
    tile_arcs: NDArray[np.int64],
    columns: NDArray[np.uint16],
    slots: NDArray[np.uint16],
) -> None:
    """Renumber each block's vertices so that the busiest come first.

    In a skewed graph their sums then share a few cache lines, which take most of the additions.
    The order is by the bit length of the in-degree, and stable, so it is cheap to undo.
    """
    while True:
        block = fetch_add(next_task, 0, 1)
        if block >= blocks:
            break
        slot = slots[block << shift : (block + 1) << shift]
        arcs = columns[tile_arcs[block * blocks] : tile_arcs[(block + 1) * blocks]]
        in_degrees, bucket_starts = np.zeros(len(slot), np.uint32), np.zeros(34, np.int64)
        for arc in range(len(arcs)):
            in_degrees[U(arcs[arc] & _LOCAL_MASK)] += 1
        for i in range(len(slot)):
            bucket = 32
            while in_degrees[i] >> (32 - bucket):
                bucket -= 1
            in_degrees[i] = bucket
            bucket_starts[bucket + 1] += 1
        for bucket in range(33):
            bucket_starts[bucket + 1] += bucket_starts[bucket]
        for i in range(len(slot)):
            slot[i] = bucket_starts[in_degrees[i]]
            bucket_starts[in_degrees[i]] += 1
        for arc in range(len(arcs)):
            arcs[arc] = (arcs[arc] & ~_LOCAL_MASK) | slot[U(arcs[arc] & _LOCAL_MASK)]


@kernel
def _scatter_values(
    next_task: TaskCounter, block_vertices: int, layout: _Layout, values: Values
) -> None:
    tile_sources, sources, scatter_to, _, bins, _, _, _, _ = layout
    blocks = len(scatter_to)
    while True:
        source = fetch_add(next_task, 0, 1)
        if source >= blocks:
            break
        base = source * block_vertices
        for block in range(blocks):
            tile, place = source * blocks + block, scatter_to[source, block]
            source_index, end = tile_sources[tile], tile_sources[tile + 1]
            while source_index < end:
                stream_gather(bins, place, values, base, sources, source_index)
                source_index += STREAM_VALUES
                place += STREAM_VALUES


@kernel
def _gather_bins(
    next_task: TaskCounter,
    block_vertices: int,
    layout: _Layout,
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    _, _, scatter_to, tile_bins, bins, tile_arcs, columns, weights, slots = layout
    blocks, piece = len(scatter_to), sums[block_vertices:]
    for i in range(block_vertices):
        sums[i] = 0.0
    while True:
        block = fetch_add(next_task, 0, 1)
        if block >= blocks:
            break
        for tile in range(block * blocks, (block + 1) * blocks):
            place = tile_bins[tile] - 1
            for arc in range(tile_arcs[tile], tile_arcs[tile + 1]):
                column = columns[U(arc)]
                place += column >> _MARK_BIT
                sums[U(column & _LOCAL_MASK)] += times_weight(bins[U(place)], weights, arc)
        end = min((block + 1) * block_vertices, len(out))
        for first in range(block * block_vertices, end, _PIECE):
            count = min(_PIECE, end - first)
            for i in range(count):
                slot = slots[U(first + i)]
                piece[i] = sums[slot]
                sums[slot] = 0.0
            apply_sums(piece, first, count, block, out, update)
