"""The TOCAB layouts (Chen, "GraphCage", arXiv 1904.02241), shared by the CPU and CUDA kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.traversal.tiles import (
    by_range,
    count_tiles,
    fill_tiles,
    log2_block,
    prefix_sums,
)

MARK_BIT = 31
LOCAL_MASK = (1 << MARK_BIT) - 1
RANGE_VERTICES = 1 << 14


class TocabLayout(NamedTuple):
    """A graph's arcs in tiles, stored block after block: tile = block * ranges + range.

    To pull, rows are destinations and columns are sources; to push, the other way round. Tile t
    has the rows `tile_rows[t] : tile_rows[t + 1]` and the arcs `tile_arcs[t] : tile_arcs[t + 1]`.
    `rows` count from the start of their range and `columns` from the start of their block, and
    MARK_BIT is set in the first column of each row.
    """

    vertices: int
    blocks: int
    ranges: int
    block_vertices: int
    range_vertices: int
    tile_rows: NDArray[np.int64]
    tile_arcs: NDArray[np.int64]
    rows: NDArray[np.uint16]
    columns: NDArray[np.uint32]
    weights: NDArray[np.float64] | None

    def row_offsets(self) -> NDArray[np.int64]:
        """Where each row's arcs start, and then where the last row's end."""
        return np.append(np.flatnonzero(self.columns > LOCAL_MASK), len(self.columns))

    def row_vertices(self) -> NDArray[np.uint32]:
        """The vertex of each row."""
        bases = np.arange(0, self.vertices, self.range_vertices, dtype=np.uint32)
        return np.repeat(np.tile(bases, self.blocks), np.diff(self.tile_rows)) + self.rows


def pull_layout(
    graph: Graph,
    block_vertices: int,
    *,
    range_vertices: int = RANGE_VERTICES,
    max_rows: int | None = None,
    threads: int = 1,
) -> TocabLayout:
    """In-arcs, blocked by source. Blocks are widened until there are at most `max_rows` rows."""
    return _build_layout(graph.transpose(), block_vertices, range_vertices, max_rows, threads)


def push_layout(
    graph: Graph, block_vertices: int, *, range_vertices: int = RANGE_VERTICES, threads: int = 1
) -> TocabLayout:
    """Out-arcs, blocked by destination."""
    return _build_layout(graph, block_vertices, range_vertices, None, threads)


def _build_layout(
    graph: Graph, block_vertices: int, range_vertices: int, max_rows: int | None, threads: int
) -> TocabLayout:
    range_shift = min(range_vertices.bit_length() - 1, 16)
    block_shift = log2_block(block_vertices, graph.vertices)
    counts = count_tiles(graph, range_shift, block_shift, threads)
    while max_rows is not None and counts.rows.sum() > max_rows and counts.rows.shape[1] > 1:
        counts = count_tiles(graph, range_shift, counts.block_shift + 1, threads)
    tile_rows, tile_arcs = prefix_sums(counts.rows.T), prefix_sums(counts.arcs.T)
    rows, columns = np.empty(tile_rows[-1], np.uint16), np.empty(graph.arcs, np.uint32)
    arc_starts, row_starts = by_range(tile_arcs, counts), by_range(tile_rows, counts)
    weights = fill_tiles(graph, counts, arc_starts, row_starts, columns, rows, threads)
    ranges, blocks = counts.arcs.shape
    sizes = graph.vertices, blocks, ranges, 1 << counts.block_shift, 1 << range_shift
    return TocabLayout(*sizes, tile_rows, tile_arcs, rows, columns, weights)
