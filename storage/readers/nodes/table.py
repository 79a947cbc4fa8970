"""The node table: ids, and any of side, label, split and features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, string_array, to_numpy
from graphmill.storage.readers.nodes import SPLITS
from graphmill.storage.readers.nodes.columns import feature_columns
from graphmill.storage.readers.nodes.features import FeatureColumn, read_features
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.labels import (
    Classes,
    mask_columns,
    read_classes,
    read_split,
    words,
)
from graphmill.storage.readers.nodes.matrix import FeatureMatrix, exceeds_float64
from graphmill.storage.readers.nodes.pieces import NodePieces
from graphmill.storage.readers.nodes.vectors import is_vector
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.nulls import is_null_id
from graphmill.storage.readers.values import Place, ids, labels

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_SIDES = {"src": "src", "dst": "dst"}


@dataclass(frozen=True)
class NodeValues:
    """For each row, a position in `NodeLayout.labels` and in `SPLITS`, where -1 is none."""

    label: NDArray[np.int32]
    split: NDArray[np.int8]
    features: FeatureMatrix


@dataclass(frozen=True)
class NodeRows:
    """Rows in the file's order. `on_dst` marks those of a bipartite graph's second side.

    `missing` counts the feature values taken as 0, and `total` warns if the last row is a sum.
    """

    ids: pa.Array
    place: Place
    on_dst: NDArray[np.bool_]
    values: NodeValues
    missing: int
    total: str | None


@dataclass(frozen=True)
class NodeLayout:
    """How to read any piece of the table. It can be sent to a worker."""

    name: str
    settings: LoadSettings
    id_at: int
    side_at: int | None
    # Without a column of sides, whether all rows are of the second.
    all_on_dst: bool
    split_at: int | None
    masks: Mapping[int, str]
    classes: Classes | None
    features: Sequence[FeatureColumn]
    warnings: Sequence[str]

    @classmethod
    def of(
        cls, pieces: NodePieces, settings: LoadSettings, bipartite: bool, id_spaces: Sequence[str]
    ) -> "NodeLayout":
        """`id_spaces` are those of the edges' two ends, if a Neo4j header names them."""
        cells, warnings = pieces.first, list(pieces.files.warnings)
        titles, where = cells.titles, cells.name
        id_at, masks = _id_position(cells, settings), mask_columns(titles)
        label_at = _label_position(pieces, settings, bool(masks))
        split_at = names.find(titles, "split", where)
        side_at = names.find(titles, "side", where) if bipartite else None
        if settings.default_label is not None and label_at is not None:
            raise InputError(f"{where}: has labels in {titles[label_at]!r}; drop --default-label")
        taken = {at for at in (id_at, label_at, split_at, side_at, *masks) if at is not None}
        features = feature_columns(pieces, settings, taken, warnings)
        all_on_dst = _is_dst_space(cells, id_at, id_spaces)
        if all_on_dst and side_at is not None:
            all_on_dst = pieces.find(lambda piece: _sides(piece, side_at, settings)) is None
        classes = None
        if label_at is not None:
            classes = read_classes(pieces, label_at, settings.nulls, warnings)
        return cls(
            where,
            settings,
            id_at,
            side_at,
            all_on_dst,
            split_at,
            masks,
            classes,
            features,
            warnings,
        )

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    @property
    def labels(self) -> pa.Array | None:
        """The labels that rows refer to by position. One of them may be null."""
        if self.settings.default_label is not None:
            return labels(string_array([self.settings.default_label]))
        return self.classes.labels if self.classes else None

    @property
    def categories(self) -> list[str]:
        """The text columns among the features."""
        return [column.title for column in self.features if column.categories is not None]

    @property
    def feature_names(self) -> list[str]:
        """The columns that the features came from, or with categories a name for each feature."""
        if self.categories:
            return [name for column in self.features for name in column.names]
        return [column.title for column in self.features] if self.width else []

    def read(self, cells: NodeCells, *, is_whole: bool) -> NodeRows:
        settings, rows = self.settings, len(cells)
        vertex_ids = _ids(cells, self.id_at, settings)
        features, missing = FeatureMatrix(np.empty((rows, 0), np.float32), {}), 0
        if self.width:
            features, missing = read_features(cells, self.features, settings, is_whole)
        on_dst = np.full(rows, self.all_on_dst)
        if (
            self.side_at is not None
            and (sides := _sides(cells, self.side_at, settings)) is not None
        ):
            on_dst = to_numpy(pc.equal(sides, "dst").fill_null(False))
        label = np.zeros(rows, np.int32)
        if self.classes:
            label = self.classes.codes(cells, settings.nulls)
        split = np.full(rows, -1, np.int8)
        if (splits := read_split(cells, self.split_at, self.masks, settings.nulls)) is not None:
            split[:] = to_numpy(pc.index_in(splits, string_array(SPLITS)).fill_null(-1))
        values = NodeValues(label, split, features)
        return NodeRows(vertex_ids, cells.place, on_dst, values, missing, _total(cells, self.id_at))


