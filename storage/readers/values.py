"""Cells to ids and numbers, exactly or not at all."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.readers.binary_ids import binary_as_text, is_binary
from graphmill.storage.readers.buffers import first_true, string_offsets, to_numpy

Place = Callable[[int], str]
"""Names the file and the line of a row."""

Mark = Literal["point", "comma", "likely point", "unknown"]
"""A decimal mark. With "likely point", a block's own values must settle what 1,234 means. With
"unknown", as where semicolons hint at a European locale, they must settle 1.234 too."""

# Negative amounts as accountants write them: (47.75) and 47.75-.
_ACCOUNTING = r"\(([0-9][0-9.,]*)\)|([0-9][0-9.,]*)-"
NUMBER = _ACCOUNTING + r"|[+\-−]?([0-9][0-9.,'’ \x{a0}\x{202f}]*|[.,][0-9]+)([eE][+\-]?[0-9]+)?"
MISSING = r"(?i)|na|n/a|#n/a|nan|null|-|\?"
_IS_NUMBER = re.compile(r"[+\-−]?([0-9][0-9.,'’]*|[.,][0-9]+)([eE][+\-]?[0-9]+)?")
_IS_INTEGER = re.compile(r"-?[0-9]+")


def is_number(cell: str) -> bool:
    return _IS_NUMBER.fullmatch(cell) is not None


def is_integer(cell: str) -> bool:
    return _IS_INTEGER.fullmatch(cell) is not None


def show(value: object) -> str:
    """A user's value, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def matches(strings: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(strings, f"^(?:{pattern})$"))


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def plain_integers(strings: pa.Array) -> pa.Array | None:
    """The strings as int64, if printing those gives the same strings back."""
    if len(strings) == 0:
        return strings.cast(pa.int64())
    offsets = string_offsets(strings)
    lengths = np.diff(offsets)
    if not lengths.all():
        return None
    data = np.frombuffer(strings.buffers()[2], np.uint8)
    used = data[offsets[0] : offsets[-1]]
    if used.max() > ord("9"):
        return None
    try:
        integers = strings.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    if used.min() < ord("0"):
        return integers if integers.cast(pa.string()).equals(strings) else None
    padded = (data.take(offsets[:-1]) == ord("0")) & (lengths > 1)
    return None if padded.any() else integers


def ids(column: pa.Array, what: str, place: Place) -> pa.Array:
    """A column of any type as ids: int64 if all are plainly written integers, else strings."""
    column = decoded(column)
    kind = column.type
    if column.null_count:
        raise InputError(f"{place(first_true(to_numpy(column.is_null())) or 0)}: {what} is empty")
    if pa.types.is_floating(kind):
        values = to_numpy(column)
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if (
            row := first_true(~((np.abs(values) < exact) & (values == np.floor(values))))
        ) is not None:
            raise InputError(
                f"{place(row)}: {what} is the floating-point number {values[row]}, which cannot "
                "name a vertex exactly; store ids as integers or text"
            )
        return column.cast(pa.int64())
    if pa.types.is_integer(kind) and (kind != pa.uint64() or not (to_numpy(column) >> 63).any()):
        return column.cast(pa.int64())
    try:
        strings = binary_as_text(column) if is_binary(kind) else column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"{place(0)}: {what} has type {kind}; ids are integers or text") from None
    if (integers := plain_integers(strings)) is not None:
        return integers
    if (row := first_true(np.diff(string_offsets(strings)) == 0)) is not None:
        raise InputError(f"{place(row)}: {what} is empty")
    return strings


def labels(strings: pa.Array) -> pa.Array:
    """Labels written as text: null where empty, and integers if all the others are."""
    column = pc.if_else(pc.equal(strings, ""), None, strings)
    return column if plain_integers(column.drop_null()) is None else column.cast(pa.int64())


def lookalikes(distinct: pa.Array) -> str | None:
    """Words for two strings that differ only in case, Unicode form, blanks or a final stop."""
    pair = first_lookalikes(distinct)
    return pair and f"{show(pair[0])} and {show(pair[1])} look alike, but differ"


def first_lookalikes(distinct: pa.Array) -> tuple[str, str] | None:
    groups = to_numpy(pc.dictionary_encode(folded(distinct)).indices)
    # Groups are numbered as they first appear, so the first repeat is the first to fall behind.
    if (row := first_true(groups != np.arange(len(groups)))) is None:
        return None
    return distinct[int(groups[row])].as_py(), distinct[row].as_py()


