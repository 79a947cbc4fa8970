"""Split a block of text into columns of strings.

Arrow's CSV reader takes every tidy block. Any other block goes the careful way, which also knows
the line of each row.
"""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import (
    first_true,
    one_string,
    string_lengths,
    to_arrow,
    to_numpy,
    whole,
)
from graphmill.storage.readers.text.file import LINE_LIMIT, Block
from graphmill.storage.readers.values import Place, is_integer, show

_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)', re.ASCII)
_REMARK = r"[ \t]+#([ \t].*)?$"
_END = "\0"  # No block holds this, so it can mark the end for the csv module.

csv.field_size_limit(max(csv.field_size_limit(), LINE_LIMIT))


@dataclass(frozen=True)
class Dialect:
    """How lines split into `width` cells. A `delimiter` of None means any run of blanks.

    `ids` is set where a line that starts with a comment mark could be data, such as a hashtag.
    `short_rows` may lack their last cells. `dictionaries` end NetworkX's lines: {'weight': 2}.
    """

    delimiter: str | None
    width: int
    comments: str = "#%"
    ids: Literal["integers", "names"] | None = None
    short_rows: bool = False
    dictionaries: bool = False

    def cells(self, line: str) -> list[str]:
        if self.delimiter is None:
            found = _WORD.findall(re.sub(_REMARK, "", line) if "#" in line else line)
            return [bare or quoted.replace('""', '"').strip() for quoted, bare in found]
        cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    def is_comment(self, line: str, place: Callable[[], str]) -> bool:
        line = line.lstrip(" \t")
        if not line or line[0] not in self.comments:
            return False
        if self.ids is None or line[1:2] in " \t#%":
            return True
        cells = filled(self.cells(line))
        if len(cells) != self.width:
            return True
        if self.ids == "integers" and (is_integer(cells[0][1:]) or not any(map(is_integer, cells))):
            return True
        raise InputError(
            f"{place()}: {show(line)} could be a comment or data: "
            "say which with --comments or --no-comments"
        )


@dataclass(frozen=True)
class Rows:
    """The wanted columns by position, trimmed, and a way to name each row's line."""

    columns: dict[int, pa.Array]
    place: Place


@dataclass(frozen=True)
class Cells:
    """Rows of any length: row i holds `values[offsets[i]:offsets[i + 1]]`, from `lines[i]`."""

    block: Block
    values: pa.Array
    offsets: NDArray[np.int32]
    lines: NDArray[np.int64]

    @property
    def widths(self) -> NDArray[np.int32]:
        return np.diff(self.offsets)

    def place(self, row: int) -> str:
        return self.block.place(int(self.lines[row]))

    def column(self, position: int) -> pa.Array:
        """A cell of each row, empty where the row is too short."""
        at = self.offsets[:-1] + position
        at[at >= self.offsets[1:]] = len(self.values)
        return self._values_and_empty.take(to_arrow(at))

    @cached_property
    def _values_and_empty(self) -> pa.Array:
        return pa.concat_arrays([self.values, one_string(b"")])


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end, which spreadsheets add."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def without_dictionaries(lines: pa.Array, weighted: bool) -> pa.Array:
    """Turn NetworkX's `a b {'weight': 2}` into `a b 2`."""
    if weighted:
        weight = r"[ \t]\{.*'weight': (?:np\.\w+\()?([^,)}]+).*\}$"
        lines = pc.replace_substring_regex(lines, weight, r" \1")
    return pc.replace_substring_regex(lines, r"[ \t]\{.*\}$", " 1" if weighted else "")


def split_rows(block: Block, dialect: Dialect, wanted: Sequence[int]) -> Rows:
    if (columns := _columns_by_arrow(block.data, dialect, wanted)) is not None:
        return Rows(columns, lambda row: split_cells(block, dialect).place(row))
    cells = split_cells(block, dialect)
    widths = cells.widths
    row = first_true(widths > dialect.width if dialect.short_rows else widths != dialect.width)
    if row is not None:
        found = cells.values[cells.offsets[row] : cells.offsets[row + 1]][:8].to_pylist()
        raise InputError(
            f"{cells.place(row)}: has {widths[row]} column{'s' * int(widths[row] != 1)} where "
            f"{dialect.width} are expected: {show((dialect.delimiter or ' ').join(found))}"
        )
    return Rows({position: cells.column(position) for position in wanted}, cells.place)


