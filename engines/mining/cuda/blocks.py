"""One block of a divided graph on a device. As on the CPU, the other blocks stream past it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.blocks import even_cuts
from graphmill.engines.cuda import Device
from graphmill.engines.mining.blocks import Rows, VertexCounts
from graphmill.engines.mining.blocks_squares import Columns, find_columns, hold_roots
from graphmill.engines.mining.cuda.buffers import read_sum, resident_blocks, zero_sum
from graphmill.engines.mining.cuda.source import fixed_source
from graphmill.engines.mining.cuda.squares import DeviceRows, SquareSearch
from graphmill.engines.stopping import raise_if_stopped

_THREADS = 128
# What a root's arc takes while it is held: mostly on the host, to sum the counts by target.
_ARC_BYTES = 40
_ROOTS_SHARE = 0.6


def count_cliques(
    device: Device,
    block: Rows,
    size: int,
    read: Callable[[int], Rows],
    bounds: Sequence[int],
    *,
    room: int,
    emit: Callable[[VertexCounts], None] | None,
) -> int:
    """The same as `blocks_cliques.count_cliques`, for a `size` of at most `MAX_GPU_CLIQUE`."""
    module, total = device.compile(fixed_source("bitmaps.cuh", "blocks.cu")), zero_sum(device)
    widths = np.diff(block.offsets)
    words = np.where(widths >= size - 1, widths * ((widths + 31) >> 5), 0) * (size > 3)
    weights = _ARC_BYTES * widths + 4 * words

    def search(roots: Rows, words: NDArray[np.int64]) -> None:
        arcs, starts = len(roots.targets), np.r_[0, np.cumsum(words)]
        counts = device.zeros(arcs, np.uint64) if emit else None
        held = (
            device.upload(roots.offsets),
            device.upload(roots.targets),
            len(words),
            device.upload(starts) if size > 3 else None,
            device.zeros(int(starts[-1]), np.uint32) if size > 3 else None,
            total,
            counts,
        )
        grid = min(-(-32 * arcs // _THREADS), resident_blocks(device, _THREADS))

        def close(rows: Rows) -> None:
            streamed = device.upload(rows.offsets), device.upload(rows.targets)
            arguments = (*held, rows.first, len(rows.offsets) - 1, *streamed)
            module.launch("close_triangles", grid, _THREADS, *arguments)

        reached = np.bincount(np.searchsorted(bounds, roots.targets, "right") - 1)
        for number in np.flatnonzero(reached).tolist():
            raise_if_stopped()
            close(read(number))
        if size > 3:
            module.launch("search_matrices", grid, _THREADS, *held, size)
        if emit and counts is not None:
            for found in _vertex_counts(roots, device.download(counts), size):
                emit(found)

    passes = -(-weights.sum() // int(room * _ROOTS_SHARE))
    for start, stop in pairwise(even_cuts(np.cumsum(weights), passes)):
        if (words if size > 3 else widths)[start:stop].any():
            search(block.part(start, stop), words[start:stop])
    return read_sum(device, total)


def _vertex_counts(roots: Rows, on_arcs: NDArray[np.uint64], size: int) -> Iterator[VertexCounts]:
    # Each of a root's cliques was counted on every arc from it to another of their vertices.
    sums = np.diff(np.r_[np.uint64(0), np.cumsum(on_arcs)][roots.offsets])
    yield VertexCounts.of(roots.first, sums // np.uint64(size - 1))
    arcs = np.flatnonzero(on_arcs)
    arcs = arcs[np.argsort(roots.targets[arcs])]
    targets = roots.targets[arcs]
    firsts = np.flatnonzero(np.diff(targets, prepend=-1))
    yield VertexCounts(targets[firsts], np.add.reduceat(on_arcs[arcs], firsts))


def count_squares(
    device: Device,
    number: int,
    read: Callable[[int], Columns],
    bounds: Sequence[int],
    *,
    emit: Callable[[VertexCounts], None] | None,
) -> int:
    """The same as `blocks_squares.count_squares`."""
    roots = hold_roots(read(number), range(*bounds[number : number + 2]), per_vertex=False)
    if not len(roots.lower):
        return 0
    widths, offsets = np.diff(roots.offsets), device.upload(roots.offsets)
    places = np.arange(len(widths), dtype=np.uint32)
    middles = DeviceRows(offsets, offsets[1:], device.upload(roots.lower))
    sizes = (len(widths), len(roots.middles))
    own_counts = [device.zeros(size, np.uint64) if emit else None for size in sizes]
    # Its tables may take half of the free memory, so they are zeroed once for all the far blocks.
    search = SquareSearch(device, int(np.diff(bounds[: number + 2]).max()))

    def with_block(far: int) -> int:
        raise_if_stopped()
        columns, first, size = read(far), bounds[far], bounds[far + 1] - bounds[far]
        find_columns(roots.middles, columns, roots.spans)
        starts, stops = (device.upload(roots.spans[i::2].astype(np.int64)) for i in (0, 1))
        ends = DeviceRows(starts, stops, device.upload(columns.astype(np.uint32)))
        twice = device.zeros(size, np.uint64) if emit else None
        cycles = search.count(
            places, widths, middles, ends, [*own_counts, twice], roots.first, first
        )
        if emit and twice is not None:
            emit(VertexCounts.of(first, device.download(twice) >> np.uint64(1)))
        return cycles

    total = sum(map(with_block, range(number + 1)))
    owners: tuple[int | NDArray[np.uint32], ...] = (roots.first, roots.middles)
    for vertices, twice in zip(owners, own_counts, strict=True):
        if emit and twice is not None:
            emit(VertexCounts.of(vertices, device.download(twice) >> np.uint64(1)))
    return total
