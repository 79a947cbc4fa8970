"""Nulls as warehouses, R and pandas write them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import string_array, string_lengths, to_arrow, to_numpy
from graphmill.storage.readers.values import decoded, is_integer, is_string

# Among names, these are names too.
AMONG_NUMBERS = ("NA", "NaN", "NULL")


def is_null(column: pa.Array, spellings: Sequence[str]) -> NDArray[np.bool_]:
    """Which cells are null, NaN, empty, or one of `spellings`, as text or as a number."""
    column = decoded(column)
    null = np.zeros(len(column), np.bool_)
    if column.null_count:
        null |= to_numpy(column.is_null())
    if is_string(column.type):
        column = column.cast(pa.string())
        longest = max((len(word.encode()) for word in spellings), default=0)
        short = np.flatnonzero(string_lengths(column) <= longest)
        words = string_array(["", *spellings])
        null[short] |= to_numpy(pc.is_in(column.take(to_arrow(short)), words))
    elif pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        values = to_numpy(column.fill_null(0) if column.null_count else column)
        if values.dtype.kind == "f":
            null |= np.isnan(values)
        for number in _numbers(spellings):
            null |= values == number
    return null


def is_null_id(column: pa.Array, spellings: Sequence[str]) -> NDArray[np.bool_]:
    """An id is a name, so the spellings `000` and `0.0` do not make the integer 0 null."""
    if pa.types.is_integer((column := decoded(column)).type):
        spellings = [word for word in spellings if is_integer(word) and str(int(word)) == word]
    return is_null(column, spellings)


def with_nulls(column: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """The column with a real null wherever `is_null` finds one."""
    column = decoded(column)
    if is_string(column.type):
        column = column.cast(pa.string())
    null = is_null(column, spellings)
    if np.count_nonzero(null) == column.null_count:
        return column
    return pc.if_else(to_arrow(null), pa.nulls(len(column), column.type), column)


def _numbers(spellings: Sequence[str]) -> list[float]:
    numbers: list[float] = []
    for word in spellings:
        try:
            numbers.append(int(word) if word.lstrip("-").isdigit() else float(word))
        except ValueError:
            continue
    return numbers
