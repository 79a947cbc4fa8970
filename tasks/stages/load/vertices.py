"""The vertex set: the edges' ends, with those that the files declare and the node table lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.merging import merge_ids
from graphmill.storage.readers.buffers import first_true, string_array, to_arrow, to_numpy
from graphmill.storage.readers.model import VERTEX_LIMIT
from graphmill.storage.readers.values import Place, folded, show
from graphmill.storage.renumbering import HostRenumberer, Indices
from graphmill.tasks.stages.load.job import LoadJob

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.table import NodeRows, NodeValues

# A refusal looks among about this many bytes of ids for one to name.
_LACKING_BYTES = 16 << 20


@dataclass(frozen=True)
class VertexRange:
    """Vertices of one side that follow each other. `node_rows` gives each one's row in `nodes`,
    and `declared_rows` its row in the file's own list, or -1."""

    side: int
    ids: pa.Array
    node_rows: NDArray[np.int32]
    declared_rows: NDArray[np.int32]
    nodes: NodeValues | None = None


ReadRanges = Callable[[], Iterable[VertexRange]]
"""Gives all the vertices, in order, each time that it is called."""


@dataclass(frozen=True)
class Listed:
    """Ids from a list of vertices, in any order, and the row of the list that each came from."""

    ids: pa.Array
    rows: NDArray[np.int64]

    @classmethod
    def nothing(cls) -> Listed:
        return cls(to_arrow(rows := np.empty(0, np.int64)), rows)

    @classmethod
    def declared(cls, declared: pa.Array | int, rows: range | None = None) -> Listed:
        """Some rows of a side of `EdgeFile.declared`, or all."""
        rows = range(declared_count(declared)) if rows is None else rows
        numbers = np.arange(rows.start, rows.stop)
        if isinstance(declared, int):
            return cls(to_arrow(numbers + 1), numbers)
        return cls(declared[rows.start : rows.stop], numbers)


class Repeat(NamedTuple):
    """The first row of the node table whose id an earlier row has."""

    row: int
    earlier: int
    shown: str


@dataclass(frozen=True)
class Numbered:
    """`ranks` holds each run's ids as positions in the range, and `node_rows` of `vertices` are
    positions in what was `listed`."""

    vertices: VertexRange
    ranks: list[Indices]
    repeat: Repeat | None
    has_listed_end: bool


def declared_count(declared: pa.Array | int) -> int:
    return declared if isinstance(declared, int) else len(declared)


def number_range(
    side: int,
    runs: Sequence[pa.Array],
    declared: Listed,
    listed: Listed,
    threads: int,
    as_text: bool,
) -> Numbered:
    """`runs` are the edges' ends, each sorted and distinct."""
    other_ids, other_ranks = HostRenumberer().number([declared.ids, listed.ids])
    ids, (*ranks, of_others) = merge_ids([*runs, other_ids], threads, as_text)
    in_file, in_table = (of_others[column] for column in other_ranks)
    node_rows, declared_rows = np.full((2, len(ids)), -1, np.int32)
    declared_rows[in_file] = declared.rows
    node_rows[in_table] = np.arange(len(in_table))
    is_listed, repeat = node_rows >= 0, None
    if np.count_nonzero(is_listed) < len(in_table):
        repeat = _first_repeat(listed, in_table)
    has_listed_end = bool(len(in_table)) and any(is_listed[run].any() for run in ranks)
    vertices = VertexRange(side, ids, node_rows, declared_rows)
    return Numbered(vertices, ranks, repeat, has_listed_end)


def number_vertices(
    job: LoadJob, nodes: NodeRows | None, ends: Sequence[Sequence[pa.Array]], threads: int
) -> tuple[list[VertexRange], list[list[Indices]]]:
    """In one process: a range for each side, and each side's runs of `ends` as indices."""
    declared = [Listed.declared(side) for side in job.declared]
    listed = [_listed_on(nodes, side) for side in range(job.sides)]
    columns = [*(run for side in ends for run in side), *(each.ids for each in declared + listed)]
    as_text = any(column.type == pa.string() for column in columns)
    sides = [
        number_range(side, ends[side], declared[side], listed[side], threads, as_text)
        for side in range(job.sides)
    ]
    require_within_limit(job, sum(len(side.vertices.ids) for side in sides))
    ranges = []
    for side, own in zip(sides, listed, strict=True):
        if nodes and side.repeat:
            refuse_repeat(job, side.repeat, nodes.place)
        rows = np.append(own.rows, -1).astype(np.int32)[side.vertices.node_rows]
        ranges.append(replace(side.vertices, node_rows=rows, nodes=nodes.values if nodes else None))
    for column in sides[1].ranks if job.bipartite else ():
        column += len(ranges[0].ids)
    check_coverage(job, lambda: ranges, any(side.has_listed_end for side in sides))
    return ranges, [side.ranks for side in sides]


def _listed_on(nodes: NodeRows | None, side: int) -> Listed:
    if nodes is None:
        return Listed.nothing()
    rows = np.flatnonzero(nodes.on_dst == bool(side))
    return Listed(nodes.ids.take(to_arrow(rows)), rows)


