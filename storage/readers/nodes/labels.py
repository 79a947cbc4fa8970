"""The node table's labels, its split, and the sides of a bipartite graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.nodes import SPLITS
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.pieces import NodePieces
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.amounts import is_numeric
from graphmill.storage.readers.tables.nulls import with_nulls
from graphmill.storage.readers.values import MISSING, NUMBER, labels, lookalikes, matches, show

_SPLITS = dict(zip(SPLITS, SPLITS, strict=True)) | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
_NULL_WORDS = r"(?i)na|n/a|#n/a|nan|null|none|<na>"
# 1,000 may be a thousand.
_WHOLE_NUMBER = r"-?(0|[1-9][0-9]{0,14})(\.0+|,00?)?"


@dataclass(frozen=True)
class Classes:
    """The label column's distinct cells, and the label that each stands for, or null."""

    at: int
    cells: pa.Array
    labels: pa.Array

    def codes(self, cells: NodeCells, nulls: Sequence[str]) -> NDArray[np.int32]:
        """Each row's position in `labels`."""
        return to_numpy(pc.index_in(with_nulls(cells.column(self.at), nulls), self.cells))


def read_classes(
    pieces: NodePieces, at: int, nulls: Sequence[str], warnings: list[str]
) -> Classes | None:
    cells = pieces.first
    if pa.types.is_nested(kind := cells.column(at).type):
        raise InputError(f"{cells.name}: the label has type {kind}; give one value a vertex")
    distinct = pieces.ask({at: partial(_distinct, nulls=nulls)}, _union)[at]
    read = _as_labels(distinct, cells, at, nulls, warnings)
    return None if read is None else Classes(at, distinct, read)


def _distinct(cells: NodeCells, at: int, nulls: Sequence[str]) -> pa.Array:
    return with_nulls(cells.column(at), nulls).unique()


def _union(earlier: pa.Array, later: pa.Array) -> pa.Array:
    return pa.concat_arrays([earlier, later]).unique()


def _as_labels(
    column: pa.Array, cells: NodeCells, at: int, nulls: Sequence[str], warnings: list[str]
) -> pa.Array | None:
    if column.type == pa.string():
        classes = column.unique().drop_null()
        is_word = matches(classes, _NULL_WORDS)
        if not is_word.all() and (is_word | matches(classes, f"{NUMBER}|(?i:true|false)")).all():
            column = with_nulls(column, classes.filter(to_arrow(is_word)).to_pylist())
        if cells.is_text(at):
            column = _typed(column, nulls)
    classes = column.unique().drop_null()
    if column.type == pa.string():
        if alike := lookalikes(classes):
            warnings.append(f"{cells.name}: the labels {alike}, so they are two classes")
        warnings += [
            f"{cells.name}: {word!r} is kept as a label; if it means none, give --null-values"
            for word in classes.filter(to_arrow(matches(classes, MISSING))).to_pylist()
        ]
    if any(label in (-1, "-1") for label in classes.to_pylist()):
        warnings.append(
            f"{cells.name}: the label -1 is kept as a class; if it marks the vertices without a "
            "label, give --null-values=-1"
        )
    return column if len(classes) else None


def _typed(strings: pa.Array, nulls: Sequence[str]) -> pa.Array:
    """pandas writes the label 1 as 1.0 once another is missing. Parquet would hold a float."""
    column = labels(strings)
    if column.type == pa.string() and matches(column.unique().drop_null(), _WHOLE_NUMBER).all():
        return with_nulls(pc.replace_substring(column, ",", ".").cast(pa.float64()), nulls)
    return column


def mask_columns(titles: Sequence[str]) -> dict[int, str]:
    """DGL's and PyG's train_mask, val_mask and test_mask, and the split that each marks."""
    masks = {f"{word}mask": split for word, split in _SPLITS.items()}
    return {at: masks[key] for at, key in enumerate(map(names.plain, titles)) if key in masks}


def read_split(
    cells: NodeCells, at: int | None, masks: Mapping[int, str], nulls: Sequence[str]
) -> pa.Array | None:
    if at is not None:
        return words(cells, at, _SPLITS, "split", nulls)
    truth = {"true": "true", "false": "false", "1": "true", "0": "false"}
    truth |= {"1.0": "true", "0.0": "false"}
    splits = np.full(cells.table.num_rows, len(masks))
    for number, mask in enumerate(masks):
        title = cells.titles[mask]
        if (marks := words(cells, mask, truth, title, nulls)) is None:
            continue
        marked = to_numpy(pc.equal(marks, "true").fill_null(False))
        if (row := first_true(marked & (splits < len(masks)))) is not None:
            other = cells.titles[list(masks)[splits[row]]]
            raise InputError(f"{cells.place(row)}: the vertex is in both {other} and {title}")
        splits[marked] = number
    if (splits == len(masks)).all():
        return None
    return pa.array([*masks.values(), None], pa.string()).take(to_arrow(splits))


def words(
    cells: NodeCells, at: int, known: Mapping[str, str], what: str, nulls: Sequence[str]
) -> pa.Array | None:
    """A column of a few known words, in any letter case, and null where empty."""
    column = cells.column(at)
    if column.null_count == len(column):
        return None
    if not (column.type == pa.string() or is_numeric(column.type)):
        raise InputError(f"{cells.place(0)}: the {what} has type {column.type}, and must be text")
    text = with_nulls(column.cast(pa.string()), [word for word in nulls if word not in known])
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    text = with_nulls(text, ["na", "nan", "null"]).fill_null("")
    found = pc.index_in(text, pa.array([*known, ""]))
    if (row := first_true(to_numpy(found.is_null()))) is not None:
        allowed = ", ".join(dict.fromkeys(known.values()))
        raise InputError(f"{cells.place(row)}: the {what} {show(column[row])} is none of {allowed}")
    column = pa.array([*known.values(), None], pa.string()).take(found)
    return None if column.null_count == len(column) else column
