"""Loading more edges than fit in a process: a sample sort, through files in the store.

1. Workers parse pieces into chunks, or find those in the parse cache, and apply the window.
2. The driver merges the chunks' ids into the vertex table, which is all that it ever holds.
3. Workers renumber each chunk into a sorted run, and into events.
4. Workers merge the runs, a range of keys each, and drop the repeats.
5. Workers cut the results into the same parts as loading in memory does.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from graphmill.configs.load import Duplicates
from graphmill.storage.files import Location
from graphmill.storage.merging import merge_ids
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.renumbering import (
    Keys,
    Renumberer,
    edge_keys,
    imbalance,
    sort_edges,
    unpack,
)
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.load.chunks import Chunk, ReadTask
from graphmill.tasks.stages.load.job import EdgeCounts, LoadJob
from graphmill.tasks.stages.load.parse_cache import ParseCache
from graphmill.tasks.stages.load.reading import ChunkReader, ReadResult, read_files
from graphmill.tasks.stages.load.rows import EdgeRows, count_ends, slices_of
from graphmill.tasks.stages.load.scratch import RowSlice, Scratch
from graphmill.tasks.stages.load.tables import table_parts, write_edges, write_events
from graphmill.tasks.stages.load.vertices import Vertices, number_vertices, warn_of_odd_ids

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]

RANGE_EDGES = 1 << 22
SAMPLE_STEP = 1 << 10


@dataclass(frozen=True)
class _Shared:
    """What every step on a worker knows."""

    scratch: Scratch
    renumberer: Renumberer
    reader: ChunkReader
    weighted: bool
    rule: Duplicates
    threads: int
    timed: bool
    sample_step: int


@dataclass(frozen=True)
class _StoredChunk:
    """Its ids are also in the scratch folder under `name`, for the driver to read alone."""

    name: str
    file: Location


@dataclass(frozen=True)
class _Run:
    name: str
    rows: int
    sample: Keys
    dtypes: dict[str, DTypeLike]


@dataclass(frozen=True)
class _Range:
    name: str
    rows: int
    conflicts: int
    imbalance: int
    weighted: bool


class Shuffle:
    def __init__(
        self, job: LoadJob, cache: ParseCache, draft: Draft, pool: Pool, progress: Progress
    ) -> None:
        self.job, self.cache, self.draft = job, cache, draft
        self.pool, self.progress = pool, progress
        self.shared = _Shared(
            scratch=Scratch(draft.folder / "scratch"),
            renumberer=job.renumberer,
            reader=ChunkReader.of(job),
            weighted=job.has_weights,
            rule=job.rule,
            threads=pool.threads,
            timed=job.has_times,
            sample_step=SAMPLE_STEP,
        )
        self._task_numbers = count()

    def load(self) -> tuple[Vertices, EdgeCounts]:
        scratch, read = self.shared.scratch, read_files(self.job, self.cache, self._read)
        vertices = self._number(read.chunks)
        directed = self.job.directed is not False
        runs, ranges = self._sort(read.chunks, directed)
        if self.job.directed is None and sum(each.imbalance for each in ranges) % 2**64 == 0:
            directed = False
            runs, ranges = self._sort(read.chunks, directed)
        proper, edges = sum(run.rows for run in runs), sum(each.rows for each in ranges)
        ends = None
        if proper > edges:
            keys = (scratch.get(f"{run.name}.keys", np.int64) for run in runs)
            ends = count_ends((EdgeRows(*unpack(each)) for each in keys), len(vertices))
        if self.job.has_times:
            self._each("Writing events", _write_events, _parts(runs), self.draft, runs[0].dtypes)
        (scratch.folder / "runs").remove()
        self._each("Writing edges", _write_edges, _parts(ranges), self.draft, ranges[0].weighted)
        scratch.folder.remove()
        loops, conflicts = read.counts.edges - proper, sum(each.conflicts for each in ranges)
        return vertices, EdgeCounts(read.counts, loops, edges, conflicts, directed, ends)

    def _each(self, label: str, work: Callable[..., R], items: Sequence[T], *extra: Any) -> list[R]:
        """`work(number, item, shared, *extra)` for every item, with the results in order."""
        done: dict[int, R] = {}
        with self.progress(label, len(items)) as advance:
            for (at, _), result in self.pool.map(
                _step, enumerate(items), work, self.shared, *extra
            ):
                done[at] = result
                advance(1)
        return [done[at] for at in range(len(items))]

    def _read(self, tasks: Sequence[ReadTask]) -> list[ReadResult[_StoredChunk] | None]:
        named = [(f"chunks/{next(self._task_numbers)}", task) for task in tasks]
        return self._each("Reading edges", _read_task, named)

    def _number(self, chunks: list[_StoredChunk]) -> Vertices:
        ends = [[self._distinct(chunks, side)] for side in range(self.job.sides)]
        vertices, _ = number_vertices(self.job, ends, self.pool.threads)
        warn_of_odd_ids(self.job, vertices.sides)
        for side, ids in enumerate(vertices.sides):
            self.shared.scratch.put_ids(f"all.ids{side}", ids)
        return vertices

    def _distinct(self, chunks: list[_StoredChunk], side: int) -> pa.Array:
        held, waiting = [to_arrow(np.empty(0, np.int64))], 0
        for chunk in chunks:
            held.append(self.shared.scratch.get_ids(f"{chunk.name}.ids{side}"))
            waiting += held[-1].nbytes
            # Merging only when the ids have doubled keeps the work linear.
            if waiting > max(held[0].nbytes, self.shared.reader.chunk_bytes):
                held, waiting = [merge_ids(held, self.pool.threads)[0]], 0
        return merge_ids(held, self.pool.threads)[0]

    def _sort(self, chunks: list[_StoredChunk], directed: bool) -> tuple[list[_Run], list[_Range]]:
        runs = self._each("Renumbering", _sort_chunk, chunks, directed)
        if self.job.directed is not None:
            (self.shared.scratch.folder / "chunks").remove()
        step = self.shared.sample_step
        sample = np.sort(np.concatenate([np.empty(0, np.int64), *(run.sample for run in runs)]))
        every = max(1, RANGE_EDGES // step)
        bounds = [0, *np.unique(sample[every::every]).tolist(), 2**63 - 1]
        key_ranges = [
            (low, high, [cut for run in runs if (cut := _slice_in_range(run, low, high, step))])
            for low, high in pairwise(bounds)
        ]
        return runs, self._each(
            "Merging repeats", _merge_range, key_ranges, self.job.directed is None
        )


def _slice_in_range(run: _Run, low: int, high: int, step: int) -> RowSlice | None:
    """The rows of a run that may hold keys in the range, as far as its sample tells."""
    first, last = np.searchsorted(run.sample, [low, high]).tolist()
    start, stop = max(0, first - 1) * step, min(run.rows, last * step)
    return (run.name, start, stop) if start < stop else None


def _parts(stored: Sequence[_Run] | Sequence[_Range]) -> list[tuple[int | None, list[RowSlice]]]:
    """Each part of the table that these make end to end, with the slices that it is made of."""
    lengths = [each.rows for each in stored]
    return [
        (part, [(stored[at].name, cut.start, cut.stop) for at, cut in slices_of(lengths, rows)])
        for part, rows in table_parts(sum(lengths))
    ]


def _step(item: tuple[int, Any], work: Callable[..., R], *shared: Any) -> R:
    try:
        return work(*item, *shared)
    finally:
        pa.default_memory_pool().release_unused()


def _read_task(
    _number: int, named: tuple[str, ReadTask], shared: _Shared
) -> ReadResult[_StoredChunk] | None:
    (prefix, task), numbers = named, count()

    def spill(chunk: Chunk, file: Location | None) -> _StoredChunk:
        name = f"{prefix}-{next(numbers)}"
        for side, ids in enumerate(chunk.ids):
            shared.scratch.put_ids(f"{name}.ids{side}", ids)
        if file is None:
            chunk.save(file := shared.scratch.folder / name)
        return _StoredChunk(name, file)

    return shared.reader.read(task, shared.threads, spill)


def _sort_chunk(number: int, stored: _StoredChunk, shared: _Shared, directed: bool) -> _Run:
    name, chunk, ranks, first = f"runs/{number}", Chunk.load(stored.file), [], 0
    for side, own_ids in enumerate(chunk.ids):
        ids = shared.scratch.get_ids(f"all.ids{side}")
        ranks.append(first + shared.renumberer.rank(ids, own_ids))
        first += len(ids)
    rows = chunk.rows.renumbered(ranks).without_loops()
    if shared.timed:
        shared.scratch.put_rows(name, rows)
    keys, weights = sort_edges(edge_keys(rows.src, rows.dst, directed), rows.weight)
    shared.scratch.put_edges(name, keys, weights)
    dtypes: dict[str, DTypeLike] = {column: values.dtype for column, values in rows.columns.items()}
    return _Run(name, len(keys), keys[:: shared.sample_step].copy(), dtypes)


def _merge_range(
    number: int, key_range: tuple[int, int, list[RowSlice]], shared: _Shared, check_symmetry: bool
) -> _Range:
    low, high, slices = key_range
    keys, weights = shared.scratch.get_edges(slices, shared.weighted)
    inside = (keys >= low) & (keys < high)
    keys, weights = keys[inside], None if weights is None else weights[inside]
    simple = shared.renumberer.simplify(keys, weights, shared.rule)
    shared.scratch.put_edges(f"ranges/{number}", simple.keys, simple.weights)
    asymmetry = imbalance(simple.keys) if check_symmetry else 0
    return _Range(
        f"ranges/{number}",
        len(simple.keys),
        simple.conflicts,
        asymmetry,
        simple.weights is not None,
    )


def _write_edges(
    _number: int,
    part: tuple[int | None, list[RowSlice]],
    shared: _Shared,
    draft: Draft,
    weighted: bool,
) -> None:
    write_edges(draft, part[0], *shared.scratch.get_edges(part[1], weighted))


def _write_events(
    _number: int,
    part: tuple[int | None, list[RowSlice]],
    shared: _Shared,
    draft: Draft,
    dtypes: dict[str, DTypeLike],
) -> None:
    write_events(draft, part[0], shared.scratch.get_rows(part[1], dtypes))
