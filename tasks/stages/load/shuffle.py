"""Loading a graph that no process can hold: two sample sorts, through files in the store.

1. Workers parse pieces into chunks, or find those in the parse cache, and apply the window.
2. Workers merge the chunks' ids with the node table's, a range of ids each, into the vertices.
3. Workers renumber each chunk into a sorted run, and into events.
4. Workers merge the runs, a range of keys each, and drop the repeats.
5. Workers cut the results into the same parts as loading in memory does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from graphmill.configs.load import Duplicates
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.storage.renumbering import (
    Keys,
    Renumberer,
    edge_keys,
    imbalance,
    sort_edges,
    unpack,
)
from graphmill.storage.scratch import Spill, bucket_batches
from graphmill.tasks.stages.load import vertex_tables
from graphmill.tasks.stages.load.chunks import Chunk, ReadTask
from graphmill.tasks.stages.load.id_runs import IdRun
from graphmill.tasks.stages.load.job import EdgeCounts, LoadJob
from graphmill.tasks.stages.load.node_runs import SpreadNodes
from graphmill.tasks.stages.load.parse_cache import ParseCache
from graphmill.tasks.stages.load.reading import ChunkReader, ReadResult, read_files
from graphmill.tasks.stages.load.rows import slices_of
from graphmill.tasks.stages.load.scratch import LoadScratch, RowSlice
from graphmill.tasks.stages.load.spread_vertices import SpreadVertices, StoredRanks
from graphmill.tasks.stages.load.steps import Steps
from graphmill.tasks.stages.load.tables import table_parts, write_edges, write_events

RANGE_EDGES = 1 << 22
SAMPLE_STEP = 1 << 10
# Hashing ids that are all distinct takes up to this many times their size.
_CHUNKS_A_ROOM = 16
# What merging a range takes for each of its edges, if they have weights.
_EDGE_BYTES = 100
_SAMPLES_A_RANGE = 32


@dataclass(frozen=True)
class _Shared:
    """What every step on a worker knows."""

    scratch: LoadScratch
    room: int
    renumberer: Renumberer
    reader: ChunkReader
    weighted: bool
    rule: Duplicates
    threads: int
    timed: bool
    sample_step: int


@dataclass(frozen=True)
class _StoredChunk:
    """Each side's ids are also in the scratch folder, to be read a range at a time."""

    file: Location
    ids: list[IdRun]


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
        self, job: LoadJob, nodes: SpreadNodes | None, cache: ParseCache, draft: Draft, steps: Steps
    ) -> None:
        self.job, self.nodes, self.cache, self.draft, self.steps = job, nodes, cache, draft, steps
        self.range_edges = max(1, min(RANGE_EDGES, steps.room // _EDGE_BYTES))
        reader = ChunkReader.of(job)
        chunk_bytes = min(reader.chunk_bytes, steps.room // _CHUNKS_A_ROOM)
        self.shared = _Shared(
            scratch=steps.scratch,
            room=steps.room,
            renumberer=job.renumberer,
            reader=replace(reader, chunk_bytes=chunk_bytes),
            weighted=job.has_weights,
            rule=job.rule,
            threads=steps.pool.threads,
            timed=job.has_times,
            sample_step=max(1, min(SAMPLE_STEP, self.range_edges // _SAMPLES_A_RANGE)),
        )
        self._task_numbers = count()

    def load(self) -> tuple[SpreadVertices, EdgeCounts]:
        steps, shared, read = self.steps, self.shared, read_files(self.job, self.cache, self._read)
        chunks, as_text = self._of_one_type(read.chunks)
        vertices = SpreadVertices(self.job, self.nodes, [c.ids for c in chunks], as_text, steps)
        steps.scratch.remove("ids")
        directed = self.job.directed is not False
        runs, ranges = self._sort(chunks, vertices, directed)
        if self.job.directed is None and sum(each.imbalance for each in ranges) % 2**64 == 0:
            directed = False
            runs, ranges = self._sort(chunks, vertices, directed)
        proper, edges = sum(run.rows for run in runs), sum(each.rows for each in ranges)
        ends = self._count_ends(runs, vertices.count) if proper > edges else None
        if self.job.has_times:
            dtypes = runs[0].dtypes
            steps.each("Writing events", _write_events, _parts(runs), shared, self.draft, dtypes)
        steps.scratch.remove("runs")
        weighted = ranges[0].weighted
        steps.each("Writing edges", _write_edges, _parts(ranges), shared, self.draft, weighted)
        steps.scratch.remove("ranges")
        loops, conflicts = read.counts.edges - proper, sum(each.conflicts for each in ranges)
        return vertices, EdgeCounts(read.counts, loops, edges, conflicts, directed, ends)

    def _read(self, tasks: Sequence[ReadTask]) -> list[ReadResult[_StoredChunk] | None]:
        numbered = [(next(self._task_numbers), task) for task in tasks]
        return self.steps.each("Reading edges", _read_task, numbered, self.shared)

    def _of_one_type(self, chunks: list[_StoredChunk]) -> tuple[list[_StoredChunk], bool]:
        """If any id is text, all are, and integers must be sorted again. Gives whether they are."""
        listed = self.nodes.runs if self.nodes else []
        declared = [side for side in self.job.declared if not isinstance(side, int)]
        runs = [*(run for chunk in chunks for run in chunk.ids), *listed]
        if not any(r.is_text for r in runs) and all(ids.type != pa.string() for ids in declared):
            return chunks, False
        if self.nodes and not all(run.is_text for run in listed):
            self.nodes.read(as_text=True)
        mixed = {at: c for at, c in enumerate(chunks) if not all(run.is_text for run in c.ids)}
        if mixed:
            again = self.steps.each("Sorting ids as text", _as_text, [*mixed.items()], self.shared)
            mixed = dict(zip(mixed, again, strict=True))
        return [mixed.get(at, chunk) for at, chunk in enumerate(chunks)], True

    def _sort(
        self, chunks: list[_StoredChunk], vertices: SpreadVertices, directed: bool
    ) -> tuple[list[_Run], list[_Range]]:
        steps, shared, step = self.steps, self.shared, self.shared.sample_step
        ranked = ((at, chunk.file, vertices.ranks_of(at)) for at, chunk in enumerate(chunks))
        runs = list(
            steps.in_order("Renumbering", _sort_chunk, ranked, len(chunks), shared, directed)
        )
        if self.job.directed is not None:
            steps.scratch.remove("chunks")
            steps.scratch.remove("ranks")
        sample = np.sort(np.concatenate([np.empty(0, np.int64), *(run.sample for run in runs)]))
        every = max(1, self.range_edges // step)
        bounds = [0, *np.unique(sample[every::every]).tolist(), 2**63 - 1]
        key_ranges = (
            (at, low, high, [cut for run in runs if (cut := _slice_in_range(run, low, high, step))])
            for at, (low, high) in enumerate(pairwise(bounds))
        )
        symmetry = self.job.directed is None
        merged = steps.in_order(
            "Merging repeats", _merge_range, key_ranges, len(bounds) - 1, shared, symmetry
        )
        return runs, list(merged)

    def _count_ends(self, runs: Sequence[_Run], vertices: int) -> Iterator[NDArray[np.int64]]:
        """Workers count now. The counts are added up as they are asked for, a range at a time."""
        size, names = vertex_tables.GROUP_ROWS, [run.name for run in runs]
        starts = range(0, vertices, size)
        spills = self.steps.each("Counting repeats", _spill_ends, names, self.shared, starts)

        def added_up(start: int) -> NDArray[np.int64]:
            counts = np.zeros((2, min(size, vertices - start)), np.int64)
            for batch in bucket_batches(spills, start // size):
                end, vertex, edges = map(to_numpy, batch.columns)
                counts[end, vertex - start] += edges
            return counts

        return map(added_up, starts)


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


def _store(chunk: Chunk, file: Location | None, name: str, shared: _Shared) -> _StoredChunk:
    """`file` holds the chunk already, if the parse cache has it."""
    if file is None:
        chunk.save(file := shared.scratch.folder / f"chunks/{name}")
    runs = [
        IdRun.store(shared.scratch, f"ids/{name}-{side}", side, ids, shared.room)
        for side, ids in enumerate(chunk.ids)
    ]
    return _StoredChunk(file, runs)


def _read_task(item: tuple[int, ReadTask], shared: _Shared) -> ReadResult[_StoredChunk] | None:
    (number, task), chunks = item, count()
    return shared.reader.read(
        task,
        shared.threads,
        lambda chunk, file: _store(chunk, file, f"{number}-{next(chunks)}", shared),
    )


def _as_text(item: tuple[int, _StoredChunk], shared: _Shared) -> _StoredChunk:
    chunk = Chunk.load(item[1].file)
    sides = [shared.renumberer.number([ids.cast(pa.string())]) for ids in chunk.ids]
    rows = chunk.rows.renumbered([ranks for _, (ranks,) in sides])
    chunk = replace(chunk, ids=[ids for ids, _ in sides], rows=rows)
    return _store(chunk, None, f"text-{item[0]}", shared)


def _sort_chunk(
    item: tuple[int, Location, list[StoredRanks]], shared: _Shared, directed: bool
) -> _Run:
    number, file, stored = item
    name, ranks = f"runs/{number}", [side.read(shared.scratch) for side in stored]
    rows = Chunk.load(file).rows.renumbered(ranks).without_loops()
    if shared.timed:
        shared.scratch.put_rows(name, rows)
    keys, weights = sort_edges(edge_keys(rows.src, rows.dst, directed), rows.weight)
    shared.scratch.put_edges(name, keys, weights)
    dtypes: dict[str, DTypeLike] = {column: values.dtype for column, values in rows.columns.items()}
    return _Run(name, len(keys), keys[:: shared.sample_step].copy(), dtypes)


def _merge_range(
    key_range: tuple[int, int, int, list[RowSlice]], shared: _Shared, check_symmetry: bool
) -> _Range:
    number, low, high, slices = key_range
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


def _spill_ends(run: str, shared: _Shared, starts: range) -> Spill:
    """How often each vertex is a source in a run, and how often a target, by range of vertices."""
    ends = unpack(shared.scratch.get(f"{run}.keys", np.int64))
    vertices, counts = zip(*(np.unique(end, return_counts=True) for end in ends), strict=True)
    end, vertex = (
        np.repeat(np.arange(2, dtype=np.int8), [*map(len, vertices)]),
        np.concatenate(vertices),
    )
    columns = [end, vertex, np.concatenate(counts).astype(np.int32)]
    table = pa.table([*map(to_arrow, columns)], ["end", "vertex", "edges"])
    return shared.scratch.spill(f"ends/{run}", table, vertex // starts.step, len(starts))


def _write_edges(
    part: tuple[int | None, list[RowSlice]], shared: _Shared, draft: Draft, weighted: bool
) -> None:
    keys, weights = shared.scratch.get_edges(part[1], weighted)
    write_edges(draft, part[0], *unpack(keys), weights)


def _write_events(
    part: tuple[int | None, list[RowSlice]],
    shared: _Shared,
    draft: Draft,
    dtypes: dict[str, DTypeLike],
) -> None:
    write_events(draft, part[0], shared.scratch.get_rows(part[1], dtypes))
