"""Copying results out of the store, under fixed names, with a manifest that is written last."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.parquet import ParquetTable
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult

if TYPE_CHECKING:
    import pyarrow as pa


MANIFEST = "manifest.json"
COMPARISON = "comparison"
_PIECE_BYTES = 32 << 20
Files = dict[str, Callable[[IO[bytes]], None]]


@dataclass(frozen=True)
class _TableFile:
    """Writes a stored table, a batch at a time."""

    name: str
    table: ParquetTable
    csv: bool
    # The list that a ranking replaces.
    previous: ParquetTable | None = None

    def __call__(self, sink: IO[bytes]) -> None:
        if self.previous is not None:
            from graphmill.tasks.runtime.previous import with_previous_ranks

            _write_tables(*with_previous_ranks(self.table, self.previous), self.csv, sink)
        elif self.csv or len(self.table.files) > 1:
            _write_tables(self.table.schema, _pieces(self.table), self.csv, sink)
        else:
            _copy(self.table.files[0], sink)


def stage_files(result: StageResult, names: Collection[str], csv: bool) -> Files:
    """How to write those of a stage's tables and files that it has."""
    output = result.output
    files: Files = {}
    for name in names:
        if name in output.tables:
            files[f"{name}.parquet"] = _TableFile(name, output.table(name), csv=False)
            if csv:
                files[f"{name}.csv"] = _TableFile(name, output.table(name), csv=True)
        elif name in output.manifest["files"]:
            files[name] = partial(_copy, output.folder / name)
    return files


def table_files(name: str, table: pa.Table, csv: bool) -> Files:
    import pyarrow.parquet as pq

    from graphmill.storage.spreadsheets import write_csv

    files: Files = {f"{name}.parquet": partial(pq.write_table, table)}
    if csv:
        files[f"{name}.csv"] = lambda sink: write_csv(sink, table.schema, [table])
    return files


def export(
    files: Files, folder: Location, run: str | None, inputs: Collection[str], listener: Listener
) -> None:
    """Replace the folder's files. While it has a manifest, those that it lists are of one run."""
    for name in (*files, MANIFEST):
        if folder.is_local and folder.filesystem.isdir((folder / name).url):
            raise InputError(f"output {folder}: cannot be written: {name} is a folder")
    try:
        with listener.running("output"), _locked(folder):
            files, earlier = _compared(files, folder), _listed_in(folder / MANIFEST)
            present, paths = folder.children(), set(map(os.path.realpath, inputs))
            read = {name for name in present if os.path.realpath((folder / name).url) in paths}
            if clash := read.intersection(files):
                raise InputError(
                    f"output {folder}: {clash.pop()} is an input, and would be overwritten; "
                    "choose another folder"
                )
            ours = {*_fixed_names(), *(earlier or ())}
            folder.remove_pending({*ours, *files, MANIFEST})
            stale = sorted(ours.intersection(present) - {*files, *read})
            _replace(files, folder, None if earlier is None else {"run": run, "stale": stale})
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"output {folder}: cannot be written: {error.strerror}") from None
    if earlier is None:
        listener.warn(f"output {folder}: its {MANIFEST} is not graphmill's, and is left as it is")
    if stale:
        listener.warn(
            f"output {folder}: left from an earlier run, not this one: {', '.join(stale)}"
        )


def _compared(files: Files, folder: Location) -> Files:
    """A ranking that replaces another gains `previous_rank`, and the other is kept beside it."""
    kept: Files = {}
    compared = dict(files)
    for name, file in files.items():
        if isinstance(file, _TableFile) and file.name == "ranking" and not file.csv:
            from graphmill.tasks.runtime.previous import previous_list, write_previous

            if (previous := previous_list(file.table, folder / name)) is not None:
                kept[f"previous_{name}"] = partial(write_previous, previous)
                compared[name] = replace(file, previous=previous)
                if (as_csv := name.replace(".parquet", ".csv")) in files:
                    compared[as_csv] = replace(file, previous=previous, csv=True)
    # The old list is put in its new place first, so a kill between the two cannot lose it.
    return kept | compared


def _replace(files: Files, folder: Location, manifest: Mapping[str, object] | None) -> None:
    """Write every file in full before any replaces the one before it."""
    with ExitStack() as held:
        pending = {}
        # Whoever sees the new report must find the new tables, so it goes last.
        for name in sorted(files, key=lambda name: name.endswith(".html")):
            pending[name] = held.enter_context((folder / name).pending())
            with pending[name].open("wb") as sink:
                files[name](sink)
        if manifest is not None:
            checksums = {name: file.checksum() for name, file in pending.items()}
            pending[MANIFEST] = held.enter_context((folder / MANIFEST).pending())
            with pending[MANIFEST].open("wb") as sink:
                sink.write(json.dumps({**manifest, "files": checksums}, indent=1).encode())
            (folder / MANIFEST).remove()
        for name, file in pending.items():
            file.move_to(folder / name)


def _listed_in(manifest: Location) -> list[str] | None:
    """The names that an earlier export wrote or found stale. None if the file is not ours."""
    try:
        stored = manifest.read_json()
        return [*stored["files"], *stored["stale"]]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        return None


def _fixed_names() -> Iterator[str]:
    """Every name that a run can write."""
    yield from (f"{COMPARISON}.parquet", f"{COMPARISON}.csv", "previous_ranking.parquet")
    for stage in registry.stages().values():
        for name in (*stage.exported, *stage.exported_alone):
            yield from [name] if "." in name else [f"{name}.parquet", f"{name}.csv"]


@contextmanager
def _locked(folder: Location) -> Iterator[None]:
    """Exports to one folder take turns, where its file system has locks."""
    with ExitStack() as held:
        if folder.is_local:
            os.makedirs(folder.url, exist_ok=True)
            descriptor = os.open(folder.url, os.O_RDONLY)
            held.callback(os.close, descriptor)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _copy(file: Location, sink: IO[bytes]) -> None:
    with file.open() as source:
        shutil.copyfileobj(source, sink, 8 << 20)


def _write_tables(
    schema: pa.Schema, tables: Iterable[pa.Table], csv: bool, sink: IO[bytes]
) -> None:
    import pyarrow.parquet as pq

    from graphmill.storage.spreadsheets import write_csv

    if csv:
        write_csv(sink, schema, tables)
        return
    with pq.ParquetWriter(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _pieces(table: ParquetTable) -> Iterator[pa.Table]:
    import pyarrow as pa

    size = max(1, _PIECE_BYTES // table.row_bytes())
    for batch in table.batches(size=size):
        yield pa.Table.from_batches([batch])
