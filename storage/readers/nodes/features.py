"""The node table's features, as one float32 matrix and the few columns that need float64."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy, whole
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.parquet import is_numeric
from graphmill.storage.readers.values import MISSING, NUMBER, Mark, Place, matches, numbers

_ZERO = "; --missing-features zero takes it as 0"
# From here on, float32 rounds by more than a thousandth.
_LARGE = 2.0**15
# Below this it runs out of exponent.
_TINY = 2.0**-110
# Values within this share of their median keep at most four of float32's seven digits.
_CROWDED = 2.0**-10
_SAMPLE_ROWS = 512


@dataclass(frozen=True)
class FeatureMatrix:
    """`exact` holds some columns again, by position: those whose rounding could matter.

    Times of 1.7e9 and 1.7e9 + 30 are one float32, so they must be centred before they are rounded.
    """

    rounded: NDArray[np.float32]
    exact: dict[int, NDArray[np.float64]]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rounded.shape


def read_features(
    cells: NodeCells, settings: LoadSettings, taken: Collection[int], warnings: list[str]
) -> tuple[FeatureMatrix | None, list[str]]:
    """The matrix, a row for each of the table's, and the columns that it came from."""
    titles = cells.table.column_names
    chosen = _choose(cells, settings, taken)
    if not chosen:
        return None, []
    mark = settings.decimal or (cells.layout.decimal_mark(chosen) if cells.layout else "point")
    blocks = [_values(cells, at, mark) for at in chosen]
    matrix = np.hstack([block.rounded for block in blocks])
    if matrix.shape[1] == 0:
        return None, []
    if not np.isfinite(matrix).all():
        strict = settings.missing_features == "refuse"
        for at, block in zip(chosen, blocks, strict=True):
            what = f"the feature {titles[at]!r}"
            if (row := first_true(np.isinf(block.rounded).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is too large for a 32-bit float")
            if strict and (row := first_true(np.isnan(block.rounded).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is NaN or has no value{_ZERO}")
        missing = np.isnan(matrix)
        matrix[missing] = 0
        warnings.append(
            f"{cells.name}: {int(missing.sum()):,} missing feature values were taken as 0"
        )
    exact: dict[int, NDArray[np.float64]] = {}
    first = 0
    for at, block in zip(chosen, blocks, strict=True):
        exact |= {first + place: values for place, values in block.exact.items()}
        first += block.shape[1]
        if any(map(_exceeds_float64, block.exact.values())):
            warnings.append(
                f"{cells.name}: the feature {titles[at]!r} varies only in its last digits, if at "
                "all, and about 16 are kept; subtract a constant from it first"
            )
    return FeatureMatrix(matrix, exact), [titles[at] for at in chosen]


def _choose(cells: NodeCells, settings: LoadSettings, taken: Collection[int]) -> list[int]:
    titles = cells.table.column_names
    if settings.features is not None:
        wanted = [
            name.strip()
            for given in settings.features
            for name in ([given] if given in titles else given.split(","))
        ]
        if wanted == ["none"] and "none" not in titles:
            return []
        chosen = [names.choose(titles, name, "--features", cells.name) for name in wanted if name]
        for at in set(chosen) & set(taken):
            raise InputError(
                f"{cells.name}: {titles[at]!r} is the id, label or split, not a feature"
            )
        return list(dict.fromkeys(chosen))
    listed = names.find(titles, "features", cells.name)
    if listed is not None and listed not in taken and _is_list(cells, listed):
        return [listed]
    others = [
        at for at, title in enumerate(titles) if at not in taken and not names.is_row_number(title)
    ]
    return [at for at in others if _is_numeric(cells, at)]


def _is_list(cells: NodeCells, at: int) -> bool:
    column = cells.table.column(at)
    if cells.is_text:
        return bool(pc.any(pc.starts_with(column, "[")).as_py())
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(column.type) for test in tests)


def _is_numeric(cells: NodeCells, at: int) -> bool:
    """Text that is mostly numbers counts, so that one bad cell is refused and not overlooked."""
    column = cells.table.column(at)
    if not cells.is_text:
        return is_numeric(column.type) and column.null_count < len(column)
    strings = whole(column)
    given = len(strings) - np.count_nonzero(matches(strings, MISSING))
    return bool(2 * np.count_nonzero(matches(strings, f"{NUMBER}|(?i:true|false)")) > given)


def _values(cells: NodeCells, at: int, mark: Mark) -> FeatureMatrix:
    """One column as rows of numbers, with NaN for what is missing."""
    column, what = whole(cells.table.column(at)), f"the feature {cells.table.column_names[at]!r}"
    if not _is_list(cells, at):
        return _matrix(_scalars(column, what, cells.place, mark, cells.is_text), len(column), 1)
    if cells.is_text:
        bare = pc.utf8_trim(pc.replace_substring(column, ",", " "), "[] \n")
        column = pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare))
    rows = np.flatnonzero(to_numpy(column.is_valid()))
    lengths = to_numpy(pc.list_value_length(column).drop_null())
    width = int(lengths[0]) if len(rows) else 0
    if (odd := first_true(lengths != width)) is not None:
        raise InputError(
            f"{cells.place(rows[odd])}: {what} has {lengths[odd]} values, "
            f"but earlier rows have {width}"
        )
    flat = _scalars(
        column.flatten(), what, lambda i: cells.place(rows[i // width]), "point", cells.is_text
    )
    if len(rows) < len(column):
        places = np.full((len(column), width), len(flat))
        places[rows] = np.arange(len(flat)).reshape(len(rows), width)
        flat = pa.concat_arrays([flat, pa.nulls(1, flat.type)]).take(to_arrow(places.reshape(-1)))
    return _matrix(flat, len(column), width)


def _matrix(flat: pa.Array, rows: int, width: int) -> FeatureMatrix:
    rounded, exact = _floats(flat, pa.float32()).reshape(rows, width), {}
    if flat.type != pa.float32() and flat.type.bit_width > 16:
        for at in np.flatnonzero(_needs_float64(rounded)).tolist():
            values = _floats(flat.take(to_arrow(np.arange(at, len(flat), width))), pa.float64())
            given = ~np.isnan(values)
            if (values != rounded[:, at])[given].any():
                exact[at] = np.where(given, values, 0)
    return FeatureMatrix(rounded, exact)


def _needs_float64(matrix: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The columns that are large or tiny, or that crowd around a value other than zero.

    A saved model may scale a column by another graph's spread, so outliers here must not decide.
    """
    largest = np.fmax(np.fmax.reduce(matrix), -np.fmin.reduce(matrix))
    sample = matrix[:: len(matrix) // _SAMPLE_ROWS + 1].astype(np.float64)
    sample[~np.isfinite(sample)] = 0
    median = np.median(sample, axis=0)
    crowded = np.median(np.abs(sample - median), axis=0) < _CROWDED * np.abs(median)
    return np.asarray((largest >= _LARGE) | (largest < _TINY) | crowded)


def _exceeds_float64(values: NDArray[np.float64]) -> bool:
    """Whether even whole numbers are rounded, and by a noticeable share of their range."""
    largest = np.abs(values).max()
    return bool(largest > 2**53 and np.ptp(values) < 64 * np.spacing(largest))


def _floats(column: pa.Array, kind: pa.DataType) -> NDArray[Any]:
    floats = column.cast(kind, safe=False)
    return to_numpy(floats.fill_null(np.nan) if floats.null_count else floats)


def _scalars(column: pa.Array, what: str, place: Place, mark: Mark, is_text: bool) -> pa.Array:
    """Numbers of any type, with null or NaN for what is missing."""
    if not is_text:
        if not is_numeric(column.type):
            raise InputError(f"{place(0)}: {what} has type {column.type}, which is not a number")
        return column
    missing = matches(column, MISSING)
    for digit, cells in (
        ("0", missing | matches(column, "(?i)false")),
        ("1", matches(column, "(?i)true")),
    ):
        if cells.any():
            column = pc.if_else(cells, digit, column)
    values = numbers(column, what, place, mark, advice="; choose the columns with --features")
    return to_arrow(np.where(missing, np.nan, values))
