"""Columns that hold a vector in each cell: Arrow's lists, Spark's vectors, and lists in text."""

from collections.abc import Sequence
from operator import or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.pieces import NodePieces
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.nulls import with_nulls
from graphmill.storage.readers.values import Place, is_written_number, matches

_SAMPLE_CELLS = 1000
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_VALUE = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# The cells of one sparse column, once it is dense.
_MOST_CELLS = 2**31 - 1


def is_vector(pieces: NodePieces, at: int, brackets: bool | None = None) -> bool:
    """`brackets` is whether any piece `has_brackets`, if that is known."""
    cells = pieces.first
    if not cells.is_text(at):
        kind = cells.table.field(at).type
        tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
        return _is_spark(kind) or any(test(kind) for test in tests)
    if names.stated_type(cells.titles[at]).endswith("[]"):
        return True
    if pieces.ask({at: has_brackets}, or_)[at] if brackets is None else brackets:
        return True
    # DGL writes bare lists. They are told from numbers with commas by a cell that is no number.
    sample = pieces.head(lambda piece: piece.column(at).drop_null(), _SAMPLE_CELLS)
    listed = sample.filter(to_arrow(matches(sample, rf"{_VALUE}(, ?{_VALUE})+")))
    return 2 * len(listed) > len(sample) and not is_written_number(listed).all()


def has_brackets(cells: NodeCells, at: int) -> bool:
    return bool(pc.starts_with(cells.column(at), "[").true_count)


def vector_width(cells: NodeCells, at: int, nulls: Sequence[str], what: str) -> int | None:
    """The length of the first vector, if there is one."""
    for start in range(0, len(cells), _SAMPLE_CELLS):
        some = cells.rows(start, _SAMPLE_CELLS)
        lists = as_lists(some, at, with_nulls(some.column(at), nulls), what).drop_null()
        if len(lists):
            return len(lists[0])
    return None


def as_lists(cells: NodeCells, at: int, column: pa.Array, what: str) -> pa.Array:
    if _is_spark(column.type):
        return _from_spark(column, what, cells.place)
    if not cells.is_text(at):
        return column
    bare = pc.utf8_trim(pc.replace_substring_regex(column, "[,;]", " "), "[] \n")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare))


def _is_spark(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def _from_spark(column: pa.Array, what: str, place: Place) -> pa.Array:
    """A vector of type 0 is sparse, and one of type 1 is dense."""
    kinds, sizes, indices, values = column.flatten()
    sparse = to_numpy(kinds.fill_null(1)) == 0
    if not sparse.any():
        return values
    counts, listed = (to_numpy(pc.list_value_length(c).fill_null(0)) for c in (values, indices))
    widths = np.where(sparse, to_numpy(sizes.fill_null(0)), counts).astype(np.int64)
    if widths.min() < 0 or widths.sum() > _MOST_CELLS:
        raise InputError(f"{place(0)}: {what} has over the limit of {_MOST_CELLS:,} values in all")
    rows = np.repeat(np.arange(len(column)), counts)
    positions = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    bad = first_true(sparse & (listed != counts))
    if bad is None:
        positions[sparse[rows]] = to_numpy(indices.filter(to_arrow(sparse)).flatten().fill_null(-1))
        outside = first_true((positions < 0) | (positions >= widths[rows]))
        bad = None if outside is None else int(rows[outside])
    if bad is not None:
        raise InputError(f"{place(bad)}: {what} has indices that do not fit its size or values")
    offsets = np.concatenate([[0], np.cumsum(widths)])
    dense = np.zeros(offsets[-1])
    dense[offsets[rows] + positions] = to_numpy(
        values.flatten().cast(pa.float64()).fill_null(np.nan)
    )
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(dense), mask=column.is_null())
