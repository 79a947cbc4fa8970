"""The tokeniser of all delimited text: it finds where each cell and row of a block starts and ends.

It works on the positions of separators and quotes with NumPy, so it holds the GIL only briefly, and
it cuts out only the columns that are asked for.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import string_lengths, to_arrow
from graphmill.storage.readers.text.quotes import NEWLINE, QUOTE, SPACE, Quotes, find_quotes

Indices = NDArray[np.integer[Any]]

# No block holds a zero byte, so it can stand for a long delimiter, or for a byte to leave out.
_SPARE = b"\0"


@dataclass(frozen=True)
class Tokens:
    """Cell i is `data[starts[i]:ends[i]]`. Row r has `widths[r]` cells, from cell `firsts[r]` on.

    `width` is that of every row, if they are known to be equal. A row starts `row_starts[r]` bytes
    into the data. `unclosed` is the offset of the first quote that is opened and never closed,
    which was read as an ordinary character.
    """

    data: bytes
    starts: Indices
    ends: Indices
    firsts: Indices
    widths: Indices
    width: int | None
    row_starts: Indices
    padded: bool
    escaped: bool
    unclosed: int | None

    def take(self, cells: Indices | slice) -> pa.Array:
        """Cells, in rising order, as trimmed strings."""
        return self.cut(self.starts[cells], self.ends[cells])

    def cut(self, starts: Indices, ends: Indices) -> pa.Array:
        # As offsets, the bounds make an array in which every other string is a wanted one.
        bounds = np.empty(2 * len(starts) + 1, np.int32)
        bounds[0] = 0
        bounds[1::2], bounds[2::2] = starts, ends
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self.data)]
        spans = pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
        every_other = to_arrow(np.arange(1, len(spans), 2, dtype=np.int32))
        strings = pc.take(spans, every_other, boundscheck=False)
        if self.escaped:
            strings = pc.replace_substring(strings, _SPARE.decode(), "")
        return pc.utf8_trim_whitespace(strings) if self._pads(starts, ends) else strings

    def _pads(self, starts: Indices, ends: Indices) -> bool:
        """Whether some cell may start or end with a blank. As int8, bytes beyond ASCII are < 0."""
        if not (self.padded and len(starts)):
            return False
        return any(self.text.take(at).view(np.int8).min() <= SPACE for at in (starts, ends - 1))

    def is_filled(self, cells: Indices | slice) -> NDArray[np.bool_]:
        """Which cells hold more than blanks. Their middle byte settles that for most."""
        starts, ends = self.starts[cells], self.ends[cells]
        filled: NDArray[np.bool_] = starts < ends
        if self.padded or self.escaped:
            middle = self.text.take((starts + ends) >> 1).view(np.int8)
            unsure = np.flatnonzero(filled & (middle <= SPACE))
            filled[unsure] = string_lengths(self.cut(starts[unsure], ends[unsure])) > 0
        return filled

    def line_of(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset)

    @cached_property
    def text(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)


def tokenise(data: bytes, delimiter: str | None, comments: str = "") -> Tokens:
    """Split whole lines. A `delimiter` of None means any run of blanks.

    Lines that start with one of `comments` are rows too, but a quote in them opens nothing.
    """
    mark = b" " if delimiter is None else delimiter.encode()
    if len(mark) > 1:
        data = data.replace(mark, _SPARE)
    separators = b" \t" if delimiter is None else mark if len(mark) == 1 else _SPARE
    text = np.frombuffer(data, np.uint8)
    is_end = text == NEWLINE
    lines = int(np.count_nonzero(is_end))
    for separator in separators:
        if separator in data:
            is_end |= text == separator
    ends: Indices = np.flatnonzero(is_end).astype(np.int32)
    starts, quotes = _starts(ends), None
    enclosed = _enclosed(text, starts, ends) if QUOTE in data else None
    if QUOTE in data and enclosed is None:
        quotes = find_quotes(data, is_end, comments, multiline=delimiter is not None)
        ends, quoted = _outside(ends, quotes)
        starts = _starts(ends)
    firsts, widths, width = _rows(text, ends, lines)
    row_starts = starts[::width].copy() if width else starts[firsts]
    is_cell = starts < ends if delimiter is None else None
    if enclosed is not None:
        starts += enclosed
        ends -= enclosed
    if quotes is not None:
        starts[quoted] = quotes.opens + 1
        ends[quoted] = np.where(quotes.ends_cell, quotes.closes, ends[quoted])
        if len(mark) > 1:
            data, quotes, (starts, ends, row_starts) = _restored(
                data, mark, quotes, [starts, ends, row_starts]
            )
        if len(quotes.left_out):
            text = np.frombuffer(data, np.uint8).copy()
            text[quotes.left_out] = 0
            data = text.tobytes()
    if is_cell is not None and not is_cell.all():
        before = np.concatenate([[0], np.cumsum(is_cell)])
        starts, ends = starts[is_cell], ends[is_cell]
        firsts, widths, width = before[firsts], before[firsts + widths] - before[firsts], None
    blanks = any(blank in data for blank in set(b" \t\v\f") - set(separators))
    return Tokens(
        data,
        starts,
        ends,
        firsts,
        widths,
        width,
        row_starts,
        padded=blanks or quotes is not None or not data.isascii(),
        escaped=quotes is not None and len(quotes.left_out) > 0,
        unclosed=None if quotes is None else quotes.unclosed,
    )


def _starts(ends: Indices) -> Indices:
    starts = np.empty_like(ends)
    starts[:1] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    return starts


def _rows(
    text: NDArray[np.uint8], ends: Indices, lines: int
) -> tuple[Indices, Indices, int | None]:
    """Each row's first cell and width, and the width of all if each of the `lines` has the same."""
    width = len(ends) // lines if lines and len(ends) % lines == 0 else None
    if width and (text.take(ends[width - 1 :: width]) == NEWLINE).all():
        firsts = np.arange(0, len(ends), width, dtype=np.int32)
        return firsts, np.broadcast_to(np.int32(width), lines), width
    bounds = np.concatenate([[0], np.flatnonzero(text.take(ends) == NEWLINE) + 1])
    return bounds[:-1], np.diff(bounds), None


