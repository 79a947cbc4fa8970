"""The node table: ids, and any of side, label, split and features."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy, whole
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.nodes.features import FeatureMatrix, read_features
from graphmill.storage.readers.nodes.files import NodeCells, read_cells
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.values import MISSING, Place, ids, labels, lookalikes, matches, show

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_SPLITS = {"train": "train", "val": "val", "test": "test"} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


@dataclass(frozen=True)
class NodeTable:
    """Rows in the file's order. `on_dst` marks those of a bipartite graph's second side."""

    name: str
    ids: pa.Array
    place: Place
    on_dst: NDArray[np.bool_]
    label: pa.Array | None = None
    split: pa.Array | None = None
    features: FeatureMatrix | None = None
    feature_columns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_nodes(sources: Sequence[InputFile], settings: LoadSettings, bipartite: bool) -> NodeTable:
    cells = read_cells(sources, settings)
    titles, where = cells.table.column_names, cells.name

    def column(at: int | None) -> pa.Array | None:
        return None if at is None else whole(cells.table.column(at))

    id_at = _id_position(cells, settings)
    label_at = names.find(titles, "label", where)
    if settings.label_column is not None:
        label_at = names.choose(titles, settings.label_column, "--label-column", where)
    split_at = names.find(titles, "split", where)
    side_at = names.find(titles, "side", where) if bipartite else None
    warnings = list(cells.warnings)
    last = cells.table.num_rows - 1
    if cells.is_text and _TOTAL.fullmatch(name := cells.table.column(id_at)[last].as_py()):
        warnings.append(
            f"{cells.place(last)}: {name!r} is kept as a vertex; remove a row of totals"
        )
    taken = {at for at in (id_at, label_at, split_at, side_at) if at is not None}
    features, feature_columns = read_features(cells, settings, taken, warnings)
    on_dst = np.zeros(cells.table.num_rows, np.bool_)
    if (
        sides := _words(column(side_at), {"src": "src", "dst": "dst"}, "side", cells.place)
    ) is not None:
        on_dst = to_numpy(pc.equal(sides, "dst").fill_null(False))
    label = _labels(column(label_at), cells, warnings)
    if settings.default_label is not None:
        if label_at is not None:
            raise InputError(f"{where}: has labels in {titles[label_at]!r}; drop --default-label")
        label = labels(pa.repeat(settings.default_label, cells.table.num_rows))
    return NodeTable(
        where,
        ids(column(id_at), "the id", cells.place),
        cells.place,
        on_dst,
        label,
        _words(column(split_at), _SPLITS, "split", cells.place),
        features,
        feature_columns,
        warnings,
    )


def _id_position(cells: NodeCells, settings: LoadSettings) -> int:
    titles = cells.table.column_names
    if settings.id_column is not None:
        return names.choose(titles, settings.id_column, "--id-column", cells.name)
    found = 0 if len(titles) == 1 else names.id_column(titles)
    if found is None:
        raise InputError(
            f"{cells.name}: no column is called 'id'; "
            f"name one of {names.listed(titles)} with --id-column"
        )
    names.find(titles, titles[found], cells.name)  # Refuses a name that stands twice.
    return found


def _labels(column: pa.Array | None, cells: NodeCells, warnings: list[str]) -> pa.Array | None:
    if column is None:
        return None
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        raise InputError(f"{cells.name}: the label has type {column.type}; give one value a vertex")
    empty: Callable[[pa.Array], pa.Array] | None = None
    if cells.is_text:
        column = labels(column)
    elif pa.types.is_floating(column.type):
        empty = pc.is_nan
    elif column.type in (pa.string(), pa.large_string(), pa.string_view()):
        column, empty = column.cast(pa.string()), lambda text: pc.equal(text, "")
    if empty is not None:
        column = pc.if_else(empty(column), None, column)
    if column.type == pa.string():
        classes = column.unique().drop_null()
        if alike := lookalikes(classes):
            warnings.append(f"{cells.name}: the labels {alike}, so they are two classes")
        for word in classes.filter(to_arrow(matches(classes, MISSING))).to_pylist():
            warnings.append(f"{cells.name}: {word!r} is kept as a label; leave it empty for none")
    return None if column.null_count == len(column) else column


def _words(
    column: pa.Array | None, known: dict[str, str], what: str, place: Place
) -> pa.Array | None:
    """A column of a few known words, in any letter case, and null where empty."""
    if column is None or column.null_count == len(column):
        return None
    if pa.types.is_nested(column.type):
        raise InputError(f"{place(0)}: the {what} has type {column.type}, and must be text")
    words = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string()))).fill_null("")
    found = pc.index_in(words, pa.array([*known, ""]))
    if (row := first_true(to_numpy(found.is_null()))) is not None:
        allowed = ", ".join(dict.fromkeys(known.values()))
        raise InputError(f"{place(row)}: the {what} {show(column[row])} is none of {allowed}")
    column = pa.array([*known.values(), None], pa.string()).take(found)
    return None if column.null_count == len(column) else column
