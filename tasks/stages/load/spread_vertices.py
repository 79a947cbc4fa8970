"""Numbering vertices on workers, a range of ids each, so that no process holds them all."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, chain
from operator import add

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import to_arrow, to_numpy, whole
from graphmill.storage.readers.values import first_lookalikes, folded, lookalikes
from graphmill.storage.renumbering import Indices
from graphmill.storage.scratch import Spill, bucket_batches
from graphmill.tasks.stages.load.id_runs import IdRange, IdRun, SideRanges, range_bytes, sort_ids
from graphmill.tasks.stages.load.job import LoadJob
from graphmill.tasks.stages.load.node_runs import LISTED_ID_BYTES, NodeRecords, SpreadNodes
from graphmill.tasks.stages.load.odd_ids import IdSurvey, plain_cases, warn_of_lookalikes
from graphmill.tasks.stages.load.scratch import LoadScratch
from graphmill.tasks.stages.load.steps import Steps
from graphmill.tasks.stages.load.vertices import (
    Listed,
    Repeat,
    VertexRange,
    check_coverage,
    declared_count,
    number_range,
    refuse_repeat,
    require_within_limit,
)


@dataclass(frozen=True)
class StoredRanks:
    """Where the ranges stored one run's ids as positions. It has an item for each range: its
    number, its first vertex, and the rows of its file that are this run's."""

    ranges: NDArray[np.int64]

    def read(self, scratch: LoadScratch) -> Indices:
        parts = [
            scratch.get(f"ranks/{number}", np.int32, start, stop) + np.int32(first)
            for number, first, start, stop in self.ranges.tolist()
        ]
        return np.concatenate([np.empty(0, np.int32), *parts])


@dataclass(frozen=True)
class _Job:
    """A side's runs are `chunks` of edges' ends, then `declared[side]` more, then the nodes'."""

    scratch: LoadScratch
    kind: pa.DataType
    chunks: int
    declared: Sequence[int]
    records: NodeRecords | None
    threads: int


@dataclass(frozen=True)
class _Range:
    """`ends` says where each chunk's ranks start in the range's file, and where the last ends."""

    number: int
    side: int
    vertices: int
    id_bytes: int
    ends: NDArray[np.int64]
    repeat: Repeat | None
    has_listed_end: bool
    survey: IdSurvey | None
    plain: set[str]


