"""Counting a shape block by block on the pool, with checkpoints, and its counts per vertex."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.blocks import MAX_GPU_CLIQUE, VertexCounts
from graphmill.engines.mining.blocks_cliques import count_cliques
from graphmill.engines.mining.blocks_squares import count_squares
from graphmill.engines.mining.terms import PivotCliques, Squares, Stars
from graphmill.engines.stopping import on_stoppable_threads
from graphmill.storage.files import digest
from graphmill.storage.outputs import Checkpoints
from graphmill.storage.scratch import Scratch
from graphmill.tasks.data.by_range import Division, RangeArray, neighbour_sums
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.stages.mine.divided_blocks import Ranking, StoredBlocks

Searched = PivotCliques | Squares
# Under this a task would only repeat its passes.
_MIN_ROOM = 1 << 17


class _Piece(NamedTuple):
    """A file of `VertexCounts`, the counts first, and the ranks that they span."""

    name: str
    length: int
    lowest: int
    highest: int


@dataclass
class Tally:
    """A shape's matches, and what they add to the vertices' counts."""

    total: int = 0
    pieces: list[_Piece] = field(default_factory=list)
    reused: int = 0


@dataclass(frozen=True)
class _Counting:
    blocks: StoredBlocks
    checkpoints: Checkpoints
    room: int
    threads: int
    gpu: bool

    def name(self, shape: Searched, number: int) -> str:
        kind = "squares" if isinstance(shape, Squares) else f"cliques-{shape.size}"
        return f"{kind}-{digest(self.blocks.bounds)[:16]}-{number}"


def has_gpu_kernel(shape: Searched | Stars) -> bool:
    if isinstance(shape, PivotCliques):
        return shape.size <= MAX_GPU_CLIQUE
    return isinstance(shape, Squares)


def count_blocks(
    division: Division, blocks: StoredBlocks, shapes: Sequence[Searched], room: int, *, gpu: bool
) -> dict[Searched, Tally]:
    context, pool = division.context, division.pool
    counting = _Counting(blocks, context.checkpoints, max(room, _MIN_ROOM), pool.threads, gpu)
    # The highest ranks are the most work, so they start first.
    tasks = [(shape, number) for number in reversed(range(len(blocks))) for shape in shapes]
    tallies, compiling = {shape: Tally() for shape in shapes}, 0.0
    with context.timed("kernel"), context.progress("counting", len(tasks)) as advance:
        for (shape, _), (part, compiled) in pool.map(_count_or_restore, tasks, counting):
            tallies[shape].total += part.total
            tallies[shape].pieces += part.pieces
            tallies[shape].reused += part.reused
            compiling += compiled / pool.workers
            advance(1)
    context.seconds["kernel"] -= compiling
    context.seconds["compile"] += compiling
    return tallies


def star_total(ranking: Ranking, leaves: int) -> int:
    degrees, vertices = (column.tolist() for column in ranking.histogram)
    return sum(
        comb(degree, leaves) * count for degree, count in zip(degrees, vertices, strict=True)
    )


def at_vertices(
    division: Division, ranking: Ranking, shape: Searched | Stars, tally: Tally, name: str
) -> RangeArray:
    """The matches that hold each vertex, modulo 2^64."""
    counts = division.array(name, np.uint64)
    staged = counts.beside("staged", np.uint64)
    if isinstance(shape, Stars):
        division.each(_count_as_leaf, ranking.degrees, shape.leaves, staged)
        division.each(_count_stars, ranking.degrees, shape.leaves, staged, counts)
    else:
        division.each(_add_by_rank, tally.pieces, staged)
        division.each(_put_in_vertex_order, ranking.ranks, staged, counts)
    staged.remove()
    return counts


def _count_or_restore(task: tuple[Searched, int], counting: _Counting) -> tuple[Tally, float]:
    clock = Clock()
    with clock.timed("kernel"):
        tally = _restore(counting.name(*task), counting) or _count(*task, counting)
    return tally, clock.seconds["compile"]


def _count(shape: Searched, number: int, counting: _Counting) -> Tally:
    blocks, name, tally = counting.blocks, counting.name(shape, number), Tally()
    on_gpu = counting.gpu and has_gpu_kernel(shape)

    def keep(found: VertexCounts) -> None:
        if length := len(found.vertices):
            # A run with another room, device or threads cuts the same block into other pieces.
            content = b"".join([found.counts.data, found.vertices.data])
            worker = "gpu" if on_gpu else counting.threads
            piece = f"{name}-{counting.room}-{worker}-{len(tally.pieces)}"
            tally.pieces.append(_Piece(piece, length, *found.vertices[[0, -1]].tolist()))
            _put_piece(blocks.scratch, piece, content)
            counting.checkpoints.put(piece, content)

    emit, threads = keep if shape.per_vertex else None, counting.threads
    if on_gpu:
        (tally.total,) = on_stoppable_threads(
            lambda _: _count_on_gpu(shape, number, counting, emit)
        )
    elif isinstance(shape, Squares):
        tally.total = count_squares(
            number, blocks.columns, blocks.bounds, threads=threads, emit=emit
        )
    else:
        given = blocks.rows(number), shape.size, blocks.rows, blocks.bounds
        tally.total = count_cliques(*given, room=counting.room, threads=threads, emit=emit)
    counting.checkpoints.put(name, json.dumps([tally.total, tally.pieces]).encode())
    return tally


def _count_on_gpu(
    shape: Searched, number: int, counting: _Counting, emit: Callable[[VertexCounts], None] | None
) -> int:
    from graphmill.engines.cuda import open_device
    from graphmill.engines.mining.cuda import blocks as cuda

    blocks, device = counting.blocks, open_device()
    if isinstance(shape, Squares):
        return cuda.count_squares(device, number, blocks.columns, blocks.bounds, emit=emit)
    given = blocks.rows(number), shape.size, blocks.rows, blocks.bounds
    return cuda.count_cliques(device, *given, room=counting.room, emit=emit)


def _restore(name: str, counting: _Counting) -> Tally | None:
    """Pieces are read from scratch: another run of the same key may remove the checkpoints."""
    if (stored := counting.checkpoints.get(name)) is None:
        return None
    total, pieces = json.loads(stored)
    for piece, *_ in pieces:
        if (content := counting.checkpoints.get(piece)) is None:
            return None
        _put_piece(counting.blocks.scratch, piece, content)
    return Tally(total, [_Piece(*piece) for piece in pieces], reused=1)


def _put_piece(scratch: Scratch, name: str, content: bytes) -> None:
    scratch.put(f"pieces/{name}", np.frombuffer(content, np.uint8))


def _add_by_rank(share: Share, pieces: Sequence[_Piece], by_rank: RangeArray) -> None:
    """Here the share's range is one of ranks."""
    ranks, scratch = share.vertices, by_rank.scratch
    sums = np.zeros(len(ranks), np.uint64)
    for name, length, lowest, highest in pieces:
        if lowest < ranks.stop and highest >= ranks.start:
            vertices = scratch.get(f"pieces/{name}", np.uint32, 2 * length)
            start, stop = np.searchsorted(vertices, np.array([ranks.start, ranks.stop], np.uint32))
            counts = scratch.get(f"pieces/{name}", np.uint64, int(start), int(stop))
            np.add.at(sums, vertices[start:stop] - ranks.start, counts)
    by_rank.put(share.number, sums)


def _put_in_vertex_order(
    share: Share, ranks: RangeArray, by_rank: RangeArray, counts: RangeArray
) -> None:
    counts.put(share.number, by_rank.at(ranks.get(share.number), share.ranges))


def _count_as_leaf(share: Share, degrees: RangeArray, leaves: int, as_leaf: RangeArray) -> None:
    """How many of a vertex's own stars hold each of its neighbours."""
    others = np.maximum(degrees.get(share.number), 1) - 1
    as_leaf.put(share.number, _binomials(others, leaves - 1))


def _count_stars(
    share: Share, degrees: RangeArray, leaves: int, as_leaf: RangeArray, counts: RangeArray
) -> None:
    centred = _binomials(degrees.get(share.number), leaves)
    centred += neighbour_sums(share, as_leaf, dtype=np.uint64)
    counts.put(share.number, centred)


def _binomials(degrees: NDArray[np.uint32], chosen: int) -> NDArray[np.uint64]:
    distinct = np.unique(degrees)
    table = np.array([comb(degree, chosen) % 2**64 for degree in distinct.tolist()], np.uint64)
    return table[np.searchsorted(distinct, degrees)]