def _enclosed(text: NDArray[np.uint8], starts: Indices, ends: Indices) -> NDArray[np.bool_] | None:
    """The cells in quotes, if no cell holds a quote or a separator. That is the common case."""
    enclosed = (text.take(starts) == QUOTE) & (text.take(ends - 1) == QUOTE) & (ends - starts > 1)
    return enclosed if 2 * np.count_nonzero(enclosed) == np.count_nonzero(text == QUOTE) else None


def _outside(ends: Indices, quotes: Quotes) -> tuple[Indices, Indices]:
    """The separators outside quotes, and the cell that each pair of quotes lies in."""
    cells = np.searchsorted(ends, quotes.opens)
    holding = np.flatnonzero(ends[cells] < quotes.closes)
    if not len(holding):
        return ends, cells
    inside = np.zeros(len(ends), np.int8)
    inside[cells[holding]] = 1
    inside[np.searchsorted(ends, quotes.closes[holding])] = -1
    outside = np.cumsum(inside, dtype=np.int8) == 0
    ends = ends[outside]
    return ends, np.searchsorted(ends, quotes.opens)


def _restored(
    data: bytes, mark: bytes, quotes: Quotes, offsets: list[Indices]
) -> tuple[bytes, Quotes, list[Indices]]:
    """Put a long delimiter back, since quoted cells may hold it, and shift the offsets to match."""
    spares = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)

    def shifted(at: Any) -> Any:
        return at + (len(mark) - 1) * np.searchsorted(spares, at)

    unclosed = None if quotes.unclosed is None else int(shifted(quotes.unclosed))
    quotes = replace(quotes, left_out=shifted(quotes.left_out), unclosed=unclosed)
    return data.replace(_SPARE, mark), quotes, [shifted(each) for each in offsets]
