"""Work on a graph that no process can hold: each worker has some ranges of the vertices.

A task keeps nothing that it cannot read again. It reads other ranges' values from scratch, one
range at a time, and writes its own there, so Dask can run a lost worker's task anywhere.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.ranges import VertexRanges, highest, look_up
from graphmill.engines.traversal import sweeps
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.scratch import Scratch
from graphmill.tasks.cluster.resident import held, trim_heaps
from graphmill.tasks.data.edge_grid import Direction, EdgeGrid, SectionCache, Share
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context

R = TypeVar("R")

# The shares of a worker's room for one range's arrays, and for the sections that it keeps.
_VERTEX_SHARE, _CACHE_SHARE = 0.25, 0.55
# What an edge of a batch may take of the room. Cutting one needs under half of this.
_BATCH_EDGE_BYTES = 128
# Below these, the files would cost more than their contents.
MIN_RANGE_VERTICES, MIN_BATCH_EDGES = 1 << 10, 1 << 12
_MAX_BATCH_EDGES = 1 << 23
_BATCHES_PER_WORKER = 16
_GROUPS_PER_PART, _WRITTEN_ROWS = 4, 1 << 20


@dataclass(frozen=True)
class RangeArray:
    """A value for each vertex, in scratch, as a file for each range."""

    scratch: Scratch
    name: str
    dtype: np.dtype[Any]

    def get(self, number: int, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        return self.scratch.get(f"{self.name}/{number}", self.dtype, start, stop)

    def put(self, number: int, values: NDArray[Any]) -> None:
        self.scratch.put(f"{self.name}/{number}", values.astype(self.dtype, copy=False))

    def at(self, vertices: NDArray[np.uint32], ranges: VertexRanges) -> NDArray[Any]:
        """The values of any vertices."""
        found = np.empty(len(vertices), self.dtype)
        for number in range(int(vertices.min()) // ranges.width, len(ranges)):
            if ranges[number].start <= vertices.max():
                look_up(vertices, ranges[number].start, self.get(number), found)
        return found

    def beside(self, suffix: str, dtype: DTypeLike) -> "RangeArray":
        """Another array, which is removed with this one."""
        return RangeArray(self.scratch, f"{self.name}/{suffix}", np.dtype(dtype))

    def remove(self) -> None:
        self.scratch.remove(self.name)


class ResultColumn(NamedTuple):
    """An array as a table shows it: in this type, and null where it holds `null`."""

    array: RangeArray
    dtype: type[np.generic]
    null: float | None = None


class Division:
    """The driver's side. Entering it starts the workers and cuts the edges into a grid.

    `vertex_bytes` is what the caller's tasks hold for each vertex of a range. With `keep_edges`
    the workers keep what fits of their shares until it is left, for many sweeps over them.
    """

    def __init__(
        self, context: Context, vertex_bytes: int, *, weights: bool = False, keep_edges: bool = True
    ) -> None:
        self.context, self._weights, self._compiling = context, weights, 0.0
        cluster, loaded = context.cluster, context.graph
        cluster.require_memory(f"{context.stage}: divided work", 0, "", processes=cluster.workers)
        self.room, self.pool = cluster.room(), cluster.pool()
        self._kept_bytes = int(self.room * _CACHE_SHARE) if keep_edges else 0
        widest = max(int(self.room * _VERTEX_SHARE) // vertex_bytes, MIN_RANGE_VERTICES)
        ranges_each = max(-(-loaded.vertices // (widest * self.pool.workers)), 1)
        self.ranges = VertexRanges.split(loaded.vertices, ranges_each * self.pool.workers)
        even = loaded.edges // (_BATCHES_PER_WORKER * self.pool.workers)
        batch = max(min(self.room // _BATCH_EDGE_BYTES, even, _MAX_BATCH_EDGES), MIN_BATCH_EDGES)
        self.grid = EdgeGrid(self.ranges, loaded.directed, context.scratch, batch)
        self._shares: list[Share] = []

    def __enter__(self) -> "Division":
        context, loaded = self.context, self.context.graph
        with (
            Clock(context.seconds).timed("prepare"),
            context.progress("Cutting the edges into ranges", loaded.edges) as advance,
        ):
            self._use(self.grid.filled(loaded, self._weights, self.pool, advance))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._kept_bytes = 0
        _drop_sections()
        if error is None:
            self.pool.on_each(_drop_sections)

    def ignore_direction(self) -> None:
        """From now on the shares are those of the undirected graph."""
        if self.grid.directed:
            self.pool.on_each(_drop_sections)
            with Clock(self.context.seconds).timed("prepare"):
                self._use(self.grid.undirected(self.pool))
            self.context.scratch.remove("grid")

    def array(self, name: str, dtype: DTypeLike) -> RangeArray:
        return RangeArray(self.context.scratch, name, np.dtype(dtype))

    def each(self, work: Callable[..., R], *shared: Any) -> list[R]:
        """`work(share, *shared)` for every range, in order."""
        size = -(-len(self._shares) // self.pool.workers)
        groups = [self._shares[i : i + size] for i in range(0, len(self._shares), size)]
        done = self.pool.pinned(
            _on_shares, groups, self.context.scratch, self._kept_bytes, work, shared
        )
        self._compiling += max(compiling for _, compiling in done)
        return [result for results, _ in done for result in results]

    @contextmanager
    def timed(self, phase: str, seconds: dict[str, float]) -> Iterator[None]:
        """Add the block's time to a phase, but what the workers spend compiling to `compile`."""
        start, before = perf_counter(), self._compiling
        yield
        compiling = self._compiling - before
        for name, spent in ((phase, perf_counter() - start - compiling), ("compile", compiling)):
            seconds[name] = seconds.get(name, 0.0) + spent

    def highest(self, array: RangeArray, count: int) -> list[tuple[int, Any]]:
        """The vertices with the highest values, and those. Of equal values the first are taken."""
        best = [pair for found in self.each(_highest, array, count) for pair in found]
        return sorted(best, key=lambda pair: -pair[1])[:count]

    def write(self, table: str, columns: Mapping[str, ResultColumn]) -> None:
        """A table with the ids and these columns, as a part for each range."""
        self.each(_write_part, self.context.graph, self.context.draft, table, columns)

    def _use(self, grid: EdgeGrid) -> None:
        self.grid, self._shares = grid, grid.shares(self.pool.threads)


