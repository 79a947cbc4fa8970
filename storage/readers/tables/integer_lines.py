"""A short cut for the commonest large text: lines of plain integers, with nothing else to handle.

One compiled pass turns a block into the two ends. A block with anything else in it, such as a
comment, a quote or a leading zero, goes to the general reader, so the results are the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from graphmill.engines.jit import kernel, lowest_bit
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.model import Piece
from graphmill.storage.readers.tables.delimited import Lines
from graphmill.storage.readers.tables.edges import TablePiece
from graphmill.storage.readers.tables.source import Batch
from graphmill.storage.readers.text.file import Block
from graphmill.storage.readers.text.rows import split_cells

# A smaller file is read in less time than it takes to load a kernel.
LEAST_BYTES = 4 << 20
_MOST_DIGITS = 18
_ZERO, _LINE_FEED, _SPACE, _TAB = b"0\n \t"
_EACH_BYTE = 0x0101010101010101


def with_integer_lines(piece: Piece) -> Piece:
    """The same piece with the short cut, if only its ends are read and it is likely to apply."""
    if not (isinstance(piece, TablePiece) and isinstance(lines := piece.fragment, Lines)):
        return piece
    columns = piece.converter.columns
    if (
        piece.converter.wanted != [columns.src, columns.dst]
        or lines.text.source.size < LEAST_BYTES
        or not lines.has_integer_rows
        or len((lines.dialect.delimiter or " ").encode()) > 1
    ):
        return piece
    return replace(piece, fragment=_IntegerLines(**vars(lines)))


@dataclass(frozen=True)
class _IntegerLines(Lines):
    def split(self, block: Block, columns: Sequence[int]) -> Batch:
        dialect, text = self.dialect, np.frombuffer(block.data, np.uint8)
        delimiters = (ord(dialect.delimiter),) * 2 if dialect.delimiter else (_SPACE, _TAB)
        # Only the pages that are filled take memory.
        ends = [np.empty(len(text) // (2 * dialect.width), np.int64) for _ in columns]
        rows = _parse(text, *delimiters, dialect.width, columns[0], columns[1], ends[0], ends[1])
        if rows < 0:
            return super().split(block, columns)
        found = {at: to_arrow(end[:rows].copy()) for at, end in zip(columns, ends, strict=True)}
        return Batch(found, lambda row: split_cells(block, dialect).place(row))


@kernel
def _parse(
    text: NDArray[np.uint8],
    delimiter: int,
    other_delimiter: int,
    width: int,
    src_column: int,
    dst_column: int,
    src: NDArray[np.int64],
    dst: NDArray[np.int64],
) -> int:
    """The number of rows, or -1 unless every line is `width` integers with one byte between."""
    place, rows = int64(0), 0
    while place < len(text):
        for column in range(width):
            start, value = place, int64(0)
            if place + 8 < len(text):
                # Up to seven digits are converted at once, with no branch on their number.
                word = uint64(0)
                for i in range(8):
                    word |= uint64(text[uint64(place + i)]) << uint64(8 * i)
                word ^= uint64(_ZERO * _EACH_BYTE)
                others = (word | word + uint64(0x76 * _EACH_BYTE)) & uint64(0x80 * _EACH_BYTE)
                digits = int64(lowest_bit(others | uint64(1 << 63))) >> 3
                word = word << uint64(56 - 8 * digits) << uint64(8)
                word = word * uint64(10) + (word >> uint64(8)) & uint64(0x00FF00FF00FF00FF)
                word = word * uint64(100) + (word >> uint64(16)) & uint64(0x0000FFFF0000FFFF)
                value = int64(word * uint64(10000) + (word >> uint64(32)) & uint64(0xFFFFFFFF))
                place += digits
            # The text ends in a line feed, which stops this loop.
            byte = text[uint64(place)]
            while _ZERO <= byte <= _ZERO + 9:
                value, place = value * 10 + byte - _ZERO, place + 1
                byte = text[uint64(place)]
            length = place - start
            if not 0 < length <= _MOST_DIGITS or (length > 1 and text[uint64(start)] == _ZERO):
                return -1
            if column == width - 1:
                if byte != _LINE_FEED:
                    return -1
            elif (byte != delimiter and byte != other_delimiter) or rows == len(src):
                return -1
            if column == src_column:
                src[uint64(rows)] = value
            if column == dst_column:
                dst[uint64(rows)] = value
            place += 1
        rows += 1
    return rows
