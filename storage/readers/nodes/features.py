"""The values of the node table's features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.matrix import FeatureMatrix, feature_matrix
from graphmill.storage.readers.nodes.vectors import as_lists
from graphmill.storage.readers.tables.amounts import is_numeric, without_currency
from graphmill.storage.readers.tables.nulls import with_nulls
from graphmill.storage.readers.values import MISSING, Mark, Place, matches, numbers

_ZERO = "; --missing-features zero takes it as 0"


@dataclass(frozen=True)
class FeatureColumn:
    """A column that gives `width` features: a number, a vector, or one for each category."""

    at: int
    title: str
    width: int = 1
    is_vector: bool = False
    categories: pa.Array | None = None
    currency: str | None = None
    mark: Mark = "point"

    @property
    def what(self) -> str:
        return f"the feature {self.title!r}"

    @property
    def names(self) -> list[str]:
        """As in `country=FR`, so that a model can find its own among another graph's."""
        if self.categories is not None:
            return [f"{self.title}={value}" for value in self.categories.to_pylist()]
        return [f"{self.title}[{i}]" for i in range(self.width)] if self.is_vector else [self.title]


def read_features(
    cells: NodeCells, columns: Sequence[FeatureColumn], settings: LoadSettings, is_whole: bool
) -> tuple[FeatureMatrix, int]:
    """The matrix, and how many missing values were taken as 0."""
    blocks = [_block(cells, column, settings, is_whole) for column in columns]
    matrix, missing = np.hstack([block.rounded for block in blocks]), 0
    if not np.isfinite(matrix).all():
        strict = settings.missing_features == "refuse"
        for column, block in zip(columns, blocks, strict=True):
            what = column.what
            if (row := first_true(np.isinf(block.rounded).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is too large for a 32-bit float")
            if strict and (row := first_true(np.isnan(block.rounded).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is NaN or has no value{_ZERO}")
        gaps = np.isnan(matrix)
        matrix[gaps], missing = 0, int(gaps.sum())
    exact: dict[int, NDArray[np.float64]] = {}
    first = 0
    for block in blocks:
        exact |= {first + place: values for place, values in block.exact.items()}
        first += block.shape[1]
    return FeatureMatrix(matrix, exact), missing


def is_plain_decimals(strings: pa.Array) -> bool:
    """The common case, which one pass settles."""
    return not strings.null_count and bool(matches(strings, r"-?[0-9]+(\.[0-9]+)?").all())


def _block(
    cells: NodeCells, feature: FeatureColumn, settings: LoadSettings, is_whole: bool
) -> FeatureMatrix:
    column = with_nulls(cells.column(feature.at), settings.nulls)
    if feature.categories is not None:
        return _one_hot(column, feature.categories)
    if feature.is_vector:
        flat = _flattened(as_lists(cells, feature.at, column, feature.what), feature, cells)
    else:
        column = without_currency(column, feature.currency)
        flat = _scalars(column, feature.what, cells.place, feature.mark, cells.is_text(feature.at))
    return feature_matrix(flat, len(cells), feature.width, is_whole)


def _one_hot(column: pa.Array, values: pa.Array) -> FeatureMatrix:
    """A row without a value has one NaN."""
    codes = to_numpy(pc.index_in(column, values).fill_null(-1))
    matrix = np.zeros((len(column), len(values)), np.float32)
    matrix[np.arange(len(column)), codes] = np.where(codes < 0, np.nan, 1)
    return FeatureMatrix(matrix, {})


def _flattened(column: pa.Array, feature: FeatureColumn, cells: NodeCells) -> pa.Array:
    """The vectors end to end, with nulls for a row that has none."""
    rows, width, what = np.flatnonzero(to_numpy(column.is_valid())), feature.width, feature.what
    lengths = to_numpy(pc.list_value_length(column).drop_null())
    if (odd := first_true(lengths != width)) is not None:
        raise InputError(
            f"{cells.place(rows[odd])}: {what} has {lengths[odd]} values, "
            f"but earlier rows have {width}"
        )
    flat, is_text = column.flatten(), cells.is_text(feature.at)
    if not len(flat):
        return pa.nulls(len(column) * width, pa.float32())
    flat = _scalars(flat, what, lambda i: cells.place(rows[i // width]), "point", is_text)
    if len(rows) < len(column):
        places = np.full((len(column), width), len(flat))
        places[rows] = np.arange(len(flat)).reshape(len(rows), width)
        flat = pa.concat_arrays([flat, pa.nulls(1, flat.type)]).take(to_arrow(places.reshape(-1)))
    return flat


def _scalars(column: pa.Array, what: str, place: Place, mark: Mark, is_text: bool) -> pa.Array:
    """Numbers of any type, with null or NaN for what is missing."""
    if not is_text:
        if not is_numeric(column.type):
            raise InputError(f"{place(0)}: {what} has type {column.type}, which is not a number")
        return column
    advice = "; choose the columns with --features"
    if is_plain_decimals(column):
        return to_arrow(numbers(column, what, place, mark, advice=advice))
    column = column.fill_null("") if column.null_count else column
    missing = matches(column, MISSING)
    for digit, cells in (
        ("0", missing | matches(column, "(?i)false")),
        ("1", matches(column, "(?i)true")),
    ):
        if cells.any():
            column = pc.if_else(cells, digit, column)
    values = numbers(column, what, place, mark, advice=advice)
    return to_arrow(np.where(missing, np.nan, values))
