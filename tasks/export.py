"""Copying results out of the store, under fixed names."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.outputs import open_parquet
from graphmill.tasks import stages
from graphmill.tasks.outcome import StageResult
from graphmill.tasks.progress import Listener

if TYPE_CHECKING:
    import pyarrow as pa

Writer = Callable[[list[Location], IO[bytes]], None]


def export(
    results: Collection[StageResult], folder: Location, csv: bool, listener: Listener
) -> None:
    """Write every file in full before any replaces the one before it."""
    files = [file for result in results for file in _exported(result, csv)]
    for name, *_ in files:
        if folder.is_local and folder.filesystem.isdir((folder / name).url):
            raise InputError(f"output {folder}: cannot be written: {name} is a folder")
    try:
        with ExitStack() as replacements:
            for name, write, parts in files:
                sink = replacements.enter_context((folder / name).replacing())
                write(parts, sink)
                # A full disk must show now, while nothing has been replaced.
                sink.flush()
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"output {folder}: cannot be written: {error.strerror}") from None
    tables = [name for result in results for name in stages.stage(result.stage).exported]
    possible = {f"{name}.{kind}" for name in tables for kind in ("parquet", "csv")}
    if stale := sorted(possible.intersection(folder.children()) - {name for name, *_ in files}):
        listener.warn(
            f"output {folder}: left from an earlier run, not this one: {', '.join(stale)}"
        )


def _exported(result: StageResult, csv: bool) -> Iterator[tuple[str, Writer, list[Location]]]:
    output = result.output
    for name in stages.stage(result.stage).exported:
        if name in output.tables:
            parts = output.parts(name)
            yield f"{name}.parquet", _copy if len(parts) == 1 else _join, parts
            if csv:
                yield f"{name}.csv", _as_csv, parts
        elif name in output.manifest["files"]:
            yield name, _copy, [output.folder / name]


def _copy(parts: list[Location], sink: IO[bytes]) -> None:
    with parts[0].open() as source:
        shutil.copyfileobj(source, sink, 8 << 20)


def _join(parts: list[Location], sink: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(sink, _schema(parts)) as writer:
        for table in _row_groups(parts):
            writer.write_table(table)


def _as_csv(parts: list[Location], sink: IO[bytes]) -> None:
    from graphmill.storage.spreadsheets import write_csv

    write_csv(sink, _schema(parts), _row_groups(parts))


def _schema(parts: list[Location]) -> pa.Schema:
    with open_parquet(parts[0]) as first:
        return first.schema_arrow


def _row_groups(parts: list[Location]) -> Iterator[pa.Table]:
    for part in parts:
        with open_parquet(part) as parquet:
            yield from map(parquet.read_row_group, range(parquet.num_row_groups))