def folded(strings: pa.Array) -> pa.Array:
    """Strings that look alike become equal."""
    if not to_numpy(pc.string_is_ascii(strings)).all():
        strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "’", "'")
    return pc.utf8_trim(pc.utf8_lower(strings), " .")


def positions(strings: pa.Array, count: int, what: str, place: Place) -> NDArray[np.int64]:
    """Numbers from 1 to `count`, as the formats that declare a size write their vertices."""
    integers = plain_integers(strings)
    if integers is None:
        if (row := first_true(~matches(strings, "[0-9]{1,18}"))) is not None:
            raise InputError(f"{place(row)}: {what} {show(strings[row])} is not a vertex number")
        integers = strings.cast(pa.int64())
    values: NDArray[np.int64] = to_numpy(integers)
    if (row := first_true((values < 1) | (values > count))) is not None:
        raise InputError(
            f"{place(row)}: {what} {values[row]} is outside 1 to {count}, which the header declares"
        )
    return values


def decimal_mark(strings: pa.Array) -> Mark | None:
    """The decimal mark, if some value can be read in one way only."""
    as_point, as_comma = matches(strings, _written("point")), matches(strings, _written("comma"))
    row = first_true(as_point != as_comma)
    return None if row is None else "point" if as_point[row] else "comma"


def is_written_number(strings: pa.Array) -> NDArray[np.bool_]:
    """Which values are numbers, with either decimal mark."""
    return matches(strings, f"{_written('point')}|{_written('comma')}")


def numbers(
    strings: pa.Array, what: str, place: Place, mark: Mark = "likely point", *, advice: str = ""
) -> NDArray[np.float64]:
    """Finite numbers."""
    data = strings.buffers()[2]
    text = b"" if data is None else data.to_pybytes()
    if b"(" in text or (b"-" in text and to_numpy(pc.ends_with(strings, "-")).any()):
        strings = without_accounting(strings)
    if mark not in ("point", "comma"):
        doubtful = b"," in text or (mark == "unknown" and b"." in text)
        mark = _infer_mark(strings, what, place) if doubtful else "point"
    values = None if mark == "comma" and b"." in text else _floats(strings)
    if values is None:
        if (row := first_true(~matches(strings, _written(mark)))) is not None:
            cell = strings[row].as_py()
            cause = f"{show(cell)} is not a number" if cell else "is empty"
            if is_number(cell):
                cause += f" with a decimal {mark}"
            raise InputError(f"{place(row)}: {what} {cause}{advice}")
        grouping, point = (".", ",") if mark == "comma" else (",", ".")
        bare = pc.replace_substring_regex(strings, rf"[{grouping}'’ \x{{a0}}\x{{202f}}]", "")
        bare = pc.replace_substring(pc.replace_substring(bare, point, "."), "−", "-")
        values = to_numpy(bare.cast(pa.float64()))
    if (row := first_true(~np.isfinite(values))) is not None:
        raise InputError(f"{place(row)}: {what} {show(strings[row])} is not a finite number")
    return values


def without_accounting(strings: pa.Array) -> pa.Array:
    """Negative amounts with a leading minus sign."""
    return pc.replace_substring_regex(strings, f"^(?:{_ACCOUNTING})$", r"-\1\2")


def _infer_mark(strings: pa.Array, what: str, place: Place) -> Mark:
    mark = decimal_mark(strings)
    if mark is None and (row := first_true(matches(strings, r".*[.,][0-9]{3}"))) is not None:
        raise InputError(
            f"{place(row)}: {what} {show(strings[row])} may have a decimal mark or a thousands "
            "separator: say which with --decimal point or --decimal comma"
        )
    return mark or "point"


def _floats(strings: pa.Array) -> NDArray[np.float64] | None:
    try:
        return to_numpy(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _written(mark: Mark) -> str:
    point, grouping = (r"\.", ",") if mark == "point" else (",", ".")
    integer = rf"[0-9]+|[1-9][0-9]{{0,2}}([{grouping}'’ \x{{a0}}\x{{202f}}][0-9]{{3}})+"
    return rf"[+\-−]?(({integer})({point}[0-9]*)?|{point}[0-9]+)([eE][+\-]?[0-9]+)?"
