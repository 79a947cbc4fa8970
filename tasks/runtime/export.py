"""Copying results out of the store, under fixed names, with a manifest that is written last."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.outputs import open_parquet
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult

if TYPE_CHECKING:
    import pyarrow as pa


MANIFEST = "manifest.json"
COMPARISON = "comparison"
Files = dict[str, Callable[[IO[bytes]], None]]


def stage_files(result: StageResult, names: Collection[str], csv: bool) -> Files:
    """How to write those of a stage's tables and files that it has."""
    output = result.output
    files: Files = {}
    for name in names:
        if name in output.tables:
            parts = output.parts(name)
            files[f"{name}.parquet"] = partial(_copy if len(parts) == 1 else _join, parts)
            if csv:
                files[f"{name}.csv"] = partial(_as_csv, parts)
        elif name in output.manifest["files"]:
            files[name] = partial(_copy, [output.folder / name])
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
            earlier = _listed_in(folder / MANIFEST)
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
    yield from (f"{COMPARISON}.parquet", f"{COMPARISON}.csv")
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