class SpreadVertices:
    """The vertices in the scratch folder. `chunks` has a run for each side of each chunk."""

    def __init__(
        self,
        job: LoadJob,
        nodes: SpreadNodes | None,
        chunks: Sequence[Sequence[IdRun]],
        as_text: bool,
        steps: Steps,
    ) -> None:
        self._steps, self._records = steps, nodes.records if nodes else None
        kind, sides = pa.string() if as_text else pa.int64(), range(job.sides)
        declared = [list(self._declared_runs(job.declared[s], s, as_text)) for s in sides]
        runs = [*chain(*chunks), *chain(*declared), *(nodes.runs if nodes else ())]
        cut = [
            SideRanges(s, [run for run in runs if run.side == s], kind, steps.room) for s in sides
        ]
        *firsts, count = accumulate(map(len, cut), initial=0)
        ranges = chain(*map(SideRanges.numbered_from, cut, firsts))
        shared = _Job(
            steps.scratch,
            kind,
            len(chunks),
            [*map(len, declared)],
            self._records,
            steps.pool.threads,
        )
        self._ranges = list(steps.in_order("Numbering vertices", _number, ranges, count, shared))
        steps.scratch.remove("nodes")
        self.count = sum(each.vertices for each in self._ranges)
        require_within_limit(job, self.count)
        repeats = [(each.side, each.repeat) for each in self._ranges if each.repeat]
        if nodes and repeats:
            refuse_repeat(job, min(repeats)[1], nodes.pieces.place)
        check_coverage(job, self._read, any(each.has_listed_end for each in self._ranges))
        if as_text:
            warn_of_lookalikes(job, map(self._lookalikes, sides))
            reduce(add, [each.survey for each in self._ranges if each.survey]).warn(job)

    def ranks_of(self, chunk: int) -> list[StoredRanks]:
        """For each side, where to find the indices of a chunk's ids."""
        by_side: dict[int, list[list[int]]] = {}
        first = 0
        for each in self._ranges:
            rows = each.ends[chunk : chunk + 2].tolist()
            by_side.setdefault(each.side, []).append([each.number, first, *rows])
            first += each.vertices
        return [StoredRanks(np.array(ranges)) for ranges in by_side.values()]

    def __iter__(self) -> Iterator[VertexRange]:
        """Each range in turn, with its rows of the node table."""
        for each, vertices in zip(self._ranges, self._read(), strict=True):
            if self._records:
                nodes = self._records.values(self._steps.scratch, _name(each.number))
                yield replace(vertices, nodes=nodes)
            else:
                yield vertices

    def _read(self) -> Iterator[VertexRange]:
        for each in self._ranges:
            ids, *rows = map(whole, self._steps.scratch.get_table(_name(each.number)).columns)
            yield VertexRange(each.side, ids, to_numpy(rows[0]), to_numpy(rows[1]))

    def _declared_runs(self, declared: pa.Array | int, side: int, as_text: bool) -> Iterator[IdRun]:
        scratch, room, count = self._steps.scratch, self._steps.room, declared_count(declared)
        step = max(1, range_bytes(room) // LISTED_ID_BYTES)
        for start in range(0, count, step):
            some = Listed.declared(declared, range(start, min(start + step, count)))
            (ids, order), name = sort_ids(some.ids, as_text), f"declared/{start}-{side}"
            scratch.put(f"{name}.rows", some.rows[order])
            yield IdRun.store(scratch, name, side, ids, room, LISTED_ID_BYTES)

    def _lookalikes(self, side: int) -> str | None:
        """Ids that look alike may sort far apart, so they meet by the hash of their look."""
        own, steps = [each for each in self._ranges if each.side == side], self._steps
        if set.intersection(*(each.plain for each in own)):
            return None
        need = sum(5 * each.id_bytes + LISTED_ID_BYTES * each.vertices for each in own)
        buckets, numbers = need // range_bytes(steps.room) + 1, [each.number for each in own]
        spills = steps.each("Hashing ids", _spill_by_look, numbers, steps.scratch, buckets)
        pairs = filter(None, steps.each("Comparing ids", _alike, range(buckets), spills))
        first = min(pairs, key=lambda pair: pair[1], default=None)
        return first and lookalikes(pa.array(first))


def _name(number: int) -> str:
    return f"vertices/{number}"


def _number(ids: IdRange, job: _Job) -> _Range:
    scratch, name, found = job.scratch, _name(ids.number), list(ids.read(job.scratch, job.kind))
    stop = job.chunks + job.declared[ids.side]
    ends, in_file, in_table = found[: job.chunks], found[job.chunks : stop], found[stop:]

    def joined(runs: Sequence[tuple[object, pa.Array]]) -> pa.Array:
        return pa.concat_arrays([pa.nulls(0, job.kind), *(some for _, some in runs)])

    declared = Listed(
        joined(in_file), scratch.get_joined([at for at, _ in in_file], "rows", np.int64)
    )
    listed = Listed.nothing()
    if job.records:
        listed = Listed(
            joined(in_table), job.records.copy(scratch, [at for at, _ in in_table], name)
        )
    is_text = job.kind == pa.string()
    runs = [some for _, some in ends]
    numbered = number_range(ids.side, runs, declared, listed, job.threads, is_text)
    scratch.put(f"ranks/{ids.number}", np.concatenate([np.empty(0, np.int32), *numbered.ranks]))
    own = numbered.vertices
    columns = [own.ids, to_arrow(own.node_rows), to_arrow(own.declared_rows)]
    scratch.put_table(name, pa.table(columns, ["id", "node_row", "declared_row"]))
    return _Range(
        ids.number,
        ids.side,
        len(own.ids),
        own.ids.nbytes,
        np.cumsum([0, *map(len, runs)]),
        numbered.repeat,
        numbered.has_listed_end,
        IdSurvey.of(own.ids) if is_text else None,
        plain_cases(own.ids) if is_text else set(),
    )


def _spill_by_look(number: int, scratch: LoadScratch, buckets: int) -> Spill:
    ids = scratch.get_table(_name(number)).select(["id"])
    looks = (look for batch in ids.to_batches(1 << 16) for look in folded(batch["id"]).to_pylist())
    hashes = np.fromiter((zlib.crc32(look.encode()) for look in looks), np.int64, len(ids))
    return scratch.spill(f"looks/{number}", ids, hashes % buckets, buckets)


def _alike(bucket: int, spills: Sequence[Spill]) -> tuple[str, str] | None:
    batches = [batch["id"] for batch in bucket_batches(spills, bucket)]
    return first_lookalikes(pa.concat_arrays(batches)) if batches else None
