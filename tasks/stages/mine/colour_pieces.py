"""Patterns of up to 3 vertices, with arrows or times, on a graph that does not fit one process.

A vertex's colour is its index modulo the number of colours. Every match lies in the subgraph of
some three colours, which is small enough to mine whole. A match with fewer colours lies in several
of those, so the subgraphs of two colours and of one are mined too, to correct the sum.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import ceil, comb, sqrt
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.job import MiningJob, plan_job
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.temporal.counter import EventCounter
from graphmill.engines.mining.temporal.events import EventGraph
from graphmill.engines.mining.temporal.job import plan_timed_job, rows_read
from graphmill.engines.mining.temporal.pattern import TimedPattern
from graphmill.engines.ranges import VertexRanges
from graphmill.storage.parquet import ParquetTable
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.scratch import Scratch, Spill, bucket_batches
from graphmill.tasks.data.by_range import MIN_BATCH_EDGES, Division, RangeArray
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import resident, timed_findings
from graphmill.tasks.stages.mine.need import PIECES_MAX_SIZE, arrow_vertex_bytes
from graphmill.tasks.stages.mine.request import Mined, MiningRequest

# What a piece holds at its peak, for each row.
_ROW_BYTES = 120
# Smaller pieces would cost more in tasks than they save in memory.
_MIN_PIECE = 1 << 15

Colours = tuple[int, ...]
Counted = tuple[dict[str, int], Spill | None]


@dataclass(frozen=True)
class _Pieces:
    """The edges or the events, in a bucket for each pair of colours, and what to count in them."""

    patterns: Mapping[str, Any]
    timed: bool
    induced: bool
    per_vertex: bool
    colours: int
    ranges: VertexRanges
    scratch: Scratch
    threads: int
    gpu: bool

    @property
    def table(self) -> str:
        return "events" if self.timed else "edges"

    @property
    def width(self) -> int:
        """The most vertices of one colour."""
        return -(-self.ranges.vertices // self.colours)

    def subsets(self) -> Iterator[Colours]:
        for size in range(PIECES_MAX_SIZE, 0, -1):
            yield from combinations(range(self.colours), size)

    def weight(self, subset: Colours) -> int:
        """By inclusion-exclusion, so that a match counts once whatever its colours."""
        return {3: 1, 2: 3 - self.colours, 1: comb(self.colours - 2, 2)}[len(subset)]

    def buckets(self, subset: Colours) -> list[int]:
        return [a * self.colours + b for a, b in combinations_with_replacement(subset, 2)]


class SmallCounts(NamedTuple):
    totals: dict[str, int]
    arrays: dict[str, RangeArray]
    pieces: int


def count_all(division: Division, request: MiningRequest, room: int, *, gpu: bool) -> SmallCounts:
    """The request's patterns with arrows, and those in time order, which stay on the CPU."""
    with_arrows = {name: pattern for name, pattern in request.static.items() if pattern.directed}
    static, timed = (
        _count_in_pieces(division, patterns, room, gpu) if patterns else SmallCounts({}, {}, 0)
        for patterns in (with_arrows, request.timed)
    )
    return SmallCounts(
        static.totals | timed.totals, static.arrays | timed.arrays, static.pieces + timed.pieces
    )


def add_results(context: Context, request: MiningRequest, small: SmallCounts, mined: Mined) -> None:
    """Add the patterns in time order. Those with arrows are among the static job's queries."""
    if request.timed:
        totals = {name: small.totals[name] for name in request.timed}
        mined.add_job(plan_timed_job(request.timed, 0, 0), totals, small.pieces, 0)
        mined.metrics["counts"] |= totals
        mined.shown += timed_findings.counts(request, totals, context.settings.mine)