def neighbour_sums(
    share: Share,
    values: RangeArray | None,
    direction: Direction = "both",
    *,
    dtype: DTypeLike = np.float64,
    unit: float | None = None,
) -> NDArray[Any]:
    """For each vertex of a range, the sum of its neighbours' values. With None, each is 1.

    With a `unit`, a value counts times its edge's weight over that.
    """
    sums = np.zeros(len(share.vertices), dtype)
    ones = np.ones(0 if values else share.ranges.width, np.float64 if unit else np.float32)
    for other in share.tiles:
        window = values.get(other) if values else ones
        for arcs in share.arcs_from(other, direction):
            sweeps.add(arcs, window, sums, unit)
    return sums


def _on_shares(
    shares: Sequence[Share],
    scratch: Scratch,
    kept_bytes: int,
    work: Callable[..., R],
    shared: tuple[Any, ...],
) -> tuple[list[R], float]:
    clock, cache = Clock(), _sections(scratch, shares[0].number, kept_bytes)
    with clock.timed("kernel"):
        results = [work(replace(share, cache=cache), *shared) for share in shares]
    return results, clock.seconds["compile"]


@held
def _sections(_scratch: Scratch, _first_range: int, size: int) -> SectionCache:
    """A worker that is given another run's ranges, or another worker's, starts afresh."""
    # Arrow and NumPy take turns, and neither can use what the other has freed.
    trim_heaps()
    return SectionCache(size)


def _drop_sections() -> None:
    _sections.cache_clear()
    trim_heaps()


def _highest(share: Share, array: RangeArray, count: int) -> list[tuple[int, Any]]:
    values = array.get(share.number)
    return [(share.vertices[place], values[place].item()) for place in highest(values, count)]


def _write_part(
    share: Share, loaded: StoredGraph, draft: Draft, name: str, columns: Mapping[str, ResultColumn]
) -> None:
    def rows(start: int, stop: int) -> pa.Table:
        arrays = {
            name: _arrow(column, column.array.get(share.number, start, stop))
            for name, column in columns.items()
        }
        return loaded.with_ids(arrays, share.vertices[start:stop])

    # Encoding takes several times the rows' own size.
    step = min(max(len(share.vertices) // _GROUPS_PER_PART, MIN_RANGE_VERTICES), _WRITTEN_ROWS)
    schema = rows(0, 0).schema
    with draft.writer(name, schema, share.number, use_dictionary=False) as writer:
        for start in range(0, len(share.vertices), step):
            writer.write_table(rows(start, min(start + step, len(share.vertices))))


def _arrow(column: ResultColumn, values: NDArray[Any]) -> pa.Array:
    nulls = None if column.null is None else values == column.null
    return to_arrow(values.astype(column.dtype, copy=False), nulls)
