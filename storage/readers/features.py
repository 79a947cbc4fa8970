"""The node table's features, as one float32 matrix."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers import names
from graphmill.storage.readers.buffers import first_true, to_numpy, whole
from graphmill.storage.readers.node_files import NodeCells
from graphmill.storage.readers.parquet import is_numeric
from graphmill.storage.readers.values import MISSING, NUMBER, Mark, Place, matches, numbers

_ZERO = "; --missing-features zero takes it as 0"


def read_features(
    cells: NodeCells, settings: LoadSettings, taken: Collection[int], warnings: list[str]
) -> tuple[NDArray[np.float32] | None, list[str]]:
    """The matrix, a row for each of the table's, and the columns that it came from."""
    titles = cells.table.column_names
    chosen = _choose(cells, settings, taken)
    if not chosen:
        return None, []
    mark = settings.decimal or (cells.layout.decimal_mark(chosen) if cells.layout else "point")
    blocks = [_values(cells, at, mark) for at in chosen]
    matrix = np.hstack(blocks)
    if matrix.shape[1] == 0:
        return None, []
    if not np.isfinite(matrix).all():
        strict = settings.missing_features == "refuse"
        for at, block in zip(chosen, blocks, strict=True):
            what = f"the feature {titles[at]!r}"
            if (row := first_true(np.isinf(block).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is too large for a 32-bit float")
            if strict and (row := first_true(np.isnan(block).any(axis=1))) is not None:
                raise InputError(f"{cells.place(row)}: {what} is NaN or has no value{_ZERO}")
        missing = np.isnan(matrix)
        matrix[missing] = 0
        warnings.append(
            f"{cells.name}: {int(missing.sum()):,} missing feature values were taken as 0"
        )
    return matrix, [titles[at] for at in chosen]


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


def _values(cells: NodeCells, at: int, mark: Mark) -> NDArray[np.float32]:
    """One column as rows of numbers, with NaN for what is missing."""
    column, what = whole(cells.table.column(at)), f"the feature {cells.table.column_names[at]!r}"
    if not _is_list(cells, at):
        return _scalars(column, what, cells.place, mark, cells.is_text)[:, None]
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
    if len(rows) == len(column):
        return flat.reshape(len(rows), width)
    matrix = np.full((len(column), width), np.nan, np.float32)
    matrix[rows] = flat.reshape(len(rows), width)
    return matrix


def _scalars(
    column: pa.Array, what: str, place: Place, mark: Mark, is_text: bool
) -> NDArray[np.float32]:
    if not is_text:
        if not is_numeric(column.type):
            raise InputError(f"{place(0)}: {what} has type {column.type}, which is not a number")
        floats = column.cast(pa.float32(), safe=False)
        return to_numpy(floats.fill_null(np.nan) if floats.null_count else floats)
    missing = matches(column, MISSING)
    for digit, cells in (
        ("0", missing | matches(column, "(?i)false")),
        ("1", matches(column, "(?i)true")),
    ):
        if cells.any():
            column = pc.if_else(cells, digit, column)
    values = numbers(column, what, place, mark, advice="; choose the columns with --features")
    with np.errstate(over="ignore"):
        return np.where(missing, np.nan, values).astype(np.float32)
