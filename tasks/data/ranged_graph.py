"""A graph divided into ranges of vertices, with each range's arcs and values in the scratch area.

A task holds one range. It reads what it needs of the neighbours in windows, a few ranges at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.adjacency import Adjacency
from graphmill.engines.blocks import runs
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.storage.scratch import Scratch, Spill, bucket_batches
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context

Piece = TypeVar("Piece")
R = TypeVar("R")

# The share of the room that a range takes. A window takes a third as much.
_RANGE_SHARE = 0.65
# With this many, a worker's memory falls as workers join, and their loads even out.
_RANGES_PER_WORKER = 8
# Every range reads all the others, so a tiny room gives no more ranges than this...
_MOST_TINY_RANGES = 32
# ...unless they would be larger than this.
_TINY_RANGE_BYTES = 8 << 20
# While a row is sorted into its bucket: its order, its bucket, and two copies of each byte.
_SPILL_ROW_BYTES = 24


@dataclass(frozen=True)
class RangedGraph:
    """Ranges of about `budget` bytes each. It holds no arrays, so it is cheap to send."""

    graph: StoredGraph
    scratch: Scratch
    ranges: Sequence[range]
    budget: int

    @classmethod
    def plan(cls, context: Context, costs: NDArray[np.int64]) -> "RangedGraph":
        """`costs` holds the bytes that each vertex takes in its range's task, and is used up."""
        ends = np.cumsum(costs, out=costs)
        total, cluster = int(ends[-1]), context.cluster
        budget = min(
            int(cluster.room() * _RANGE_SHARE), total // (_RANGES_PER_WORKER * cluster.workers)
        )
        budget = max(budget, min(total // _MOST_TINY_RANGES, _TINY_RANGE_BYTES)) + 1
        return cls(context.graph, context.scratch, runs(ends, budget), budget)

    @property
    def numbers(self) -> range:
        return range(len(self.ranges))

    def put(self, name: str, number: int, rows: NDArray[Any]) -> None:
        """Keep a range's rows of a matrix that has one for each vertex."""
        self.scratch.put(f"{name}/{number}", rows)

    def get(self, name: str, number: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
        rows = np.empty((len(self.ranges[number]), width), dtype)
        self._read_into(f"{name}/{number}", rows)
        return rows

    def read(
        self, name: str, number: int, rows: range, width: int, dtype: DTypeLike
    ) -> NDArray[Any]:
        """Some of a range's rows, counted from its first. They are read-only."""
        items = self.scratch.get(f"{name}/{number}", dtype, rows.start * width, rows.stop * width)
        return items.reshape(len(rows), width)

    def windows(self, name: str, width: int, dtype: DTypeLike) -> Iterator[NDArray[Any]]:
        """The whole matrix, some ranges at a time. Each window overwrites the one before."""
        most = self.budget // (3 * max(width, 1) * np.dtype(dtype).itemsize)
        buffer = np.empty(
            (max(min(most, self.graph.vertices), *map(len, self.ranges)), width), dtype
        )
        filled = 0
        for number, rows in enumerate(self.ranges):
            if filled + len(rows) > len(buffer):
                yield buffer[:filled]
                filled = 0
            self._read_into(f"{name}/{number}", buffer[filled : filled + len(rows)])
            filled += len(rows)
        yield buffer[:filled]

    def put_adjacency(self, name: str, number: int, adjacency: Adjacency) -> None:
        self.scratch.put(f"{name}/{number}-offsets", adjacency.offsets)
        self.scratch.put(f"{name}/{number}-targets", adjacency.targets)

    def adjacency(self, name: str, number: int) -> Adjacency:
        offsets = np.empty(len(self.ranges[number]) + 1, np.int64)
        self._read_into(f"{name}/{number}-offsets", offsets)
        targets = np.empty(offsets[-1], np.uint32)
        self._read_into(f"{name}/{number}-targets", targets)
        return Adjacency(offsets, targets)

    def shuffle(
        self, context: Context, name: str, table: str, columns: Sequence[str], ends: Sequence[str]
    ) -> list[Spill]:
        """Send each row of one of load's tables to the ranges of these ends, once to each."""
        stored = self.graph.table(table)
        row_bytes = len(ends) * (_SPILL_ROW_BYTES + 2 * stored.row_bytes(columns))
        size = max(self.budget // row_bytes, len(stored) // (4 * len(self.ranges))) + 1
        pieces = [range(at, min(at + size, len(stored))) for at in range(0, len(stored), size)]
        label = f"Shuffling the {table}"
        return on_pieces(context, label, _spill, pieces, self, name, table, columns, ends)

    def arcs_out(self, number: int) -> Adjacency:
        """The range's edges, by their `src`."""
        rows = self.ranges[number]
        # A batch is a view of a whole row group, which the copy lets go.
        batches = [(src.copy(), dst.copy()) for src, dst in self.graph.edge_batches(sources=rows)]
        return Adjacency.from_arcs(rows, batches)

    def arcs_in(self, number: int, spills: Sequence[Spill]) -> Adjacency:
        """The range's edges by their `dst`, from a shuffle by that end."""
        batches = [(dst, src) for src, dst in shuffled(spills, number)]
        return Adjacency.from_arcs(self.ranges[number], batches)

    def _read_into(self, name: str, array: NDArray[Any]) -> None:
        file = self.scratch.folder / name
        with file.open() as source:
            count = source.readinto(array.reshape(-1).view(np.uint8).data)  # type: ignore[attr-defined]
        if count != array.nbytes:
            raise OSError(f"{file}: holds {count:,} of the {array.nbytes:,} bytes written to it")


def shuffled(spills: Sequence[Spill], number: int) -> Iterator[tuple[NDArray[Any], ...]]:
    """A range's rows of a shuffle in the table's order, as tuples of columns."""
    return (tuple(map(to_numpy, batch.columns)) for batch in bucket_batches(spills, number))


def on_pieces(
    context: Context, label: str, work: Callable[..., R], pieces: Sequence[Piece], *shared: Any
) -> list[R]:
    """`work(piece, *shared)` on the workers, with the results in the pieces' order."""
    results = {}
    with context.progress(label, len(pieces)) as advance:
        numbered = context.cluster.pool().map(_call, enumerate(pieces), work, *shared)
        for (number, _), result in numbered:
            results[number] = result
            advance(1)
    return [results[number] for number in range(len(pieces))]


def _call(piece: tuple[int, Any], work: Callable[..., R], *shared: Any) -> R:
    return work(piece[1], *shared)


def _spill(
    rows: range,
    ranged: RangedGraph,
    name: str,
    table: str,
    columns: Sequence[str],
    ends: Sequence[str],
) -> Spill:
    read = ranged.graph.table(table).read(rows, columns).select(list(columns)).combine_chunks()
    if "time" in columns:
        read = read.set_column(columns.index("time"), "time", read["time"].cast(pa.int64()))
    count = len(ranged.ranges)
    starts = np.array([each.start for each in ranged.ranges[1:]], np.int32)
    found = [
        np.searchsorted(starts, to_numpy(read[end].chunk(0)), "right").astype(
            np.min_scalar_type(count)
        )
        for end in ends
    ]
    buckets = found[0]
    if len(ends) == 2:
        wanted = np.column_stack([np.ones(len(rows), np.bool_), found[0] != found[1]])
        buckets = np.column_stack(found)[wanted]
        read = read.take(to_arrow(np.flatnonzero(wanted) >> 1))
    return ranged.scratch.spill(f"{name}/{rows.start}", read, buckets, count)
