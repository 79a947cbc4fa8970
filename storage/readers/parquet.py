"""Edges from Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers import names
from graphmill.storage.readers.buffers import first_true, to_numpy, whole
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.model import EdgeFile, Edges, Piece
from graphmill.storage.readers.values import Place, ids, numbers

BATCH_ROWS = 1 << 19
PIECE_ROWS = 1 << 22


@contextmanager
def open_parquet(source: InputFile) -> Iterator[pq.ParquetFile]:
    if source.codec:
        raise InputError(f"{source.name}: unpack it first; Parquet has compression of its own")
    with source.open() as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError):
                raise
            raise InputError(
                f"{source.name}: truncated, damaged or not Parquet ({error})"
            ) from error


def row_place(source: InputFile, first: int = 0) -> Place:
    return lambda row: f"{source.name}, row {first + row + 1}"


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def read_parquet(
    source: InputFile, settings: LoadSettings, declared: InputFile | None = None
) -> EdgeFile:
    with open_parquet(source) as file:
        schema = file.schema_arrow
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
    measures = (
        pa.types.is_floating,
        pa.types.is_temporal,
        pa.types.is_decimal,
        pa.types.is_boolean,
    )
    not_ids = [at for at, kind in enumerate(schema.types) if any(test(kind) for test in measures)]
    chosen = names.edge_columns(schema.names, settings, source.name, not_ids=not_ids)
    columns = chosen.named(schema.names)
    pieces: list[Piece] = []
    start = first_row = rows = 0
    for at, (count, _) in enumerate(sizes):
        rows += count
        if rows - first_row >= PIECE_ROWS or at == len(sizes) - 1:
            pieces.append(partial(_read_groups, source, columns, range(start, at + 1), first_row))
            start, first_row = at + 1, rows
    memory = 56 * rows + 2 * sum(size for _, size in sizes)
    edges = EdgeFile(source.name, "parquet", pieces, memory, "weight" in columns, columns=columns)
    return edges if declared is None else _with_declared(edges, declared)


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


def _read_groups(
    source: InputFile, columns: dict[str, str], groups: range, first_row: int, threads: int
) -> Iterator[Edges]:
    with open_parquet(source) as file:
        wanted = list(dict.fromkeys(columns.values()))
        for batch in file.iter_batches(BATCH_ROWS, list(groups), wanted, use_threads=threads > 1):
            batch.validate(full=True)
            place = row_place(source, first_row)
            yield Edges(
                ids(batch.column(columns["src"]), "the source", place),
                ids(batch.column(columns["dst"]), "the target", place),
                _weights(batch.column(columns["weight"]), place) if "weight" in columns else None,
                place,
            )
            first_row += batch.num_rows


def _weights(column: pa.Array, place: Place) -> NDArray[np.float64]:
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
