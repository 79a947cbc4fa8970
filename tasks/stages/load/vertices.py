"""The vertex set: the edges' ends, with those that the files declare and the node table lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.merging import merge_ids
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.model import VERTEX_LIMIT
from graphmill.storage.readers.nodes.table import NodeTable
from graphmill.storage.readers.values import lookalikes, matches, show
from graphmill.storage.renumbering import HostRenumberer, Indices
from graphmill.tasks.stages.load.job import LoadJob


@dataclass(frozen=True)
class Vertices:
    """`sides` hold the ids in index order. `node_rows` and `declared_rows` give each vertex's row
    in the node table and in the file's own list, or -1."""

    sides: list[pa.Array]
    node_rows: NDArray[np.int32]
    declared_rows: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.node_rows)


def number_vertices(
    job: LoadJob, ends: Sequence[Sequence[pa.Array]], threads: int
) -> tuple[Vertices, list[list[Indices]]]:
    """`ends` holds each side's runs of sorted, distinct ids, which come back as indices."""
    declared = next((file.declared for file in job.files if file.declared), (0, 0))
    listed = [_rows_on(job.nodes, side) for side in range(job.sides)]
    others = [
        [_expand_declared(declared[side]), _ids_of(job.nodes, listed[side])]
        for side in range(job.sides)
    ]
    as_text = any(column.type == pa.string() for side in (*ends, *others) for column in side)
    sides: list[pa.Array] = []
    ranks: list[list[Indices]] = []
    for runs, unsorted in zip(ends, others, strict=True):
        other_ids, other_ranks = HostRenumberer().number(unsorted)
        ids, (*indices, of_others) = merge_ids([*runs, other_ids], threads, as_text)
        indices += [of_others[column] for column in other_ranks]
        if sides:
            for column in indices:
                column += len(sides[0])
        sides.append(ids)
        ranks.append(indices)
    count = sum(map(len, sides))
    if count > VERTEX_LIMIT:
        raise InputError(f"{job.name}: has {count:,} vertices, over the limit of {VERTEX_LIMIT:,}")
    vertices = Vertices(sides, np.full(count, -1, np.int32), np.full(count, -1, np.int32))
    for rows, indices in zip(listed, ranks, strict=True):
        in_table, in_file = indices.pop(), indices.pop()
        vertices.declared_rows[in_file] = np.arange(len(in_file))
        vertices.node_rows[in_table] = rows
        if job.nodes and (vertices.node_rows[in_table] != rows).any():
            _refuse_repeat(job.nodes, rows, in_table)
    _check_coverage(job, vertices, ranks)
    return vertices, ranks


def _rows_on(nodes: NodeTable | None, side: int) -> NDArray[np.int64]:
    return np.empty(0, np.int64) if nodes is None else np.flatnonzero(nodes.on_dst == bool(side))


def _ids_of(nodes: NodeTable | None, rows: NDArray[np.int64]) -> pa.Array:
    return to_arrow(rows) if nodes is None else nodes.ids.take(to_arrow(rows))


def _expand_declared(declared: pa.Array | int) -> pa.Array:
    return to_arrow(np.arange(1, declared + 1)) if isinstance(declared, int) else declared


def _refuse_repeat(nodes: NodeTable, rows: NDArray[np.int64], indices: Indices) -> NoReturn:
    _, firsts, group = np.unique(indices, return_index=True, return_inverse=True)
    again = int((firsts[group] != np.arange(len(indices))).argmax())
    earlier = nodes.place(int(rows[firsts[group[again]]])).removeprefix(f"{nodes.name}, ")
    raise InputError(
        f"{nodes.place(int(rows[again]))}: the id {show(nodes.ids[int(rows[again])])} is repeated "
        f"in the node table, after {earlier}"
    )