def split_cells(block: Block, dialect: Dialect, keep_blank: bool = False) -> Cells:
    """Every row of a block that is no comment, however long."""
    if dialect.delimiter is not None:
        return _delimited_cells(block, dialect)
    lines = pc.split_pattern(one_string(block.data[:-1]), "\n").flatten()
    lines = pc.ascii_trim_whitespace(lines)
    blank = string_lengths(lines) == 0
    keep = np.ones(len(lines), np.bool_) if keep_blank else ~blank
    for mark in dialect.comments:
        marked = np.flatnonzero(to_numpy(pc.starts_with(lines, mark)))
        for line, text in zip(marked, lines.take(to_arrow(marked)).to_pylist(), strict=True):
            keep[line] = not dialect.is_comment(text, partial(block.place, int(line)))
    numbers = np.flatnonzero(keep)
    lines = lines.take(to_arrow(np.flatnonzero(keep & ~blank)))
    if dialect.dictionaries:
        lines = without_dictionaries(lines, dialect.width > 2)
    if b'"' in block.data:
        words = pa.array(map(dialect.cells, lines.to_pylist()), pa.list_(pa.string()))
    else:
        if b"#" in block.data:
            lines = pc.replace_substring_regex(lines, _REMARK, "")
        words = pc.ascii_split_whitespace(lines)
    offsets = np.zeros(len(numbers) + 1, np.int32)
    offsets[1:][~blank[numbers]] = to_numpy(pc.list_value_length(words))
    return Cells(block, words.flatten(), np.cumsum(offsets, dtype=np.int32), numbers)


def _delimited_cells(block: Block, dialect: Dialect) -> Cells:
    lines = [line + "\n" for line in block.data.decode().split("\n")[:-1]]
    remaining = iter([*lines, _END])
    reader = csv.reader(remaining, delimiter=dialect.delimiter or ",", skipinitialspace=True)
    values: list[str] = []
    offsets, numbers = [0], []
    skipped = 0
    while (line := reader.line_num + skipped) < len(lines):
        if dialect.is_comment(lines[line][:-1], partial(block.place, line)):
            next(remaining)
            skipped += 1
            continue
        cells = next(reader)
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{block.place(line)}: a quote is opened and never closed")
        if cells := filled([cell.strip() for cell in cells]):
            values += cells
            offsets.append(len(values))
            numbers.append(line)
    strings = pa.array(values, pa.string())
    return Cells(block, strings, np.array(offsets, np.int32), np.array(numbers, np.int64))


def _columns_by_arrow(
    data: bytes, dialect: Dialect, wanted: Sequence[int]
) -> dict[int, pa.Array] | None:
    """The wanted columns, or None if Arrow might read the block unlike the careful way."""
    quotes, blanks = b'"' in data, [blank for blank in " \t" if blank.encode() in data]
    delimiter = dialect.delimiter or (blanks or [" "])[0]
    if dialect.dictionaries or _may_hold_comment(data, dialect):
        return None
    if dialect.delimiter is None and (quotes or len(blanks) > 1):
        return None
    if quotes and (data.count(b'"') % 2 or _pads_a_quote(data)):
        return None
    first_line = data[: data.index(b"\n")].decode()
    span = len(dialect.cells(first_line)) if quotes else first_line.count(delimiter) + 1
    if span < dialect.width:
        return None
    # Two blanks in a row would shift the columns, so none may be empty.
    needed = range(dialect.width) if dialect.delimiter is None else wanted[:1]
    spare = range(dialect.width, span)
    names = [str(position) for position in sorted({*wanted, *needed, *spare})]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(span))),
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char='"' if quotes else False),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quotes and table.num_rows != data.count(b"\n"):
        return None
    columns = {int(name): whole(table[name]) for name in names}
    if dialect.delimiter is not None and (set(blanks) - {delimiter} or not data.isascii()):
        columns = {at: pc.utf8_trim_whitespace(column) for at, column in columns.items()}
    if any(string_lengths(columns[at]).any() for at in spare):
        return None
    if not all(string_lengths(columns[at]).all() for at in needed):
        return None
    return {position: columns[position] for position in wanted}


def _pads_a_quote(data: bytes) -> bool:
    """Arrow takes a quote that follows a blank as part of the value."""
    return b' "' in data and re.search(rb'(^|[\n,;|\t]) +"', data) is not None


def _may_hold_comment(data: bytes, dialect: Dialect) -> bool:
    marks = {*dialect.comments.encode(), *(b"#" if dialect.delimiter is None else b"")}
    return any(
        data[0] == mark or any(bytes([before, mark]) in data for before in b"\n \t")
        for mark in marks
        if mark in data
    )