@dataclass(frozen=True)
class NodeTable:
    """What reading all rows found. `exact` holds the least and the greatest value of each feature
    that is kept as float64 too."""

    layout: NodeLayout
    has_split: bool
    exact: Mapping[int, tuple[float, float]]
    missing: int
    total: str | None

    @classmethod
    def of(cls, layout: NodeLayout, rows: NodeRows) -> "NodeTable":
        """Of a table that was read whole."""
        exact = {at: (each.min(), each.max()) for at, each in rows.values.features.exact.items()}
        return cls(layout, bool((rows.values.split >= 0).any()), exact, rows.missing, rows.total)

    @property
    def warnings(self) -> list[str]:
        name, columns = self.layout.name, self.layout.features
        found = [*filter(None, [self.total]), *self.layout.warnings]
        if self.missing:
            found.append(f"{name}: {self.missing:,} missing feature values were taken as 0")
        blurred = [at for at, ends in self.exact.items() if exceeds_float64(*ends)]
        for column, stop in zip(columns, accumulate(c.width for c in columns), strict=True):
            if any(stop - column.width <= at < stop for at in blurred):
                found.append(
                    f"{name}: {column.what} varies only in its last digits, if at all, and about "
                    "16 are kept; subtract a constant from it first"
                )
        return found


def _id_position(cells: NodeCells, settings: LoadSettings) -> int:
    titles = cells.titles
    if settings.id_column is not None:
        return names.choose(titles, settings.id_column, "--id-column", cells.name)
    found = 0 if cells.first.own_width == 1 else names.id_column(titles)
    if found is None:
        raise InputError(
            f"{cells.name}: no column is called 'id'; "
            f"name one of {names.listed(titles)} with --id-column"
        )
    names.find(titles, titles[found], cells.name)  # Refuses a name that stands twice.
    return found


def _label_position(pieces: NodePieces, settings: LoadSettings, has_masks: bool) -> int | None:
    titles, where = pieces.first.titles, pieces.first.name
    if settings.label_column is not None:
        return names.choose(titles, settings.label_column, "--label-column", where)
    if (found := names.find(titles, "label", where)) is not None or "y" not in titles:
        return found
    # PyG calls the label y. Beside a plain x, it is a coordinate.
    is_pyg = is_vector(pieces, titles.index("x")) if "x" in titles else has_masks
    return titles.index("y") if is_pyg else None


def _ids(cells: NodeCells, at: int, settings: LoadSettings) -> pa.Array:
    column = cells.column(at)
    if (row := first_true(is_null_id(column, settings.nulls))) is not None:
        cell = column[row].as_py()
        cause = "is empty" if cell in (None, "") else f"is {cell}, which stands for null"
        raise InputError(f"{cells.place(row)}: the id {cause}")
    return ids(column, "the id", cells.place)


def _total(cells: NodeCells, at: int) -> str | None:
    if cells.is_text(at) and _TOTAL.fullmatch(name := cells.table.column(at)[-1].as_py()):
        return (
            f"{cells.place(len(cells) - 1)}: {name!r} is kept as a vertex; remove a row of totals"
        )
    return None


def _sides(cells: NodeCells, at: int, settings: LoadSettings) -> pa.Array | None:
    return words(cells, at, _SIDES, "side", settings.nulls)


def _is_dst_space(cells: NodeCells, at: int, id_spaces: Sequence[str]) -> bool:
    space = names.id_space(cells.titles[at])
    if space and id_spaces and space not in id_spaces:
        raise InputError(
            f"{cells.name}: its ids are of the id space {space!r}, and the edges' are of "
            f"{names.listed(list(dict.fromkeys(id_spaces)))}"
        )
    return bool(space and id_spaces and space != id_spaces[0])
