"""Any table as edges: the one place where its columns are chosen and its cells are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_numpy
from graphmill.storage.readers.model import EdgeFile, Edges, Piece
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.amounts import WeightFormat
from graphmill.storage.readers.tables.edge_columns import EdgeColumns, edge_columns
from graphmill.storage.readers.tables.hive import folder_columns, with_folder_columns
from graphmill.storage.readers.tables.nulls import AMONG_NUMBERS, is_null, is_null_id, with_nulls
from graphmill.storage.readers.tables.source import Batch, Fragment, TableSource
from graphmill.storage.readers.time_formats import COMPACT_HOURS
from graphmill.storage.readers.times import TimeFilter
from graphmill.storage.readers.values import (
    Place,
    decoded,
    ids,
    is_string,
    matches,
    plain_integers,
    show,
)

_ENDS = ("the source", "the target")


@dataclass(frozen=True)
class EdgeConverter:
    """`nulls` are the spellings of null in each end. `direction` is Gephi's column and its word."""

    columns: EdgeColumns
    time_filter: TimeFilter
    weights: WeightFormat
    nulls: tuple[tuple[str, ...], tuple[str, ...]]
    drop_missing: bool
    has_quotes: bool
    direction: tuple[int, str] | None

    @property
    def wanted(self) -> list[int]:
        chosen = [*vars(self.columns).values(), self.direction[0] if self.direction else None]
        return list(dict.fromkeys(at for at in chosen if at is not None))

    def __call__(self, batch: Batch) -> Edges:
        at, entries = self.columns, len(batch)
        if self.drop_missing:
            ends = zip((at.src, at.dst), self.nulls, strict=True)
            no_src, no_dst = (is_null_id(batch.columns[end], nulls) for end, nulls in ends)
            batch = batch.without(no_src | no_dst)
        time = None if at.time is None else batch.columns[at.time]
        rows = self.time_filter.apply(time, len(batch), batch.place)
        if self.direction is not None:
            column, word = self.direction
            _require_direction(rows.take(batch.columns[column]), word, rows.place)
        src = self.end(0, rows.take(batch.columns[at.src]), rows.place)
        dst = self.end(1, rows.take(batch.columns[at.dst]), rows.place)
        weight = None
        if at.weight is not None:
            weight = self.weights.read(rows.take(batch.columns[at.weight]), rows.place)
        dropped = entries - len(batch)
        return Edges(src, dst, weight, rows.place, entries, rows.span, rows.time, dropped)

    def end(self, which: int, column: pa.Array, place: Place) -> pa.Array:
        """The sources (0) or the targets (1) as ids."""
        column, what = decoded(column), _ENDS[which]
        if column.type == pa.string() and not column.null_count:
            integers = plain_integers(column)
            column = column if integers is None else integers
        if (row := first_true(is_null_id(column, self.nulls[which]))) is not None:
            cell = column[row].as_py()
            cause = "is empty" if cell in (None, "") else f"is {cell}, which stands for null"
            raise InputError(
                f"{place(row)}: {what} {cause}; --missing-ends drop leaves such rows out"
            )
        if column.type != pa.string():
            return ids(column, what, place)
        if self.has_quotes and (row := first_true(_spans_lines(column))) is not None:
            raise InputError(f"{place(row)}: a quote is not closed on this line")
        return column


@dataclass(frozen=True)
class TablePiece:
    fragment: Fragment
    converter: EdgeConverter

    def __call__(self, threads: int) -> Iterator[Edges]:
        return self.fragment.map(self.converter, self.converter.wanted, threads)


def table_edges(
    table: TableSource, settings: LoadSettings, like: EdgeFile | None = None
) -> EdgeFile:
    """`like` is an earlier file of the same graph, whose columns are looked for by name."""
    if not table.names and not table.fragments:
        return EdgeFile(table.name, table.format, [], 0, weighted=False)
    table = _with_folders(table, settings)
    warnings = list(table.warnings)
    time_filter = TimeFilter.of(table, settings, like.columns.get("time") if like else None)
    if time_filter.format == COMPACT_HOURS and settings.time_format is None:
        warnings.append(
            f"{table.name}: took its times for hours written as {COMPACT_HOURS}; if they are Unix "
            "times, give --time-format seconds"
        )
    columns = edge_columns(table, settings, time_filter.column, like, warnings)
    direction = _gephi_direction(table, columns) if settings.directed is None else None
    spaces = tuple(names.id_space(table.names[at]) for at in (columns.src, columns.dst))
    bipartite = all(spaces) and spaces[0] != spaces[1]
    samples = [_text_sample(table, at) for at in (columns.src, columns.dst)]
    converter = EdgeConverter(
        columns,
        time_filter,
        WeightFormat.of(table, columns.weight, settings),
        _null_spellings(samples, settings, bipartite or settings.bipartite),
        settings.missing_ends == "drop",
        table.is_text and table.format != "jsonl",
        direction,
    )
    # Dropped rows are counted whatever their time, so then no fragment is skipped.
    if time_filter.column is not None and time_filter.window and not converter.drop_missing:
        table = table.within(time_filter.column, time_filter.window)
    return EdgeFile(
        table.name,
        table.format,
        [TablePiece(fragment, converter) for fragment in table.fragments],
        table.memory,
        weighted=columns.weight is not None,
        directed=direction[1] == "directed" if direction else None,
        bipartite=bipartite,
        columns=columns.named(table.names),
        header=tuple(table.names[: table.own_width]) if table.has_header else (),
        id_spaces=spaces if all(spaces) else (),
        currency=converter.weights.currency,
        null_ends=converter.nulls,
        shows_null_words=any(s is not None and is_null(s, AMONG_NUMBERS).any() for s in samples),
        warnings=warnings,
    )


