"""Copying results out of the store, under fixed names."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.outputs import open_parquet
from graphmill.tasks import stages
from graphmill.tasks.outcome import StageResult


def export(results: Iterable[StageResult], folder: Location) -> None:
    """Write every file in full before any replaces the one before it."""
    try:
        with ExitStack() as replacements:
            for result in results:
                for name, parts in _exported(result).items():
                    _join(parts, replacements.enter_context((folder / name).replacing()))
    except (NotADirectoryError, FileExistsError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"output {folder}: cannot be written: {error.strerror}") from None


def _exported(result: StageResult) -> dict[str, list[Location]]:
    output, files = result.output, {}
    for name in stages.stage(result.stage).exported:
        if name in output.tables:
            files[f"{name}.parquet"] = output.parts(name)
        elif name in output.manifest["files"]:
            files[name] = [output.folder / name]
    return files


def _join(parts: list[Location], sink: IO[bytes]) -> None:
    if len(parts) == 1:
        with parts[0].open() as source:
            shutil.copyfileobj(source, sink, 8 << 20)
    else:
        import pyarrow.parquet as pq

        with open_parquet(parts[0]) as first:
            schema = first.schema_arrow
        with pq.ParquetWriter(sink, schema) as writer:
            for part in parts:
                with open_parquet(part) as parquet:
                    for group in range(parquet.num_row_groups):
                        writer.write_table(parquet.read_row_group(group))
    # A full disk must show now, while nothing has been replaced.
    sink.flush()
