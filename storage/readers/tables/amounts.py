"""Columns of numbers in any type or spelling, such as $1,250.00 or 12,50 €."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, string_array, to_numpy
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.readers.values import (
    Mark,
    Place,
    decimal_mark,
    decoded,
    is_string,
    matches,
    numbers,
    show,
)

_SIGN = r"[A-Z]{0,2}\p{Sc}"
_BLANK = r"[ \x{a0}\x{202f}]*"


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def currency_of(strings: pa.Array) -> str | None:
    """The first currency sign among the values."""
    if (row := first_true(matches(strings, rf".*{_SIGN}.*"))) is None:
        return None
    return str(pc.extract_regex(strings[row : row + 1], f"(?P<sign>{_SIGN})")[0]["sign"])


def without_currency(strings: pa.Array, sign: str | None) -> pa.Array:
    if sign is None:
        return strings
    sign = rf"{_BLANK}\Q{sign}\E{_BLANK}"
    for pattern, replacement in (
        (rf"^([(+\-−]?){sign}([^\p{{Sc}}]+)$", r"\1\2"),
        (rf"([0-9]){sign}([)-]?)$", r"\1\2"),
    ):
        strings = pc.replace_substring_regex(strings, pattern, replacement)
    return strings


def sampled_mark(table: TableSource, samples: Sequence[pa.Array], settings: LoadSettings) -> Mark:
    """The decimal mark, as far as the first rows of some text columns tell."""
    if settings.decimal:
        return settings.decimal
    cells = pa.concat_arrays([string_array([]), *samples]).drop_null()
    if table.default_mark == "likely point" and not matches(cells, ".*,.*").any():
        return "likely point"
    return decimal_mark(cells) or "unknown"


@dataclass(frozen=True)
class WeightFormat:
    """How a table writes its weights, if as text."""

    mark: Mark = "likely point"
    currency: str | None = None

    @classmethod
    def of(cls, table: TableSource, column: int | None, settings: LoadSettings) -> "WeightFormat":
        if column is None or is_numeric(table.schema.types[column]):
            return cls()
        sample = decoded(table.sample(column)).drop_null()
        if not is_string(sample.type):
            return cls()
        currency = currency_of(sample := sample.cast(pa.string()))
        return cls(sampled_mark(table, [without_currency(sample, currency)], settings), currency)

    def read(self, column: pa.Array, place: Place) -> NDArray[np.float64]:
        column = decoded(column)
        if column.null_count:
            row = first_true(to_numpy(column.is_null())) or 0
            raise InputError(f"{place(row)}: the weight is empty")
        if is_string(column.type):
            return self._from_text(column.cast(pa.string()), place)
        if not is_numeric(column.type):
            raise InputError(
                f"{place(0)}: the weight has type {column.type}, which is not a number"
            )
        values = to_numpy(column.cast(pa.float64(), safe=False))
        if (bad := first_true(~np.isfinite(values))) is not None:
            raise InputError(f"{place(bad)}: the weight {values[bad]} is not a finite number")
        return values

    def _from_text(self, strings: pa.Array, place: Place) -> NDArray[np.float64]:
        bare = without_currency(strings, self.currency)
        if self.currency and (row := first_true(matches(bare, r".*\p{Sc}.*"))) is not None:
            raise InputError(
                f"{place(row)}: the weight {show(strings[row])} is no amount in {self.currency}, "
                "as the first ones are; convert them to one currency"
            )
        advice = "; if the column holds no weights, give --weight none"
        return numbers(bare, "the weight", place, self.mark, advice=advice)
