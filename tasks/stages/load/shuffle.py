"""Loading more edges than fit in a process: a sample sort, through files in the store.

1. Workers read pieces, and spill chunks that are numbered by their own distinct ids.
2. The driver merges those ids into the vertex table, which is all that it ever holds.
3. Workers renumber each chunk into a sorted run.
4. Workers merge the runs, a range of keys each, and drop the repeats.
5. Workers cut the result into the same parts as loading in memory does.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from graphmill.configs.load import Duplicates
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.model import Piece
from graphmill.storage.renumbering import (
    HostRenumberer,
    Keys,
    Renumberer,
    edge_keys,
    imbalance,
    number_coded,
    sort_edges,
    unpack,
)
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.load.batches import Batches, Seen
from graphmill.tasks.stages.load.job import Counts, LoadJob, count_ends
from graphmill.tasks.stages.load.scratch import Scratch, Stretch
from graphmill.tasks.stages.load.tables import edge_parts, write_edges
from graphmill.tasks.stages.load.vertices import Vertices, number_vertices

# The GPUs are the workers'.
_IN_THE_DRIVER = HostRenumberer()

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]

CHUNK_BYTES = 96 << 20
RANGE_EDGES = 1 << 22
SAMPLE_STEP = 1 << 10


@dataclass(frozen=True)
class _Shared:
    """What every step on a worker knows."""

    scratch: Scratch
    renumberer: Renumberer
    sides: int
    weighted: bool
    rule: Duplicates
    threads: int
    chunk_bytes: int
    sample_step: int


@dataclass(frozen=True)
class _Run:
    name: str
    read: int
    rows: int
    sample: Keys


@dataclass(frozen=True)
class _Range:
    name: str
    rows: int
    conflicts: int
    imbalance: int
    weighted: bool


class Shuffle:
    def __init__(self, job: LoadJob, draft: Draft, pool: Pool, progress: Progress) -> None:
        self.job, self.draft, self.pool, self.progress = job, draft, pool, progress
        scratch = Scratch(draft.folder / "scratch")
        self.shared = _Shared(
            scratch,
            job.renumberer,
            job.sides,
            job.has_weights,
            job.rule,
            pool.threads,
            CHUNK_BYTES,
            SAMPLE_STEP,
        )

    def load(self) -> tuple[Vertices, Counts]:
        chunks, seen = self._spill()
        vertices = self._number(chunks)
        directed = self.job.directed is not False
        runs, ranges = self._sort(chunks, directed)
        if self.job.directed is None and sum(each.imbalance for each in ranges) % 2**64 == 0:
            directed = False
            runs, ranges = self._sort(chunks, directed)
        starts = [0, *accumulate(each.rows for each in ranges)]
        proper, ends = sum(run.rows for run in runs), None
        if proper > starts[-1]:
            keys = (self.shared.scratch.get(f"{run.name}.keys", np.int64) for run in runs)
            ends = count_ends(map(unpack, keys), len(vertices))
        (self.shared.scratch.folder / "runs").remove()
        parts = [(part, _stretches(ranges, starts, rows)) for part, rows in edge_parts(starts[-1])]
        self._each("Writing edges", _write_part, parts, self.draft, ranges[0].weighted)
        self.shared.scratch.folder.remove()
        read, conflicts = sum(run.read for run in runs), sum(each.conflicts for each in ranges)
        return vertices, Counts(
            read, read - proper, starts[-1], conflicts, directed, seen.span, ends
        )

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

    def _spill(self) -> tuple[list[str], Seen]:
        pieces = [piece for file in self.job.files for piece in self.job.pieces(file)]
        spilled = self._each("Reading edges", _spill_piece, pieces)
        ends = [0, *accumulate(len(file.pieces) for file in self.job.files)]
        seen = [sum((each for _, each in spilled[a:b]), Seen()) for a, b in pairwise(ends)]
        self.job.check_entries(seen)
        return [chunk for chunks, _ in spilled for chunk in chunks], sum(seen, Seen())

    def _number(self, chunks: list[str]) -> Vertices:
        ends = [[self._distinct(chunks, side)] for side in range(self.job.sides)]
        vertices, _ = number_vertices(self.job, ends, _IN_THE_DRIVER)
        for side, ids in enumerate(vertices.sides):
            self.shared.scratch.put_ids(f"all.ids{side}", ids)
        return vertices

    def _distinct(self, chunks: list[str], side: int) -> pa.Array:
        held = [to_arrow(np.empty(0, np.int64))]
        for chunk in chunks:
            held.append(self.shared.scratch.get_ids(f"{chunk}.ids{side}"))
            # Merging only when as much again has come keeps the work linear.
            if sum(ids.nbytes for ids in held[1:]) > max(held[0].nbytes, self.shared.chunk_bytes):
                held = [_IN_THE_DRIVER.number(held)[0]]
        return _IN_THE_DRIVER.number(held)[0]

    def _sort(self, chunks: list[str], directed: bool) -> tuple[list[_Run], list[_Range]]:
        runs = self._each("Renumbering", _sort_chunk, chunks, directed)
        if self.job.directed is not None:
            (self.shared.scratch.folder / "chunks").remove()
        step = self.shared.sample_step
        sample = np.sort(np.concatenate([np.empty(0, np.int64), *(run.sample for run in runs)]))
        every = max(1, RANGE_EDGES // step)
        bounds = [0, *np.unique(sample[every::every]).tolist(), 2**63 - 1]
        shares = [
            (low, high, [around for run in runs if (around := _around(run, low, high, step))])
            for low, high in pairwise(bounds)
        ]
        return runs, self._each("Merging repeats", _merge_range, shares, self.job.directed is None)


def _around(run: _Run, low: int, high: int, step: int) -> Stretch | None:
    """The rows of a run that may hold keys in the range, as far as its sample tells."""
    first, last = np.searchsorted(run.sample, [low, high]).tolist()
    start, stop = max(0, first - 1) * step, min(run.rows, last * step)
    return (run.name, start, stop) if start < stop else None


def _stretches(ranges: list[_Range], starts: list[int], rows: range) -> list[Stretch]:
    cuts = [
        (each.name, max(rows.start - start, 0), min(rows.stop - start, each.rows))
        for each, start in zip(ranges, starts, strict=False)
    ]
    return [cut for cut in cuts if cut[1] < cut[2]]


def _step(item: tuple[int, Any], work: Callable[..., R], *shared: Any) -> R:
    try:
        return work(*item, *shared)
    finally:
        pa.default_memory_pool().release_unused()


def _spill_piece(number: int, piece: Piece, shared: _Shared) -> tuple[list[str], Seen]:
    chunks: list[str] = []
    batches, seen = Batches(), Seen()
    for edges in piece(shared.threads):
        batches.add(edges)
        seen += Seen.of(edges)
        if batches.nbytes >= shared.chunk_bytes:
            chunks.append(_spill_chunk(f"chunks/{number}-{len(chunks)}", batches, shared))
            batches = Batches()
    if batches.src:
        chunks.append(_spill_chunk(f"chunks/{number}-{len(chunks)}", batches, shared))
    return chunks, seen


def _spill_chunk(name: str, batches: Batches, shared: _Shared) -> str:
    ranks = []
    for side, columns in enumerate(batches.by_side(shared.sides)):
        ids, indices = number_coded(shared.renumberer, columns)
        shared.scratch.put_ids(f"{name}.ids{side}", ids)
        ranks.append(indices)
    for end, indices in zip(("src", "dst"), batches.by_end(ranks), strict=True):
        shared.scratch.put(f"{name}.{end}", *indices)
    if shared.weighted:
        shared.scratch.put(f"{name}.weights", *batches.weights)
    return name


def _sort_chunk(number: int, chunk: str, shared: _Shared, directed: bool) -> _Run:
    scratch, tables, first = shared.scratch, [], 0
    for side in range(shared.sides):
        ids = scratch.get_ids(f"all.ids{side}")
        tables.append(first + shared.renumberer.rank(ids, scratch.get_ids(f"{chunk}.ids{side}")))
        first += len(ids)
    src = tables[0].take(scratch.get(f"{chunk}.src", np.int32), mode="clip")
    dst = tables[-1].take(scratch.get(f"{chunk}.dst", np.int32), mode="clip")
    weights = scratch.get(f"{chunk}.weights", np.float64) if shared.weighted else None
    keys, weights = sort_edges(*edge_keys(src, dst, weights, directed))
    scratch.put_edges(f"runs/{number}", keys, weights)
    return _Run(f"runs/{number}", len(src), len(keys), keys[:: shared.sample_step].copy())


def _merge_range(
    number: int, share: tuple[int, int, list[Stretch]], shared: _Shared, weigh_balance: bool
) -> _Range:
    low, high, stretches = share
    keys, weights = shared.scratch.get_edges(stretches, shared.weighted)
    inside = (keys >= low) & (keys < high)
    keys, weights = keys[inside], None if weights is None else weights[inside]
    simple = shared.renumberer.simplify(keys, weights, shared.rule)
    shared.scratch.put_edges(f"ranges/{number}", simple.keys, simple.weights)
    tilt = imbalance(simple.keys) if weigh_balance else 0
    return _Range(
        f"ranges/{number}", len(simple.keys), simple.conflicts, tilt, simple.weights is not None
    )


def _write_part(
    _number: int,
    part: tuple[int | None, list[Stretch]],
    shared: _Shared,
    draft: Draft,
    weighted: bool,
) -> None:
    write_edges(draft, part[0], *shared.scratch.get_edges(part[1], weighted))
