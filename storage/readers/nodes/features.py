"""Which of the node table's columns are features, and their values."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.matrix import FeatureMatrix, exceeds_float64, feature_matrix
from graphmill.storage.readers.nodes.vectors import as_lists, is_vector
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.amounts import (
    currency_of,
    is_numeric,
    sampled_mark,
    without_currency,
)
from graphmill.storage.readers.tables.nulls import with_nulls
from graphmill.storage.readers.tables.source import SAMPLE_ROWS
from graphmill.storage.readers.values import MISSING, NUMBER, Mark, Place, matches, numbers

MOST_CATEGORIES = 1000
_ZERO = "; --missing-features zero takes it as 0"
# Ours and Spark's, DGL's, and PyG's.
_VECTOR_NAMES = ("features", "feat", "x")


def choose_features(
    cells: NodeCells, settings: LoadSettings, taken: Collection[int], warnings: list[str]
) -> list[int]:
    if settings.features is not None:
        return _named(cells, settings.features, taken)
    others = [
        at
        for at, title in enumerate(cells.titles)
        if at not in taken
        and not names.is_row_number(title)
        and names.stated_type(title) != "ignore"
    ]
    keys = {at: names.plain(names.property_name(cells.titles[at])) for at in others}
    vectors = (at for name in _VECTOR_NAMES for at in others if keys[at] == name)
    vector = next((at for at in vectors if is_vector(cells, at)), None)
    if vector is None:
        chosen = [at for at in others if _is_numbers(cells, at, settings, currency=False)]
    else:
        names.find(cells.titles, cells.titles[vector], cells.name)  # Refuses a repeated name.
        chosen = [vector]
    unused = [at for at in sorted({*others} - {*chosen}) if len(_given(cells, at, settings))]
    if left_out := [*(cells.titles[at] for at in unused), *cells.unused_keys]:
        warnings.append(
            f"{cells.name}: left out {names.listed(left_out)}; --features names the columns to "
            "use, and takes text as categories"
        )
    return chosen


def _named(cells: NodeCells, option: Sequence[str], taken: Collection[int]) -> list[int]:
    titles = cells.titles
    wanted = [
        name.strip()
        for given in option
        for name in ([given] if given in titles else given.split(","))
    ]
    if wanted == ["none"] and "none" not in titles:
        return []
    chosen = [names.choose(titles, name, "--features", cells.name) for name in wanted if name]
    for at in set(chosen) & set(taken):
        raise InputError(f"{cells.name}: {titles[at]!r} is the id, label or split, not a feature")
    return list(dict.fromkeys(chosen))


def _given(cells: NodeCells, at: int, settings: LoadSettings) -> pa.Array:
    return with_nulls(cells.column(at), settings.nulls).drop_null()


def _is_numbers(cells: NodeCells, at: int, settings: LoadSettings, currency: bool) -> bool:
    """Text that is mostly numbers counts, so that one bad cell is refused and not overlooked."""
    if not cells.is_text(at):
        column = cells.table.column(at)
        return is_numeric(column.type) and column.null_count < len(column)
    if names.stated_type(cells.titles[at]) in ("string", "char") or is_vector(cells, at):
        return False
    strings = _given(cells, at, settings)
    if len(strings) and _is_plain_decimals(strings):
        return True
    if currency:
        strings = without_currency(strings, currency_of(strings[:SAMPLE_ROWS]))
    given = len(strings) - np.count_nonzero(matches(strings, MISSING))
    return bool(2 * np.count_nonzero(matches(strings, f"{NUMBER}|(?i:true|false)")) > given)


def _is_plain_decimals(strings: pa.Array) -> bool:
    """The common case, which one pass settles."""
    return not strings.null_count and bool(matches(strings, r"-?[0-9]+(\.[0-9]+)?").all())


def read_features(
    cells: NodeCells, chosen: Sequence[int], settings: LoadSettings, warnings: list[str]
) -> tuple[FeatureMatrix | None, list[str], list[str]]:
    """The matrix, the columns that it came from, and those of them that are categories.

    With categories, the second item names every feature, as in `country=FR`, so that a model can
    find its own among another graph's.
    """
    titles = cells.titles
    columns = {at: with_nulls(cells.column(at), settings.nulls) for at in chosen}
    vectors = {at for at in chosen if is_vector(cells, at)}
    texts = [at for at in chosen if at not in vectors and columns[at].type == pa.string()]
    categories = [
        at for at in texts if settings.features and not _is_numbers(cells, at, settings, True)
    ]
    amounts = [at for at in texts if at not in categories]
    for at in amounts:
        sign = currency_of(columns[at].drop_null()[:SAMPLE_ROWS]) if settings.features else None
        columns[at] = without_currency(columns[at], sign)
    mark = sampled_mark(cells.first, [columns[at][:SAMPLE_ROWS] for at in amounts], settings)
    blocks, described = {}, []
    for at, column in columns.items():
        what = f"the feature {titles[at]!r}"
        if at in categories:
            blocks[at], values = _one_hot(column, what, cells.name)
            described += [f"{titles[at]}={value}" for value in values]
        elif at in vectors:
            blocks[at] = _from_lists(as_lists(cells, at, column, what), what, cells, at)
            described += [f"{titles[at]}[{place}]" for place in range(blocks[at].shape[1])]
        else:
            scalars = _scalars(column, what, cells.place, mark, cells.is_text(at))
            blocks[at] = feature_matrix(scalars, len(column), 1)
            described.append(titles[at])
    if not described:
        return None, [], []
    matrix = _joined(cells, blocks, settings, warnings)
    names_taken = described if categories else [titles[at] for at in chosen]
    return matrix, names_taken, [titles[at] for at in categories]


def _joined(
    cells: NodeCells, blocks: dict[int, FeatureMatrix], settings: LoadSettings, warnings: list[str]
) -> FeatureMatrix:
    titles, matrix = cells.titles, np.hstack([block.rounded for block in blocks.values()])
    if not np.isfinite(matrix).all():
        strict = settings.missing_features == "refuse"
        for at, block in blocks.items():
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
    for at, block in blocks.items():
        exact |= {first + place: values for place, values in block.exact.items()}
        first += block.shape[1]
        if any(map(exceeds_float64, block.exact.values())):
            warnings.append(
                f"{cells.name}: the feature {titles[at]!r} varies only in its last digits, if at "
                "all, and about 16 are kept; subtract a constant from it first"
            )
    return FeatureMatrix(matrix, exact)


def _one_hot(column: pa.Array, what: str, name: str) -> tuple[FeatureMatrix, list[str]]:
    """A feature for each value, in sorted order. A row without a value has one NaN."""
    values = column.unique().drop_null().sort()
    if not 0 < len(values) <= MOST_CATEGORIES:
        raise InputError(
            f"{name}: {what} has {len(values):,} distinct values, and a category needs from 1 to "
            f"the limit of {MOST_CATEGORIES:,}; group the rare ones, or leave it out"
        )
    codes = to_numpy(pc.index_in(column, values).fill_null(-1))
    matrix = np.zeros((len(column), len(values)), np.float32)
    matrix[np.arange(len(column)), codes] = np.where(codes < 0, np.nan, 1)
    return FeatureMatrix(matrix, {}), values.to_pylist()


def _from_lists(column: pa.Array, what: str, cells: NodeCells, at: int) -> FeatureMatrix:
    rows = np.flatnonzero(to_numpy(column.is_valid()))
    lengths = to_numpy(pc.list_value_length(column).drop_null())
    width = int(lengths[0]) if len(rows) else 0
    if (odd := first_true(lengths != width)) is not None:
        raise InputError(
            f"{cells.place(rows[odd])}: {what} has {lengths[odd]} values, "
            f"but earlier rows have {width}"
        )
    flat = _scalars(
        column.flatten(), what, lambda i: cells.place(rows[i // width]), "point", cells.is_text(at)
    )
    if len(rows) < len(column):
        places = np.full((len(column), width), len(flat))
        places[rows] = np.arange(len(flat)).reshape(len(rows), width)
        flat = pa.concat_arrays([flat, pa.nulls(1, flat.type)]).take(to_arrow(places.reshape(-1)))
    return feature_matrix(flat, len(column), width)


def _scalars(column: pa.Array, what: str, place: Place, mark: Mark, is_text: bool) -> pa.Array:
    """Numbers of any type, with null or NaN for what is missing."""
    if not is_text:
        if not is_numeric(column.type):
            raise InputError(f"{place(0)}: {what} has type {column.type}, which is not a number")
        return column
    advice = "; choose the columns with --features"
    if _is_plain_decimals(column):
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
