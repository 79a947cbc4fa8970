"""What every reader gives back."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import Format
from graphmill.configs.times import Window
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.times import Microseconds, Span, rows_within
from graphmill.storage.readers.values import Place

T = TypeVar("T")
R = TypeVar("R")

VERTEX_LIMIT = 2**31 - 1
FREELY_DECLARED = 10_000_000
DECLARED_PER_ENTRY = 100


@dataclass(frozen=True)
class Edges:
    """Some of a file's edges, under the user's ids: each column is int64 or strings, plain or as a
    dictionary.

    `entries` is how many of the file's entries they came from, if not one each. `time` is each
    row's, if there is --time. `missing_ends` counts the rows that were dropped for a null end.
    """

    src: pa.Array
    dst: pa.Array
    weight: NDArray[np.float64] | None
    place: Place
    entries: int | None = None
    span: Span = field(default_factory=Span)
    time: Microseconds | None = None
    missing_ends: int = 0

    def within(self, window: Window) -> "Edges":
        """The edges whose time lies in the window."""
        if self.time is None or (kept := rows_within(self.time, window)) is None:
            return self
        place, time = self.place, self.time[kept]
        return Edges(
            self.src.take(to_arrow(kept)),
            self.dst.take(to_arrow(kept)),
            None if self.weight is None else self.weight[kept],
            lambda row: place(int(kept[row])),
            len(self.src) if self.entries is None else self.entries,
            Span.of(time),
            time,
            self.missing_ends,
        )


Piece = Callable[[int], Iterator[Edges]]
"""Reads a part of a file, in order, on that many threads. It can be sent to a worker."""


@dataclass(frozen=True)
class DeclaredEdgeCount:
    """A header's count of entries. A mismatch is an error, or a warning if it is a `comment`.

    `or_half` allows for headers that count each edge twice, or for files that list it twice.
    """

    entries: int
    place: str
    comment: bool = False
    or_half: bool = False

    def check(self, held: int) -> str | None:
        """Raises on a mismatch, or returns a warning for one in a comment."""
        if held == self.entries or (self.or_half and self.entries in (2 * held, held / 2)):
            return None
        text = f"{self.place}: the header promises {self.entries:,} entries, "
        text += f"but the file holds {held:,}"
        if held < self.entries:
            text += ", so it may be truncated"
        if not self.comment:
            raise InputError(text)
        return text


@dataclass(frozen=True)
class EdgeFile:
    """What a reader understood, and the pieces that hold the edges.

    `declared` holds the vertices that exist without an edge, one item a side; a number n stands
    for 1 … n. If `closed`, an edge may name no others. `labels` go with `declared[0]`. `memory` is
    a guess at the bytes needed to load the file in one process.

    Of a table, `columns` names the column of each role, and `header` all of them if it has names.
    `id_spaces` are Neo4j's for the two ends, and `currency` is the sign on the weights.
    `null_ends` spells null for each end, and `shows_null_words` if its first ids have one like NA.
    """

    name: str
    format: Format
    pieces: list[Piece]
    memory: int
    weighted: bool
    directed: bool | Literal["unless symmetric"] | None = None
    bipartite: bool = False
    declared: tuple[pa.Array | int, ...] = ()
    closed: bool = False
    labels: pa.Array | None = None
    declared_count: DeclaredEdgeCount | None = None
    columns: dict[str, str] = field(default_factory=dict)
    header: tuple[str, ...] = ()
    id_spaces: tuple[str, ...] = ()
    currency: str | None = None
    null_ends: tuple[tuple[str, ...], ...] = ()
    shows_null_words: bool = False
    warnings: list[str] = field(default_factory=list)


def check_declared(vertices: int, entries: int, place: str) -> None:
    """Keep a few bytes of header from claiming gigabytes."""
    limit = min(VERTEX_LIMIT, max(FREELY_DECLARED, DECLARED_PER_ENTRY * entries))
    if vertices > limit:
        raise InputError(
            f"{place}: the header declares {vertices:,} vertices, over the limit of {limit:,} "
            f"for a file of {entries:,} entries"
        )


def held_piece(edges: Edges) -> Piece:
    """The piece of a file that had to be parsed whole."""
    return partial(_yield_edges, edges)


def _yield_edges(edges: Edges, _threads: int) -> Iterator[Edges]:
    yield edges


def text_memory(text: TextFile) -> int:
    return text.source.size * (16 if text.source.codec else 4)


def text_spans(text: TextFile, line: int) -> list[tuple[int, int | None]]:
    """The lines from `line` on, as stretches of bytes that can be read apart from each other."""
    start = text.head.offsets[line]
    # A quoted cell may span lines, and only reading from the top can tell.
    multiline = any(row.count('"') % 2 for row in text.head.lines[line:] if '"' in row)
    return [(start, None)] if multiline else text.spans(start)


def text_pieces(text: TextFile, line: int, convert: Callable[[Block], Edges]) -> list[Piece]:
    """Pieces for the lines from `line` on, where each block can be converted on its own."""
    bare = text.without_head()
    return [partial(_convert_span, bare, *span, convert) for span in text_spans(text, line)]


def in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map` on threads, never more than a few items ahead."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _convert_span(
    text: TextFile, start: int, stop: int | None, convert: Callable[[Block], Edges], threads: int
) -> Iterator[Edges]:
    return in_order(convert, text.blocks(start, stop, quoted=True), threads)