def require_within_limit(job: LoadJob, count: int) -> None:
    if count > VERTEX_LIMIT:
        raise InputError(f"{job.name}: has {count:,} vertices, over the limit of {VERTEX_LIMIT:,}")


def _first_repeat(listed: Listed, indices: Indices) -> Repeat:
    order = np.argsort(listed.rows)
    _, firsts, group = np.unique(indices[order], return_index=True, return_inverse=True)
    again = int((firsts[group] != np.arange(len(indices))).argmax())
    row, earlier = listed.rows[order[[again, firsts[group[again]]]]].tolist()
    return Repeat(row, earlier, show(listed.ids[int(order[again])]))


def refuse_repeat(job: LoadJob, repeat: Repeat, place: Place) -> NoReturn:
    assert job.nodes
    earlier = place(repeat.earlier).removeprefix(f"{job.nodes.layout.name}, ")
    raise InputError(
        f"{place(repeat.row)}: the id {repeat.shown} is repeated in the node table, after {earlier}"
    )


@dataclass
class _Lacking:
    """How many vertices lack something, and the ids of the first ones, by side."""

    count: int = 0
    ids: dict[int, pa.Array] = field(default_factory=dict)

    def add(self, vertices: VertexRange, lacking: NDArray[np.bool_]) -> None:
        self.count += int(np.count_nonzero(lacking))
        held = self.ids.get(vertices.side, vertices.ids[:0])
        if held.nbytes < _LACKING_BYTES:
            more = vertices.ids.filter(to_arrow(lacking))
            self.ids[vertices.side] = pa.concat_arrays([held, more])

    def refuse(self, job: LoadJob, cause: str, ranges: ReadRanges) -> None:
        """Refuse the first edge to one of them. Finding its line takes a second reading."""
        if not self.count:
            return
        wanted = [self.ids[side] for side in range(job.sides)]
        cause += f" ({self.count - 1:,} more like it)" if self.count > 1 else ""
        for piece in (piece for file in job.files for piece in file.pieces):
            for edges in piece(1):
                on_src, on_dst = (
                    to_numpy(pc.is_in(column.cast(ids.type), ids))
                    for column, ids in ((edges.src, wanted[0]), (edges.dst, wanted[-1]))
                )
                if (row := first_true(on_src | on_dst)) is not None:
                    vertex = (edges.src if on_src[row] else edges.dst)[row]
                    side = 0 if on_src[row] else job.sides - 1
                    if alike := _listed_lookalike(str(vertex.as_py()), side, ranges):
                        cause += f"; {show(alike)} is listed, which looks alike, but differs"
                    raise InputError(f"{edges.place(row)}: the vertex {show(vertex)} {cause}")
        raise InputError(f"{job.name}: the vertex {show(pa.concat_arrays(wanted)[0])} {cause}")


def _listed_lookalike(vertex: str, side: int, ranges: ReadRanges) -> str | None:
    """Two programs may write one name differently, and the eye cannot always tell."""
    look = _look(string_array([vertex]))[0]
    for own in ranges():
        if own.side == side and own.ids.type == pa.string():
            listed = own.ids.filter(to_arrow((own.node_rows >= 0) | (own.declared_rows >= 0)))
            for found in listed.filter(pc.equal(_look(listed), look)).to_pylist():
                if found != vertex:
                    return str(found)
    return None


def _look(ids: pa.Array) -> pa.Array:
    """As `folded`, and 007 and 7.0 become 7: spreadsheets drop zeros, and pandas adds them."""
    return pc.replace_substring_regex(folded(ids), r"^(-?)0*([0-9]+)([.,]0+)?$", r"\1\2")


def check_coverage(job: LoadJob, ranges: ReadRanges, has_listed_end: bool) -> None:
    """Refuse or warn of vertices that the file's own list or the node table leaves out."""
    layout = job.nodes.layout if job.nodes else None
    is_closed, has_features = any(file.closed for file in job.files), bool(layout and layout.width)
    undeclared, unlisted = _Lacking(), _Lacking()
    for vertices in ranges() if is_closed or has_features else ():
        if is_closed:
            undeclared.add(vertices, (vertices.declared_rows < 0) & (vertices.node_rows < 0))
        if has_features:
            unlisted.add(vertices, vertices.node_rows < 0)
    undeclared.refuse(job, "is not in the .v file", ranges)
    if layout is None:
        return
    name = layout.name
    if job.settings.missing_features == "refuse":
        cause = (
            f"has no row in {name}, and so no features; --features none ignores the table's "
            "numbers, and --missing-features zero fills them in"
        )
        unlisted.refuse(job, cause, ranges)
    elif unlisted.count:
        job.warn(f"{name}: {unlisted.count:,} vertices have no row, and got features of 0")
        if layout.labels is not None and len(layout.labels.unique()) == 1:
            job.warn(f"{name}: all its rows have one label, which its features so give away")
    if not has_listed_end:
        job.warn(f"{name}: none of its ids is on an edge; are they written as in {job.name}?")