def _count_in_pieces(
    division: Division,
    patterns: Mapping[str, Pattern] | Mapping[str, TimedPattern],
    room: int,
    gpu: bool,
) -> SmallCounts:
    context, pool, settings = division.context, division.pool, division.context.settings.mine
    timed = any(isinstance(pattern, TimedPattern) for pattern in patterns.values())
    table = context.graph.table("events" if timed else "edges")
    vertex_bytes = arrow_vertex_bytes(len(patterns), settings.per_vertex, pool.threads)
    most_rows = max(room // 2 // _ROW_BYTES, _MIN_PIECE)
    most_vertices = max(room // 4 // vertex_bytes, _MIN_PIECE)
    shrinking = max(sqrt(len(table) / most_rows), context.graph.vertices / most_vertices)
    pieces = _Pieces(
        patterns,
        timed,
        settings.induced,
        settings.per_vertex,
        max(ceil(PIECES_MAX_SIZE * shrinking), PIECES_MAX_SIZE + 1),
        division.ranges,
        context.scratch,
        pool.threads,
        gpu,
    )
    step = max(most_rows, MIN_BATCH_EDGES)
    batches = [range(at, min(at + step, len(table))) for at in range(0, len(table), step)]
    with context.timed("prepare"):
        spills = [spill for _, spill in pool.map(_spill_rows, batches, table, pieces)]
    subsets, rows = list(pieces.subsets()), sum(spill.rows for spill in spills)
    largest = max(int(np.take(rows, pieces.buckets(subset)).sum()) for subset in subsets)
    context.cluster.require_memory(
        f"mine: the {largest:,} {pieces.table} around the largest hubs",
        _ROW_BYTES * largest,
        "load fewer edges",
        processes=pool.workers,
    )

    totals, found = dict.fromkeys(patterns, 0), []
    with context.timed("kernel"), context.progress("counting", len(subsets)) as advance:
        for subset, (counts, spill) in pool.map(_count_piece, subsets, spills, pieces):
            totals = {name: totals[name] + pieces.weight(subset) * counts[name] for name in totals}
            found += [spill] if spill else []
            advance(1)
    arrays = {
        name: division.array(f"{pieces.table}-counts-{number}", np.int64)
        for number, name in enumerate(patterns if settings.per_vertex else ())
    }
    if arrays:
        division.each(_gather, found, list(arrays.values()))
    context.scratch.remove("pieces")
    return SmallCounts(totals, arrays, len(subsets))


def _spill_rows(rows: range, table: ParquetTable, pieces: _Pieces) -> Spill:
    read = table.read(rows, ["src", "dst", "time"] if pieces.timed else ["src", "dst"])
    src, dst = (_values(read, end, np.int32) % pieces.colours for end in ("src", "dst"))
    buckets = np.minimum(src, dst) * pieces.colours + np.maximum(src, dst)
    return pieces.scratch.spill(f"pieces/rows-{rows.start}", read, buckets, pieces.colours**2)


def _values(table: pa.Table | pa.RecordBatch, name: str, dtype: type[np.generic]) -> NDArray[Any]:
    column = table[name]
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.from_dlpack(column.view(pa.from_numpy_dtype(dtype)))


def _count_piece(subset: Colours, spills: Sequence[Spill], pieces: _Pieces) -> Counted:
    """A piece numbers its vertices by colour, and within a colour by index."""
    batches = [b for bucket in pieces.buckets(subset) for b in bucket_batches(spills, bucket)]
    if not batches:
        return dict.fromkeys(pieces.patterns, 0), None
    rows, starts = pa.Table.from_batches(batches), np.zeros(pieces.colours, np.int32)
    starts[list(subset)] = np.arange(len(subset)) * pieces.width
    src, dst = (
        starts[ends % pieces.colours] + ends // pieces.colours
        for ends in (_values(rows, end, np.int32) for end in ("src", "dst"))
    )
    time = _values(rows, "time", np.int64) if pieces.timed else None
    del batches, rows
    job, counter = _counter(pieces, len(subset) * pieces.width, src, dst, time)
    counts = counter.run(range(job.chunks))
    if not pieces.per_vertex:
        return job.totals(counts), None

    columns = list(job.vertex_counts(counts, counter.graph).values())
    held = np.flatnonzero(np.any(columns, axis=0))
    vertices = held % pieces.width * pieces.colours + np.array(subset)[held // pieces.width]
    # The products may wrap, but their sum is right if the total fits.
    arrays = [vertices, *(column[held] * pieces.weight(subset) for column in columns)]
    table = pa.table({str(number): to_arrow(array) for number, array in enumerate(arrays)})
    name = f"pieces/counts-{'-'.join(map(str, subset))}"
    spill = pieces.scratch.spill(name, table, vertices // pieces.ranges.width, len(pieces.ranges))
    return job.totals(counts), spill


def _counter(
    pieces: _Pieces,
    vertices: int,
    src: NDArray[np.int32],
    dst: NDArray[np.int32],
    time: NDArray[np.int64] | None,
) -> tuple[MiningJob, PatternCounter]:
    if time is None:
        ranked = RankedGraph.of(Graph.from_edges(vertices, src, dst, directed=True), directed=True)
        job = plan_job(
            ranked,
            pieces.patterns,
            induced=pieces.induced,
            per_vertex=pieces.per_vertex,
            gpu=pieces.gpu,
        )
        device = resident.upload(ranked) if pieces.gpu else None
        return job, PatternCounter(job, ranked, threads=pieces.threads, device=device)
    job = plan_timed_job(pieces.patterns, vertices, len(time), per_vertex=pieces.per_vertex)
    order = np.argsort(time)
    graph = EventGraph(vertices, src[order], dst[order], time[order], rows_read(job.terms))
    return job, EventCounter(job, graph, threads=pieces.threads)


def _gather(share: Share, spills: Sequence[Spill], arrays: Sequence[RangeArray]) -> None:
    for number, array in enumerate(arrays, 1):
        sums = np.zeros(len(share.vertices), np.int64)
        for batch in bucket_batches(spills, share.number):
            places = _values(batch, "0", np.int64) - share.vertices.start
            sums[places] += _values(batch, str(number), np.int64)
        array.put(share.number, sums)
