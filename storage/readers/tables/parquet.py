"""Edges from Parquet."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.times import Window, from_microseconds
from graphmill.storage.faults import is_decoding_error
from graphmill.storage.readers.buffers import first_true, to_numpy, whole
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.model import EdgeFile, Edges, Piece
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.times import TimeFilter
from graphmill.storage.readers.values import Place, ids, numbers

BATCH_ROWS = 1 << 19
PIECE_ROWS = 1 << 22
_TICKS = {"milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


@contextmanager
def open_parquet(source: InputFile) -> Iterator[pq.ParquetFile]:
    if source.codec:
        raise InputError(f"{source.name}: unpack it first; Parquet has compression of its own")
    with source.open() as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            from_the_source = isinstance(error, OSError) and not is_decoding_error(error)
            if from_the_source or isinstance(error, MemoryError):
                raise
            raise InputError(
                f"{source.name}: truncated, damaged or not Parquet ({error})"
            ) from error


def row_place(source: InputFile, first: int = 0) -> Place:
    return lambda row: f"{source.name}, row {first + row + 1}"


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


@dataclass(frozen=True)
class RowGroups:
    """A piece: some row groups that follow each other. `plain` says that its ids are integers or
    strings, and its other columns numbers, strings or timestamps."""

    source: InputFile
    columns: dict[str, str]
    time_filter: TimeFilter
    plain: bool
    groups: range
    first_row: int

    def __call__(self, threads: int) -> Iterator[Edges]:
        columns, first_row = self.columns, self.first_row
        with open_parquet(self.source) as file:
            wanted, groups = list(dict.fromkeys(columns.values())), list(self.groups)
            for batch in file.iter_batches(BATCH_ROWS, groups, wanted, use_threads=threads > 1):
                batch.validate(full=True)
                cells = {role: batch.column(name) for role, name in columns.items()}
                place = row_place(self.source, first_row)
                filtered = self.time_filter.apply(cells.pop("time", None), batch.num_rows, place)
                cells = {role: filtered.take(column) for role, column in cells.items()}
                yield Edges(
                    ids(cells["src"], "the source", filtered.place),
                    ids(cells["dst"], "the target", filtered.place),
                    weights(cells["weight"], filtered.place) if "weight" in cells else None,
                    filtered.place,
                    batch.num_rows,
                    filtered.span,
                )
                first_row += batch.num_rows


def read_parquet(
    source: InputFile, settings: LoadSettings, declared: InputFile | None = None
) -> EdgeFile:
    with open_parquet(source) as file:
        schema = file.schema_arrow
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    measures = (
        pa.types.is_floating,
        pa.types.is_temporal,
        pa.types.is_decimal,
        pa.types.is_boolean,
    )
    not_ids = [at for at, kind in enumerate(schema.types) if any(test(kind) for test in measures)]
    time_filter = TimeFilter.of(source.name, schema.names, settings, source.name)
    chosen = names.edge_columns(
        schema.names, settings, source.name, not_ids=not_ids, time=time_filter.column
    )
    columns = chosen.named(schema.names)
    plain = all(
        _is_plain(schema.types[at], role) for role, at in vars(chosen).items() if at is not None
    )
    needed = [
        at for at, group in enumerate(groups) if _may_overlap(group, columns, time_filter.window)
    ]
    starts = [0, *accumulate(group.num_rows for group in groups)]
    pieces: list[Piece] = [
        RowGroups(source, columns, time_filter, plain, run, starts[run.start])
        for run in _runs(needed, starts)
    ]
    memory = sum(56 * groups[at].num_rows + 2 * groups[at].total_byte_size for at in needed)
    edges = EdgeFile(source.name, "parquet", pieces, memory, "weight" in columns, columns=columns)
    return edges if declared is None else _with_declared(edges, declared)


def _is_plain(kind: pa.DataType, role: str) -> bool:
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()):
        return True
    return role not in ("src", "dst") and (
        kind in (pa.float32(), pa.float64()) or pa.types.is_timestamp(kind)
    )


def _may_overlap(group: pq.RowGroupMetaData, columns: dict[str, str], window: Window) -> bool:
    """False if the group's statistics put all of its timestamps outside the window."""
    if not window or "time" not in columns:
        return True
    chunks = map(group.column, range(group.num_columns))
    known = next((c.statistics for c in chunks if c.path_in_schema == columns["time"]), None)
    if known is None or not known.has_min_max or known.logical_type.type != "TIMESTAMP":
        return True
    per_second = _TICKS[json.loads(known.logical_type.to_json())["timeUnit"]]
    first, last = (raw * 10**6 // per_second for raw in (known.min_raw, known.max_raw))
    try:
        return window.meets(from_microseconds(first), from_microseconds(last))
    except OverflowError:
        return True


def _runs(groups: list[int], starts: list[int]) -> list[range]:
    """The groups as runs of neighbours, each of about a piece's rows."""
    runs: list[range] = []
    for at in groups:
        if runs and runs[-1].stop == at and starts[at] - starts[runs[-1].start] < PIECE_ROWS:
            runs[-1] = range(runs[-1].start, at + 1)
        else:
            runs.append(range(at, at + 1))
    return runs


def _with_declared(edges: EdgeFile, source: InputFile) -> EdgeFile:
    with open_parquet(source) as file:
        table = file.read()
    if "id" not in table.column_names:
        raise InputError(f"{source.name}: has no column 'id'")
    sides = [table]
    if "side" in table.column_names:
        on_dst = np.array(table["side"].to_pylist()) == "dst"
        sides = [table.filter(~on_dst), table.filter(on_dst)]
    declared = tuple(ids(whole(side["id"]), "the id", row_place(source)) for side in sides)
    return replace(edges, declared=declared)


def weights(column: pa.Array, place: Place) -> NDArray[np.float64]:
    if column.null_count:
        raise InputError(
            f"{place(first_true(to_numpy(column.is_null())) or 0)}: the weight is empty"
        )
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return numbers(column.cast(pa.string()), "the weight", place)
    if not is_numeric(column.type):
        raise InputError(f"{place(0)}: the weight has type {column.type}, which is not a number")
    values = to_numpy(column.cast(pa.float64(), safe=False))
    if (row := first_true(~np.isfinite(values))) is not None:
        raise InputError(f"{place(row)}: the weight {values[row]} is not a finite number")
    return values
