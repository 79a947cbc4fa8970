"""Which quotes of a block enclose cells.

A quote opens a cell only at its start. Inside, a quote is doubled, as RFC 4180 has it, or follows a
backslash, as Spark writes it. The block is read in the way that leaves fewer stray quotes.
"""

import re
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

NEWLINE, TAB, SPACE, QUOTE, BACKSLASH = b'\n\t "\\'


@dataclass(frozen=True)
class Quotes:
    """Pairs of quotes. Text follows the closing one unless it `ends_cell`.

    `left_out` are the bytes inside cells that are no part of their values. `strays` counts the
    quotes that a careful writer would not have put there.
    """

    opens: Offsets
    closes: Offsets
    ends_cell: Mask
    left_out: Offsets
    strays: int = 0
    unclosed: int | None = None


def find_quotes(data: bytes, is_end: Mask, comments: str, multiline: bool) -> Quotes:
    """`is_end` marks the separators and line ends. `multiline` cells may span lines."""
    text = np.frombuffer(data, np.uint8)
    at = np.flatnonzero(text == QUOTE)
    # The data ends with a line feed, so index -1 serves as the line end before the first byte.
    before, after = at - 1, at + 1
    is_blank = ((text == SPACE) | (text == TAB)) & ~is_end
    if is_blank.take(before).any() or is_blank.take(after).any():
        solid = np.flatnonzero(~is_blank)
        nth = np.flatnonzero(text[solid] == QUOTE)
        before, after = solid[nth - 1], solid[nth + 1]
    can_open, can_close = is_end.take(before), is_end.take(after)
    can_open &= ~_in_comments(data, at, comments)
    lines = None if multiline else np.searchsorted(np.flatnonzero(text == NEWLINE), at)
    readings = []
    for backslashes in (False, True) if b'\\"' in data else (False,):
        escapes = _after_backslash(data, at) if backslashes else np.zeros(len(at), np.bool_)
        found = _alternating(at, can_open, can_close, lines, escapes)
        found = found or _one_by_one(data, at, can_open, can_close, lines, escapes)
        readings.append(_without_backslashes(data, found, at[escapes]) if backslashes else found)
        if not readings[0].strays:
            break
    return min(readings, key=lambda quotes: quotes.strays)


def _in_comments(data: bytes, at: Offsets, comments: str) -> Mask:
    if not any(mark in data for mark in comments.encode()):
        return np.zeros(len(at), np.bool_)
    lines = re.finditer(rb"\n[ \t]*[%s].*" % re.escape(comments).encode(), b"\n" + data)
    bounds = [bound - 1 for line in lines for bound in line.span()]
    return np.asarray(np.searchsorted(bounds, at, "right") % 2 == 1)


def _after_backslash(data: bytes, at: Offsets) -> Mask:
    """The quotes that follow an odd number of backslashes."""
    escaped = np.frombuffer(data.replace(b"\\\\", b"  "), np.uint8)[at - 1] == BACKSLASH
    return np.asarray(escaped)


def _alternating(
    at: Offsets, can_open: Mask, can_close: Mask, lines: Offsets | None, escapes: Mask
) -> Quotes | None:
    """In a well-formed block the quotes open and close in turn, which needs no loop."""
    if escapes.any():
        if (np.cumsum(~escapes)[escapes] % 2 == 0).any():
            return None
        at, can_open, can_close = at[~escapes], can_open[~escapes], can_close[~escapes]
        lines = None if lines is None else lines[~escapes]
    if len(at) % 2 or (lines is not None and (lines[::2] != lines[1::2]).any()):
        return None
    opens, closes = at[::2], at[1::2]
    doubled = np.append(closes[:-1] + 1 == opens[1:], False)
    reopens = np.roll(doubled, 1)
    if not ((can_open[::2] | reopens).all() and (can_close[1::2] | doubled).all()):
        return None
    return Quotes(opens[~reopens], closes[~doubled], can_close[1::2][~doubled], closes[doubled])


def _one_by_one(
    data: bytes, at: Offsets, can_open: Mask, can_close: Mask, lines: Offsets | None, escapes: Mask
) -> Quotes:
    offsets, opening, closing, escaped = (a.tolist() for a in (at, can_open, can_close, escapes))
    pairs: list[tuple[int, int]] = []
    left_out: list[int] = []
    strays, unclosed, first = 0, None, 0
    while first < len(offsets):
        if not opening[first]:
            strays, first = strays + 1, first + 1
            continue
        last, doubled = first + 1, []
        while last < len(offsets):
            if escaped[last]:
                last += 1
            elif data[offsets[last] + 1] == QUOTE:
                doubled.append(offsets[last])
                last += 2
            else:
                break
        closed = last < len(offsets)
        if closed and lines is not None:
            closed = closing[last] and lines[first] == lines[last]
        elif closed and not closing[last]:
            # Text after the closing quote is tolerated only within one line.
            closed = data.find(b"\n", offsets[first], offsets[last]) < 0
        if closed:
            pairs.append((first, last))
            left_out += doubled if closing[last] else [*doubled, offsets[last]]
            strays, first = strays + (not closing[last]), last + 1
            continue
        if unclosed is None and lines is None:
            unclosed = offsets[first]
        # If no quote is left to close this cell, none can close a later one.
        strays, first = strays + 1, first + 1 if last < len(offsets) else last
    firsts, lasts = np.array(pairs, np.intp).reshape(-1, 2).T
    dropped = np.array(left_out, np.intp)
    return Quotes(at[firsts], at[lasts], can_close[lasts], dropped, strays, unclosed)


def _without_backslashes(data: bytes, quotes: Quotes, escaped: Offsets) -> Quotes:
    """Only cells with an escaped quote lose backslashes, so a value is the same in every block."""
    holds = np.searchsorted(escaped, quotes.opens) < np.searchsorted(escaped, quotes.closes)
    escape = re.compile(rb'\\[\\"]')
    cells = compress(zip(quotes.opens.tolist(), quotes.closes.tolist(), strict=True), holds)
    found = [match.start() for cell in cells for match in escape.finditer(data, *cell)]
    return replace(quotes, left_out=np.append(quotes.left_out, np.array(found, np.intp)))
