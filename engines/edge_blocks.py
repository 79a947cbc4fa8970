"""Edges between two ranges of vertices, in 4 bytes each.

A *section* holds some edges from one range to another, sorted into *segments*, each from one block
to one block. An edge is then two 16-bit places, and both ends' values are in cache. A section can
be followed in either direction, so no edge is stored twice and no transpose is built.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.ranges import MAX_BLOCK_BITS, VertexRanges

PLACE_MASK = (1 << MAX_BLOCK_BITS) - 1
# The columns of `Section.segments`.
SRC_BLOCK, DST_BLOCK, STOP = range(3)


class Section(NamedTuple):
    """Blocks are numbered within their range. An edge's high half is its `src`."""

    segments: NDArray[np.int64]
    edges: NDArray[np.uint32]
    weights: NDArray[np.float64] | None

    def buffers(self) -> list[NDArray[Any]]:
        """Its bytes, in an order that keeps each array aligned."""
        weights = [] if self.weights is None else [self.weights]
        return [self.segments, *weights, self.edges]

    @classmethod
    def from_bytes(cls, content: bytes, segments: int, edges: int) -> "Section":
        table = np.frombuffer(content, np.int64, 3 * segments).reshape(segments, 3)
        packed = np.frombuffer(content, np.uint32, edges, len(content) - 4 * edges)
        weighted = table.nbytes + packed.nbytes < len(content)
        weights = np.frombuffer(content, np.float64, edges, table.nbytes) if weighted else None
        return cls(table, packed, weights)

    def ends(self, block_bits: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Each edge's `src` and `dst`, as places in their ranges."""
        lengths = np.diff(self.segments[:, STOP], prepend=0)
        firsts = (self.segments[:, :STOP] << block_bits).astype(np.uint32)
        src, dst = (np.repeat(firsts[:, end], lengths) for end in (SRC_BLOCK, DST_BLOCK))
        src |= self.edges >> MAX_BLOCK_BITS
        dst |= self.edges & PLACE_MASK
        return src, dst


class Arcs(NamedTuple):
    """A section as a range sees it: values move from `src` to `dst` if `forward`, or else back."""

    section: Section
    forward: bool
    block_bits: int
    threads: int


def cut_sections(
    ranges: VertexRanges,
    src: NDArray[np.int32],
    dst: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
) -> Iterator[tuple[int, int, Section]]:
    """Sections, with the numbers of their two ranges, from edges that are sorted by `src`."""
    bits, blocks, start = ranges.block_bits, ranges.blocks, 0
    while start < len(src):
        src_range = int(src[start]) // ranges.width
        stop = int(np.searchsorted(src, np.int32(ranges[src_range].stop - 1), "right"))
        first = int(src[start]) >> bits
        spanned = (int(src[stop - 1]) >> bits) - first + 1
        stops = np.zeros((len(ranges), blocks, spanned), np.int64)
        edges = np.empty(stop - start, np.uint32)
        given = np.empty(0) if weights is None else weights[start:stop]
        moved = np.empty_like(given)
        columns = read_only(src[start:stop]), read_only(dst[start:stop]), read_only(given)
        _sort_into_segments(*columns, bits, first, stops.reshape(-1, spanned), edges, moved)
        done = 0
        for dst_range, table in enumerate(stops):
            dst_blocks, src_blocks = np.nonzero(
                np.diff(table.ravel(), prepend=done).reshape(table.shape)
            )
            if len(dst_blocks):
                ends = table[dst_blocks, src_blocks] - done
                segments = np.stack([src_blocks + first % blocks, dst_blocks, ends], axis=1)
                own = slice(done, done := int(table[-1, -1]))
                kept = None if weights is None else moved[own]
                yield src_range, dst_range, Section(segments, edges[own], kept)
        start = stop


def pair_keys(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint64]:
    """Pairs of 32-bit numbers as words, which sort by the first and then the second."""
    keys = first.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= second
    return keys


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    """A view like those read from the store. Numba compiles a kernel again for writable arrays."""
    view = values.view()
    view.flags.writeable = False
    return view


@kernel
def _sort_into_segments(
    src: NDArray[np.int32],
    dst: NDArray[np.int32],
    weights: NDArray[np.float64],
    bits: int,
    first_block: int,
    stops: NDArray[np.int64],
    edges: NDArray[np.uint32],
    moved: NDArray[np.float64],
) -> None:
    """A stable counting sort by `dst` block and then `src` block. `stops` starts as zeros."""
    for i in range(len(src)):
        stops[np.uint64(dst[i] >> bits), np.uint64((src[i] >> bits) - first_block)] += 1
    cursors, total, mask = stops.ravel(), 0, (1 << bits) - 1
    for segment in range(len(cursors)):
        cursors[segment], total = total, total + cursors[segment]
    for i in range(len(src)):
        row, column = np.uint64(dst[i] >> bits), np.uint64((src[i] >> bits) - first_block)
        place = np.uint64(stops[row, column])
        stops[row, column] += 1
        edges[place] = (src[i] & mask) << MAX_BLOCK_BITS | dst[i] & mask
        if len(weights):
            moved[place] = weights[i]
