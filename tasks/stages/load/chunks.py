"""Chunks: rows of an input file, dictionary-encoded by their own distinct ids.

Hashing and sorting ids is most of a load's work, and a chunk has both done. The parse cache and the
shuffle's scratch files hold chunks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.times import Window
from graphmill.storage.files import Location
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.storage.readers.model import Edges, Piece
from graphmill.storage.readers.times import Span, rows_within
from graphmill.storage.readers.values import plain_integers
from graphmill.storage.renumbering import HostRenumberer, Indices, Renumberer, number_coded
from graphmill.tasks.stages.load.rows import EdgeRows

CHUNK_BYTES = 96 << 20
CHUNK_SUFFIX = ".arrow"
# A process can hold only so many memory maps, so smaller files are copied.
_MAPPED_BYTES = 4 << 20


@dataclass(frozen=True)
class ReadTask:
    """A piece to parse, or a stored chunk. `save_as` starts the names of a piece's new chunks."""

    source: Piece | Location
    save_as: Location | None = None


@dataclass(frozen=True)
class RowCounts:
    """A file's entries, its rows without an end, its edges in the window, and their times."""

    entries: int = 0
    missing_ends: int = 0
    edges: int = 0
    span: Span = field(default_factory=Span)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.entries + other.entries,
            self.missing_ends + other.missing_ends,
            self.edges + other.edges,
            self.span | other.span,
        )


@dataclass(frozen=True)
class Chunk:
    """`ids` holds each side's distinct ids in order, and the ends of `rows` index into them."""

    ids: list[pa.Array]
    rows: EdgeRows
    entries: int
    missing_ends: int

    @property
    def counts(self) -> RowCounts:
        span = Span() if self.rows.time is None else Span.of(self.rows.time)
        return RowCounts(self.entries, self.missing_ends, len(self.rows), span)

    def within(self, window: Window) -> "Chunk":
        """The rows in the window, with only the ids that those use."""
        if self.rows.time is None or (kept := rows_within(self.rows.time, window)) is None:
            return self
        rows = self.rows[kept]
        ends = [[rows.src, rows.dst]] if len(self.ids) == 1 else [[rows.src], [rows.dst]]
        ids, ranks = zip(*map(_used_ids, self.ids, ends), strict=True)
        return replace(self, ids=list(ids), rows=rows.renumbered(ranks))

    def save(self, file: Location) -> None:
        """As an Arrow IPC file of one row, whose cells are lists: the arrays differ in length."""
        arrays = {f"ids{side}": ids for side, ids in enumerate(self.ids)}
        arrays |= {name: to_arrow(column) for name, column in self.rows.columns.items()}
        arrays["counts"] = to_arrow(np.array([self.entries, self.missing_ends]))
        lists = [
            pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(array)])), array)
            for array in arrays.values()
        ]
        batch = pa.RecordBatch.from_arrays(lists, list(arrays))
        # A lost worker's piece is run again, perhaps while another reads its first result.
        with file.replacing() as sink, pa.ipc.new_file(sink, batch.schema) as writer:
            writer.write_batch(batch)

    @classmethod
    def load(cls, file: Location) -> "Chunk":
        content: Any
        if file.is_local and file.info()["size"] >= _MAPPED_BYTES:
            with pa.memory_map(file.url) as mapped:
                content = mapped.read_buffer()
        else:
            content = file.read()
        batch = pa.ipc.open_file(content).get_batch(0)
        arrays = {name: batch[name].values for name in batch.schema.names}
        ids = [arrays.pop(name) for name in ("ids0", "ids1") if name in arrays]
        entries, missing_ends = arrays.pop("counts").to_pylist()
        rows = EdgeRows(**{name: to_numpy(array) for name, array in arrays.items()})
        return cls(ids, rows, entries, missing_ends)


def encode_chunks(
    batches: Iterable[Edges], sides: int, renumberer: Renumberer, chunk_bytes: int
) -> Iterator[Chunk]:
    """The batches as chunks, each made from about `chunk_bytes` of ids."""
    held: list[Edges] = []
    size = 0
    for edges in batches:
        # `place` would keep the batch's text in memory.
        held.append(replace(edges, place=str))
        size += edges.src.nbytes + edges.dst.nbytes
        if size >= chunk_bytes:
            chunk, held, size = _encode(held, sides, renumberer), [], 0
            yield chunk
    if held:
        yield _encode(held, sides, renumberer)


def _encode(batches: list[Edges], sides: int, renumberer: Renumberer) -> Chunk:
    entries = sum(len(edges.src) if edges.entries is None else edges.entries for edges in batches)
    missing_ends = sum(edges.missing_ends for edges in batches)
    # An empty column's type says nothing about the ids.
    batches = [edges for edges in batches if len(edges.src)]
    if not batches:
        nothing = np.empty(0, np.int32)
        ids = [to_arrow(np.empty(0, np.int64))] * sides
        return Chunk(ids, EdgeRows(nothing, nothing), entries, missing_ends)
    src, dst = [edges.src for edges in batches], [edges.dst for edges in batches]
    numbered = [
        number_coded(renumberer, side) for side in ([src, dst] if sides == 2 else [src + dst])
    ]
    ranks = [column for _, side in numbered for column in side]
    rows = EdgeRows.joined(
        [
            EdgeRows(ranks[at], ranks[len(batches) + at], edges.weight, edges.time)
            for at, edges in enumerate(batches)
        ]
    )
    return Chunk([ids for ids, _ in numbered], rows, entries, missing_ends)


def _used_ids(ids: pa.Array, ends: list[Indices]) -> tuple[pa.Array, NDArray[np.int32]]:
    """The ids that the ends name, and each old index's new one."""
    used = np.zeros(len(ids), np.bool_)
    for end in ends:
        used[end] = True
    ids, ranks = ids.filter(to_arrow(used)), np.cumsum(used, dtype=np.int32) - 1
    # Text outside the window must not turn the integers inside it into text.
    if ids.type == pa.string() and (integers := plain_integers(ids)) is not None:
        ids, (as_integers,) = HostRenumberer().number([integers])
        ranks[used] = as_integers
    return ids, ranks