def with_common_nulls(files: Sequence[EdgeFile]) -> list[EdgeFile]:
    """Among one file's integers NA is a name, if another file's ids are names.

    Files that show no such word stay as they are, so that their parsed copies serve any neighbours.
    """
    stated = {file.null_ends for file in files if file.null_ends}
    if len(stated) < 2:
        return list(files)
    src, dst = (min(spellings, key=len) for spellings in zip(*stated, strict=True))

    def changed(piece: Piece) -> Piece:
        if not isinstance(piece, TablePiece):
            return piece
        return replace(piece, converter=replace(piece.converter, nulls=(src, dst)))

    return [
        replace(file, pieces=[*map(changed, file.pieces)], null_ends=(src, dst))
        if file.shows_null_words
        else file
        for file in files
    ]


def _with_folders(table: TableSource, settings: LoadSettings) -> TableSource:
    """A folder's key is a column if an option names it, or if it is the missing end."""
    wanted = [settings.src, settings.dst, settings.weight]
    if names.endpoints(table.names) is None:
        titles = [*table.names, *folder_columns(table)]
        pair = names.endpoints(titles) or ()
        if min(pair, default=len(titles)) < len(table.names):
            wanted += [titles[at] for at in pair]
    return with_folder_columns(table, wanted)


def _text_sample(table: TableSource, column: int) -> pa.Array | None:
    kind = table.schema.types[column]
    if not is_string(getattr(kind, "value_type", kind)) or pa.types.is_nested(kind):
        return None
    return decoded(table.sample(column)).cast(pa.string())


def _null_spellings(
    samples: Sequence[pa.Array | None], settings: LoadSettings, bipartite: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """NA is null in an id space whose first ids are otherwise all integers."""
    among_numbers = (*settings.nulls, *AMONG_NUMBERS)
    given = [None if s is None else with_nulls(s, among_numbers).drop_null() for s in samples]
    numeric = [some is None or plain_integers(some) is not None for some in given]
    seen = [set() if some is None else set(some.to_pylist()) for some in given]
    # Cards by name may pay merchants by number, whose NULL is then one of the rows to drop.
    apart = bipartite or (settings.missing_ends == "drop" and seen[0].isdisjoint(seen[1]))
    if not apart or any(some is not None and not len(some) for some in given):
        numeric = [all(numeric)] * 2
    src, dst = (among_numbers if each else settings.nulls for each in numeric)
    return src, dst


def _gephi_direction(table: TableSource, columns: EdgeColumns) -> tuple[int, str] | None:
    for at, name in enumerate(table.names):
        if names.plain(name) == "type" and at not in vars(columns).values():
            sample = _text_sample(table, at)
            words = [] if sample is None else with_nulls(sample, ()).drop_null()
            if len(words) and matches(words, "(?i)(un)?directed").all():
                return at, str(words[0]).lower()
    return None


def _require_direction(column: pa.Array, word: str, place: Place) -> None:
    column = decoded(column).cast(pa.string())
    others = [w for w in column.unique().to_pylist() if w and w.lower() != word]
    if others:
        raise InputError(
            f"{place(pc.index(column, others[0]).as_py())}: its Type is {show(others[0])}, but the "
            f"first edge is {word}: give --directed or --undirected"
        )


def _spans_lines(strings: pa.Array) -> NDArray[np.bool_]:
    data = strings.buffers()[2]
    if data is None or not (np.frombuffer(data, np.uint8) == ord("\n")).any():
        return np.zeros(0, np.bool_)
    return to_numpy(pc.match_substring(strings, "\n"))
