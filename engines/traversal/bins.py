"""The product by partition-centric processing (Lakhotia et al., arXiv 1709.07122).

*Scatter* copies each source's value once into the bin of every block that it has an arc to.
*Gather* reads a block's bin in order and adds into sums that fit the core's own cache. Main memory
is only ever streamed, at 2 bytes an arc and 10 a copied value.
"""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel
from graphmill.engines.traversal.dealing import Tickets, deal
from graphmill.engines.traversal.instructions import STREAM_VALUES, U, stream_picked, weigh
from graphmill.engines.traversal.product import Blocking, RankUpdate, Values, deliver
from graphmill.engines.traversal.tiles import by_range, count_tiles, fill_tiles, shift_for, starts

_MARK_BIT = 15
_LOCAL_MASK = (1 << _MARK_BIT) - 1
MAX_BLOCK_VERTICES = 1 << _MARK_BIT
# Sums are put back in vertex order this many at a time, which stay in the first-level cache.
_PIECE = 1 << 10
_LINE_BYTES = 64


class Bins:
    blocking: Blocking = "bins"

    def __init__(self, graph: Graph, block_vertices: int, dtype: DTypeLike, threads: int) -> None:
        shift = min(shift_for(block_vertices, graph.vertices), _MARK_BIT)
        counts = count_tiles(graph, shift, shift, threads)
        self.block_vertices, self.tasks = 1 << shift, len(counts.arcs)
        # Each phase reads its own arrays in order: picks go by source, bins and columns by block.
        padded = -(-counts.rows // STREAM_VALUES) * STREAM_VALUES
        self._tile_picks = starts(padded)
        self._tile_bins, self._tile_arcs = starts(padded.T), starts(counts.arcs.T)
        self._scatter_to = by_range(self._tile_bins, counts)
        self._picks = np.zeros(self._tile_picks[-1], np.uint16)
        self._bins = _line_aligned(len(self._picks), dtype)
        self._columns = np.empty(graph.arcs, np.uint16)
        places = by_range(self._tile_arcs, counts), self._tile_picks[:-1].reshape(padded.shape)
        self._weights = fill_tiles(graph, counts, *places, self._columns, self._picks, threads)
        self._slots = np.empty(graph.vertices, np.uint16)
        deal(_pack_hubs, threads, shift, self.tasks, self._tile_arcs, self._columns, self._slots)
        self.nbytes = sum(a.nbytes for a in vars(self).values() if isinstance(a, np.ndarray))
        self._sums = np.empty((threads, self.block_vertices + _PIECE), np.float64)

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        threads, size = len(self._sums), self.block_vertices
        picks = self._tile_picks, self._picks, self._scatter_to
        deal(_scatter, threads, size, *picks, values, self._bins)
        bins = self.tasks, self._tile_bins, self._bins
        arcs = self._tile_arcs, self._columns, self._weights, self._slots
        deal(_gather, threads, size, *bins, *arcs, out, update, scratch=self._sums)


def _line_aligned(length: int, dtype: DTypeLike) -> Values:
    spare = np.empty(length + _LINE_BYTES, dtype)
    skip = -spare.ctypes.data % _LINE_BYTES // spare.itemsize
    return spare[skip : skip + length]


@kernel
def _pack_hubs(
    tickets: Tickets,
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
        block = fetch_add(tickets, 0, 1)
        if block >= blocks:
            break
        slot = slots[block << shift : (block + 1) << shift]
        arcs = columns[tile_arcs[block * blocks] : tile_arcs[(block + 1) * blocks]]
        heat, free = np.zeros(len(slot), np.uint32), np.zeros(34, np.int64)
        for arc in range(len(arcs)):
            heat[U(arcs[arc] & _LOCAL_MASK)] += 1
        for i in range(len(slot)):
            coldness = 32
            while heat[i] >> (32 - coldness):
                coldness -= 1
            heat[i] = coldness
            free[coldness + 1] += 1
        for coldness in range(33):
            free[coldness + 1] += free[coldness]
        for i in range(len(slot)):
            slot[i] = free[heat[i]]
            free[heat[i]] += 1
        for arc in range(len(arcs)):
            arcs[arc] = (arcs[arc] & ~_LOCAL_MASK) | slot[U(arcs[arc] & _LOCAL_MASK)]


@kernel
def _scatter(
    tickets: Tickets,
    block_vertices: int,
    tile_picks: NDArray[np.int64],
    picks: NDArray[np.uint16],
    scatter_to: NDArray[np.int64],
    values: Values,
    bins: Values,
) -> None:
    blocks = len(scatter_to)
    while True:
        source = fetch_add(tickets, 0, 1)
        if source >= blocks:
            break
        base = source * block_vertices
        for block in range(blocks):
            tile, place = source * blocks + block, scatter_to[source, block]
            pick, end = tile_picks[tile], tile_picks[tile + 1]
            while pick < end:
                stream_picked(bins, place, values, base, picks, pick)
                pick += STREAM_VALUES
                place += STREAM_VALUES


@kernel
def _gather(
    tickets: Tickets,
    block_vertices: int,
    blocks: int,
    tile_bins: NDArray[np.int64],
    bins: Values,
    tile_arcs: NDArray[np.int64],
    columns: NDArray[np.uint16],
    weights: NDArray[np.float64] | None,
    slots: NDArray[np.uint16],
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    piece = sums[block_vertices:]
    for i in range(block_vertices):
        sums[i] = 0.0
    while True:
        block = fetch_add(tickets, 0, 1)
        if block >= blocks:
            break
        for tile in range(block * blocks, (block + 1) * blocks):
            place = tile_bins[tile] - 1
            for arc in range(tile_arcs[tile], tile_arcs[tile + 1]):
                column = columns[U(arc)]
                place += column >> _MARK_BIT
                sums[U(column & _LOCAL_MASK)] += weigh(bins[U(place)], weights, arc)
        end = min((block + 1) * block_vertices, len(out))
        for first in range(block * block_vertices, end, _PIECE):
            count = min(_PIECE, end - first)
            for i in range(count):
                slot = slots[U(first + i)]
                piece[i] = sums[slot]
                sums[slot] = 0.0
            deliver(piece, first, count, block, out, update)
