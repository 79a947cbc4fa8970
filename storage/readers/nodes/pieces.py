"""A node table as pieces of rows: one piece if it fits in memory, and otherwise many.

How a column is read depends on all of its cells. So the readers put their questions to every piece
and combine the answers, and the result does not depend on where the table was cut.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa

from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.nodes.files import (
    NodeCells,
    NodeFiles,
    joined_tables,
    matched_columns,
    part_of,
)
from graphmill.storage.readers.tables.source import Batch, Fragment, MemoryFragment, TableSource

R = TypeVar("R")

Question = Callable[[NodeCells, int], R]
"""What one piece says of the column at a position. It can be sent to a worker."""

MapInOrder = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class NodePieces:
    """A table that is one piece. `first` also gives the columns' names and types."""

    def __init__(self, files: NodeFiles, first: NodeCells) -> None:
        self.files, self.first = files, first

    @classmethod
    def whole(cls, tables: Sequence[TableSource], settings: LoadSettings) -> "NodePieces":
        files = NodeFiles.of(tables, settings)
        return cls(files, files.read())

    def __iter__(self) -> Iterator[NodeCells]:
        yield self.first

    def ask(
        self, questions: Mapping[int, Question[R]], combine: Callable[[R, R], R]
    ) -> dict[int, R]:
        """Each column's answers, combined in the order of the rows. This takes one pass."""
        return {at: question(self.first, at) for at, question in questions.items()}

    def head(self, cells_of: Callable[[NodeCells], pa.Array], count: int) -> pa.Array:
        """The first `count` of the cells that `cells_of` picks from the pieces."""
        found: list[pa.Array] = []
        for piece in self:
            found.append(cells_of(piece)[: count - sum(map(len, found))])
            if sum(map(len, found)) == count:
                break
        return pa.concat_arrays(found)

    def find(self, answer_of: Callable[[NodeCells], R | None]) -> R | None:
        """The answer of the first piece that has one."""
        return next((answer for answer in map(answer_of, self) if answer is not None), None)