def _check_coverage(job: LoadJob, vertices: Vertices, ends: list[list[Indices]]) -> None:
    unlisted = vertices.node_rows < 0
    if any(file.closed for file in job.files):
        _require(job, vertices, (vertices.declared_rows < 0) & unlisted, "is not in the .v file")
    if job.nodes is None:
        return
    name = job.nodes.name
    if job.nodes.features is not None and job.settings.missing_features == "refuse":
        cause = (
            f"has no row in {name}, and so no features; --features none ignores the table's "
            "numbers, and --missing-features zero fills them in"
        )
        _require(job, vertices, unlisted, cause)
    elif job.nodes.features is not None and unlisted.any():
        job.warn(f"{name}: {int(unlisted.sum()):,} vertices have no row, and got features of 0")
        if job.nodes.label is not None and len(job.nodes.label.unique()) == 1:
            job.warn(f"{name}: all its rows have one label, which its features so give away")
    if all(unlisted[column].all() for side in ends for column in side):
        job.warn(f"{name}: none of its ids is on an edge; are they written as in {job.name}?")


def _require(job: LoadJob, vertices: Vertices, lacking: NDArray[np.bool_], cause: str) -> None:
    """Refuse the first edge to a lacking vertex. Finding its line takes a second reading."""
    if not lacking.any():
        return
    masks = np.split(lacking, [len(vertices.sides[0])])
    wanted = [ids.filter(to_arrow(mask)) for ids, mask in zip(vertices.sides, masks, strict=False)]
    others = int(lacking.sum()) - 1
    cause += f" ({others:,} more like it)" if others else ""
    for piece in (piece for file in job.files for piece in file.pieces):
        for edges in piece(1):
            on_src, on_dst = (
                to_numpy(pc.is_in(column.cast(ids.type), ids))
                for column, ids in ((edges.src, wanted[0]), (edges.dst, wanted[-1]))
            )
            if (row := first_true(on_src | on_dst)) is not None:
                vertex = (edges.src if on_src[row] else edges.dst)[row]
                raise InputError(f"{edges.place(row)}: the vertex {show(vertex)} {cause}")
    raise InputError(f"{job.name}: the vertex {show(pa.concat_arrays(wanted)[0])} {cause}")


def warn_of_odd_ids(job: LoadJob, sides: list[pa.Array]) -> None:
    if sides[0].type != pa.string():
        return
    for side in sides:
        # Plain codes in one letter case cannot look alike, and that is quick to see.
        plain = any(matches(side, code).all() for code in ("[0-9a-z_-]+", "[0-9A-Z_-]+"))
        if not plain and (alike := lookalikes(side)):
            job.warn(f"{job.name}: the ids {alike}, so they are two vertices")
    ids = pa.concat_arrays(sides)
    nulls = matches(ids, r"(?i)null|nan|none|n/a|#n/a|<na>|\(null\)|(?-i:NA)")
    if (row := first_true(nulls)) is not None:
        job.warn(
            f"{job.name}: {show(ids[row])} is kept as a vertex; if it stands for a missing id, "
            f"give --null-values {ids[row]} with --missing-ends drop"
        )
    rounded = matches(ids, r"[0-9]([.,][0-9]+)?[Ee]\+[0-9]{2,3}")
    if (row := first_true(rounded)) is not None:
        job.warn(
            f"{job.name}: ids such as {show(ids[row])} ({int(rounded.sum()):,} in all) look "
            "rounded by a spreadsheet, so vertices may have merged; export the ids as text"
        )
        return
    numeric = matches(ids, "-?[0-9]+")
    formatted = matches(
        ids, r"-?[0-9]+[.,]0+|-?[0-9]{1,3}([,.'’ \x{a0}\x{202f}][0-9]{3})+([.,]0+)?"
    )
    odd = ~numeric
    is_few = numeric.any() and odd.sum() <= max(1, len(ids) / 10)
    if odd.any() and ((numeric | formatted).all() or is_few):
        look = "look like formatted numbers" if formatted[odd].all() else "stand among integers"
        job.warn(
            f"{job.name}: ids such as {show(ids[int(odd.argmax())])} ({int(odd.sum()):,} in all) "
            f"{look}; every id is kept as text, and each spelling is a vertex of its own"
        )
