"""Ranking the vertices by degree, and shuffling the edges into blocks of ranks in scratch."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.edge_blocks import pair_keys
from graphmill.engines.mining.blocks import Rows, block_bounds, swap_halves
from graphmill.engines.ranges import Histogram, sorted_places, sorted_shifts
from graphmill.storage.scratch import Scratch
from graphmill.tasks.data.by_range import MIN_BATCH_EDGES, Division, RangeArray, neighbour_sums
from graphmill.tasks.data.edge_grid import EdgeGrid, Share, StoredSection

# What a task holds at its peak for each arc of a block, the block that streams past included.
_ARC_BYTES = 40
# Blocks take very unequal times, so a worker needs several.
_BLOCKS_PER_WORKER = 4
# Places within a block take 32 bits.
_MAX_CAPACITY = 1 << 30
_CHECKPOINT = "blocks"


@dataclass(frozen=True)
class StoredBlocks:
    """Block k holds the ranks from `bounds[k]` up to the next."""

    scratch: Scratch
    bounds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, number: int) -> Rows:
        offsets = self.scratch.get(f"blocks/offsets-{number}", np.int64)
        targets = self.scratch.get(f"blocks/targets-{number}", np.uint32)
        return Rows(self.bounds[number], offsets, targets)

    def columns(self, number: int) -> NDArray[np.uint64]:
        return self.scratch.get(f"blocks/columns-{number}", np.uint64)


class Ranking(NamedTuple):
    degrees: RangeArray
    ranks: RangeArray
    histogram: Histogram


class _SortedRun(NamedTuple):
    """A file of sorted keys, and where each block's start."""

    name: str
    starts: list[int]


def rank_vertices(division: Division) -> Ranking:
    degrees, ranks = division.array("degrees", np.uint32), division.array("ranks", np.uint32)
    histograms = division.each(_count_degrees, degrees)
    division.each(_rank, degrees, sorted_shifts(histograms), ranks)
    return Ranking(degrees, ranks, Histogram.merged(histograms))


def build_blocks(division: Division, ranking: Ranking, room: int, *, columns: bool) -> StoredBlocks:
    """Every block gets its `rows`, and if asked its `columns`."""
    context, pool, grid = division.context, division.pool, division.grid
    blocks = StoredBlocks(context.scratch, _bounds(division, ranking.histogram, room))
    batches = list(enumerate(_batches(grid)))
    with context.progress("Ranking the edges into blocks", len(batches) + len(blocks)) as advance:
        runs = []
        for _, written in pool.map(
            _spill, batches, grid.ranges.block_bits, ranking.ranks, blocks, columns
        ):
            runs.append(written)
            advance(1)
        spans = (
            (k, [[(run.name, *run.starts[k : k + 2]) for run in both] for both in runs])
            for k in range(len(blocks))
        )
        for _ in pool.map(_build, spans, blocks, columns):
            advance(1)
    context.scratch.remove("runs")
    return blocks


def _bounds(division: Division, degrees: Histogram, room: int) -> tuple[int, ...]:
    """Those of an earlier attempt, if they still fit, so that its finished blocks count."""
    context, pool = division.context, division.pool
    hub = int(degrees.keys[-1])
    what = f"mine: a vertex with {hub:,} neighbours"
    context.cluster.require_memory(what, hub * _ARC_BYTES, "load fewer of its edges")
    # A vertex has offsets and counts, and counters on each thread.
    vertex_weight = 1 + -(-pool.threads // 3)
    fitting = min(max(room // _ARC_BYTES, MIN_BATCH_EDGES), _MAX_CAPACITY)
    if stored := context.checkpoints.get(_CHECKPOINT):
        capacity, bounds = json.loads(stored)
        if capacity <= fitting:
            return tuple(bounds)
    whole = int(((degrees.keys + vertex_weight) * degrees.counts).sum())
    capacity = min(fitting, -(-whole // (_BLOCKS_PER_WORKER * pool.workers)))
    bounds = block_bounds(degrees, vertex_weight, capacity)
    context.checkpoints.put(_CHECKPOINT, json.dumps([capacity, bounds]).encode())
    return tuple(bounds)


def _count_degrees(share: Share, degrees: RangeArray) -> Histogram:
    counted = neighbour_sums(share, None).astype(np.uint32)
    degrees.put(share.number, counted)
    return Histogram.of(counted)


def _rank(
    share: Share, degrees: RangeArray, shifts: Sequence[NDArray[np.int64]], ranks: RangeArray
) -> None:
    ranks.put(share.number, sorted_places(degrees.get(share.number), shifts[share.number]))


def _batches(grid: EdgeGrid) -> Iterator[list[StoredSection]]:
    """Sections between the same two ranges, up to a batch of edges."""
    for sections in grid.tiles().values():
        batch: list[StoredSection] = []
        edges = 0
        for stored in sections:
            if batch and edges + stored.edges > grid.batch:
                yield batch
                batch, edges = [], 0
            batch.append(stored)
            edges += stored.edges
        yield batch


def _spill(
    batch: tuple[int, list[StoredSection]],
    block_bits: int,
    ranks: RangeArray,
    blocks: StoredBlocks,
    both_ways: bool,
) -> list[_SortedRun]:
    """Write the edges as arcs from the lower rank, and with `both_ways` from the higher too."""
    number, sections = batch
    windows = {each: ranks.get(each) for each in set(sections[0][:2])}
    keys, filled = np.empty(sum(stored.edges for stored in sections), np.uint64), 0
    for stored in sections:
        src, dst = stored.read().ends(block_bits)
        src, dst = windows[stored.src_range].take(src), windows[stored.dst_range].take(dst)
        keys[filled : filled + len(src)] = pair_keys(np.minimum(src, dst), np.maximum(src, dst))
        filled += len(src)
    runs, firsts = [], np.array(blocks.bounds, np.uint64) << np.uint64(32)
    for way in ("up", "down") if both_ways else ("up",):
        if way == "down":
            swap_halves(keys)
        keys.sort()
        runs.append(_SortedRun(f"runs/{way}-{number}", np.searchsorted(keys, firsts).tolist()))
        blocks.scratch.put(runs[-1].name, keys)
    return runs


def _build(
    piece: tuple[int, list[list[tuple[str, int, int]]]], blocks: StoredBlocks, columns: bool
) -> None:
    number, runs = piece
    scratch, upward = blocks.scratch, [both[0] for both in runs]
    spans = upward + [span for both in runs for span in both[1:]]
    keys, filled = np.empty(sum(stop - start for _, start, stop in spans), np.uint64), 0
    for name, start, stop in spans:
        keys[filled : filled + stop - start] = scratch.get(name, np.uint64, start, stop)
        filled += stop - start
    higher = keys[: sum(stop - start for _, start, stop in upward)]
    higher.sort()
    _, offsets, targets = Rows.of(higher, range(*blocks.bounds[number : number + 2]))
    scratch.put(f"blocks/offsets-{number}", offsets)
    scratch.put(f"blocks/targets-{number}", targets)
    if columns:
        swap_halves(keys)
        keys.sort()
        scratch.put(f"blocks/columns-{number}", keys)