@dataclass(frozen=True)
class NodeFragment:
    """Rows that one worker reads. `like` describes the whole table, and `order` says where this
    fragment has each of its columns."""

    fragment: Fragment
    order: Sequence[int]
    like: TableSource
    piece_bytes: int

    def pieces(
        self, columns: Collection[int] | None = None, row_bytes: int = 1
    ) -> Iterator[NodeCells]:
        """Columns other than `columns` may be left empty. A row counts as at least `row_bytes`."""
        # In text, all of a row's cells tell whether it repeats the header.
        if columns is None or self.like.is_text:
            columns = range(len(self.order))
        wanted = sorted(self.order[at] for at in columns)
        held, size = list[Batch](), 0
        for batch in filter(len, self.fragment.batches(wanted)):
            each = max(row_bytes, sum(c.nbytes for c in batch.columns.values()) // len(batch))
            step = max(1, self.piece_bytes // each)
            for start in range(0, len(batch), step):
                cut = _rows_of(batch, start, step)
                if held and size + each * len(cut) > self.piece_bytes:
                    yield self._cells(held, columns)
                    held, size = [], 0
                held.append(cut)
                size += each * len(cut)
        if held:
            yield self._cells(held, columns)

    def _cells(self, batches: Sequence[Batch], columns: Collection[int]) -> NodeCells:
        names = self.like.names
        parts = [part_of(batch, self.order, names) for batch in batches]
        # An empty part of the whole table's types widens these as the other files would.
        kinds = [k if at in columns else pa.null() for at, k in enumerate(self.like.schema.types)]
        typed = pa.Table.from_batches([], pa.schema(zip(names, kinds, strict=True)))
        return NodeCells.of(self.like, [*parts, typed], [batch.place for batch in batches])


class StreamedPieces(NodePieces):
    """Pieces of about `piece_bytes`, which are read again for each pass. `run` maps a function
    over the fragments."""

    def __init__(
        self,
        tables: Sequence[TableSource],
        settings: LoadSettings,
        piece_bytes: int,
        run: MapInOrder,
    ) -> None:
        files = NodeFiles.of(tables, settings)
        first, schema = _first_and_types(files)
        like = TableSource(
            first.name, first.format, schema, [], 0, first.is_text, constants=first.constants
        )
        self.fragments = [
            NodeFragment(fragment, order, like, piece_bytes)
            for table in files.tables
            if _has_rows(table, first)
            for order in [matched_columns(table, first)]
            for fragment in table.fragments
        ]
        self._run, self._rows = run, list[int]()
        super().__init__(files, replace(next(self._read()), first=first))

    def __iter__(self) -> Iterator[NodeCells]:
        yield self.first
        yield from islice(self._read(), 1, None)

    def _read(self) -> Iterator[NodeCells]:
        return chain.from_iterable(fragment.pieces() for fragment in self.fragments)

    @cached_property
    def is_in_memory(self) -> bool:
        """Whether opening the table has read it all, so that workers would only get copies."""
        return any(isinstance(f, MemoryFragment) for t in self.files.tables for f in t.fragments)

    def ask(
        self, questions: Mapping[int, Question[R]], combine: Callable[[R, R], R]
    ) -> dict[int, R]:
        if not questions:
            return {}
        answers, self._rows = dict[int, R](), []
        for rows, own in self._run(partial(_ask, questions, combine), self.fragments):
            self._rows.append(rows)
            answers = _combined(combine, answers, own)
        return answers

    def fragment_rows(self) -> list[int]:
        if not self._rows:
            self.ask({0: _nothing}, max)
        return self._rows

    def place(self, row: int) -> str:
        """Where a row of the whole table is written. Finding out takes another reading."""
        for fragment, rows in zip(self.fragments, self.fragment_rows(), strict=True):
            if row >= rows:
                row -= rows
                continue
            for piece in fragment.pieces([0]):
                if row < len(piece):
                    return piece.place(row)
                row -= len(piece)
        raise IndexError(row)


def _ask(
    questions: Mapping[int, Question[R]], combine: Callable[[R, R], R], fragment: NodeFragment
) -> tuple[int, dict[int, R]]:
    rows, answers = 0, dict[int, R]()
    for piece in fragment.pieces(questions):
        rows += len(piece)
        own = {at: question(piece, at) for at, question in questions.items()}
        answers = _combined(combine, answers, own)
    return rows, answers


def _combined(
    combine: Callable[[R, R], R], earlier: dict[int, R], later: dict[int, R]
) -> dict[int, R]:
    if not (earlier and later):
        return earlier or later
    return {at: combine(earlier[at], later[at]) for at in earlier}


def _nothing(_cells: NodeCells, _at: int) -> int:
    return 0


def _rows_of(batch: Batch, start: int, count: int) -> Batch:
    columns = {at: column[start : start + count] for at, column in batch.columns.items()}
    return Batch(columns, lambda row: batch.place(start + row))


def _first_batch(table: TableSource) -> Batch | None:
    return next(filter(len, table.batches(range(len(table.names)))), None)


def _has_rows(table: TableSource, first: TableSource) -> bool:
    """A file without rows need not match the others. One that matches is not read to find out."""
    alike = (table.names, table.is_text) == (first.names, first.is_text)
    return alike or _first_batch(table) is not None


def _first_and_types(files: NodeFiles) -> tuple[TableSource, pa.Schema]:
    """The first table with rows, and the types that hold the cells of all."""
    seen: list[TableSource] = []
    parts: list[pa.Table] = []
    for table in files.tables:
        if all(table.schema != other.schema for other in seen) and (batch := _first_batch(table)):
            seen.append(table)
            part = part_of(batch, matched_columns(table, seen[0]), seen[0].names)
            parts.append(pa.Table.from_batches([], part.schema))
    if not seen:
        raise files.empty()
    return seen[0], joined_tables(parts, seen[0].name).schema
