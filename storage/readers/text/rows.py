"""A block of text as rows of cells, without its comments and empty rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import first_true, one_string
from graphmill.storage.readers.tables.source import Batch
from graphmill.storage.readers.text.file import Block
from graphmill.storage.readers.text.quotes import SPACE, TAB
from graphmill.storage.readers.text.tokeniser import Indices, Tokens, tokenise
from graphmill.storage.readers.values import is_integer, show

_REMARK = r"(?m)[ \t]#([ \t].*)?$"
# NetworkX ends its lines with a dictionary: a b {'weight': 2}.
_DICTIONARY = r"(?m)[ \t]\{.*\}[ \t]*$"
_WEIGHT_DICTIONARY = r"(?m)[ \t]\{.*'weight': (?:np\.\w+\()?([^,)}\n]+).*\}[ \t]*$"


@dataclass(frozen=True)
class Row:
    """The cells of the lines from `line` to `last_line`."""

    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """How lines split into `width` cells. A `delimiter` of None means any run of blanks.

    `ids` is set where a line that starts with a comment mark could be data, such as a hashtag.
    `short_rows` may lack their last cells. `dictionaries` end NetworkX's lines.
    """

    delimiter: str | None
    width: int
    comments: str = "#%"
    ids: Literal["integers", "names"] | None = None
    short_rows: bool = False
    dictionaries: bool = False

    def tokenise(self, data: bytes) -> Tokens:
        if self.delimiter is None and b"#" in data:
            data = _replaced(data, _REMARK, "")
        if self.dictionaries and self.width > 2:
            data = _replaced(_replaced(data, _WEIGHT_DICTIONARY, r" \1"), _DICTIONARY, " 1")
        elif self.dictionaries:
            data = _replaced(data, _DICTIONARY, "")
        return tokenise(data, self.delimiter, self.comments)

    def rows(self, lines: Sequence[tuple[int, str]]) -> list[Row]:
        """A few numbered lines as rows. Nothing is refused or taken for a comment."""
        if not lines:
            return []
        data = "".join(f"{line}\n" for _, line in lines).encode()
        tokens = replace(self, comments="").tokenise(data)
        cells = tokens.take(slice(None)).to_pylist()
        line_ends = np.flatnonzero(tokens.text == ord("\n"))
        tops = [*np.searchsorted(line_ends, tokens.row_starts).tolist(), len(lines)]
        return [
            Row(lines[tops[at]][0], lines[tops[at + 1] - 1][0], cells[first : first + width])
            for at, (first, width) in enumerate(zip(tokens.firsts, tokens.widths, strict=True))
        ]

    def cells(self, line: str) -> list[str]:
        return self.rows([(0, line)])[0].cells

    def is_comment(self, line: str, place: Callable[[], str]) -> bool:
        """Of a line that starts with a comment mark."""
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
class Cells:
    """Rows of any length: row i has `widths[i]` cells, from cell `offsets[i]` on."""

    block: Block
    tokens: Tokens
    offsets: Indices
    widths: Indices
    row_starts: Indices

    def __len__(self) -> int:
        return len(self.widths)

    def place(self, row: int) -> str:
        return self.block.place(self.tokens.line_of(int(self.row_starts[row])))

    def take(self, cells: Indices) -> pa.Array:
        """Cells by their numbers, in rising order."""
        return self.tokens.take(cells)

    def column(self, position: int) -> pa.Array:
        """A cell of each row, empty where the row is too short."""
        width = self.tokens.width
        if width and position < width and len(self) == len(self.tokens.widths):
            return self.tokens.take(slice(position, None, width))
        if not len(self) or self.widths.min() > position:
            return self.take(self.offsets + position)
        at = self.offsets + np.minimum(position, self.widths - 1)
        ends = self.tokens.ends[at]
        return self.tokens.cut(np.where(self.widths > position, self.tokens.starts[at], ends), ends)


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end, which spreadsheets add."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def split_rows(block: Block, dialect: Dialect, wanted: Sequence[int]) -> Batch:
    """The wanted columns, as trimmed strings. A row of another width is refused."""
    cells = split_cells(block, dialect)
    widths = cells.widths
    row = first_true(widths > dialect.width if dialect.short_rows else widths != dialect.width)
    if row is not None:
        found = cells.take(cells.offsets[row] + np.arange(min(8, widths[row]))).to_pylist()
        raise InputError(
            f"{cells.place(row)}: has {widths[row]} column{'' if widths[row] == 1 else 's'} where "
            f"{dialect.width} are expected: {show((dialect.delimiter or ' ').join(found))}"
        )
    columns = {position: cells.column(position) for position in wanted}
    # Only a refusal needs a row's line, so the tokens are not kept for it.
    return Batch(columns, lambda row: split_cells(block, dialect).place(row))


def split_cells(block: Block, dialect: Dialect, keep_blank: bool = False) -> Cells:
    """Every row of a block that is no comment, however long."""
    tokens = dialect.tokenise(block.data)
    if tokens.unclosed is not None:
        line = tokens.line_of(tokens.unclosed)
        raise InputError(f"{block.place(line)}: a quote is opened and never closed")
    widths = tokens.widths if dialect.delimiter is None else _filled_widths(tokens)
    keep = np.ones(len(widths), np.bool_) if keep_blank else widths > 0
    if any(mark in tokens.data for mark in dialect.comments.encode()):
        keep[_comment_rows(block, tokens, dialect)] = False
    rows = slice(None) if keep.all() else keep
    return Cells(block, tokens, tokens.firsts[rows], widths[rows], tokens.row_starts[rows])


def _filled_widths(tokens: Tokens) -> Indices:
    """Each row's width without the empty cells at its end."""
    widths = tokens.widths
    width = tokens.width
    lasts = slice(width - 1, None, width) if width else tokens.firsts + widths - 1
    rows = np.flatnonzero(~tokens.is_filled(lasts))
    if not len(rows):
        return widths
    counts = widths[rows]
    tops = np.cumsum(counts) - counts
    position = np.arange(counts.sum()) - np.repeat(tops, counts)
    is_filled = tokens.is_filled(np.repeat(tokens.firsts[rows], counts) + position)
    widths = widths.copy()
    widths[rows] = np.maximum.reduceat(np.where(is_filled, position + 1, 0), tops)
    return widths


def _comment_rows(block: Block, tokens: Tokens, dialect: Dialect) -> list[int]:
    text, starts = tokens.text, tokens.row_starts
    if np.isin(text[starts], [SPACE, TAB]).any():
        solid = np.flatnonzero((text != SPACE) & (text != TAB))
        starts = solid[np.searchsorted(solid, starts)]

    def place(start: int) -> str:
        return block.place(tokens.line_of(start))

    rows = np.flatnonzero(np.isin(text[starts], list(dialect.comments.encode())))
    return [
        row
        for row, start in zip(rows.tolist(), starts[rows].tolist(), strict=True)
        if dialect.is_comment(
            tokens.data[start : tokens.data.index(b"\n", start)].decode(), partial(place, start)
        )
    ]


def _replaced(data: bytes, pattern: str, replacement: str) -> bytes:
    text = pc.replace_substring_regex(one_string(data), pattern, replacement)
    return bytes(text[0].as_buffer())
