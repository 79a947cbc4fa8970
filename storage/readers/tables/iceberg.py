"""Iceberg tables, from a metadata file and without a catalog. Importing this needs pyiceberg."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import ManifestContent
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.metadata import TableMetadata

from graphmill.configs.errors import InputError
from graphmill.configs.times import from_microseconds
from graphmill.storage.files import Location, digest
from graphmill.storage.readers.tables.snapshot import DataFile, Snapshot, table_errors

_MICROSECONDS = {"date": 86_400_000_000, "timestamp": 1, "timestamptz": 1}


class _Files(FileIO):
    """Reads through fsspec, as every other input is read.

    Iceberg stores whole addresses. A table that was copied is read where it is now, at `root`.
    """

    def __init__(self, root: Location, written_at: str) -> None:
        super().__init__()
        self.root, self.written_at = root, _address(written_at).rstrip("/") + "/"

    def locate(self, stored: str) -> Location:
        address = _address(stored)
        if address.startswith(self.written_at):
            return self.root / address.removeprefix(self.written_at)
        return Location.of(address)

    def new_input(self, location: str) -> FsspecInputFile:
        file = self.locate(location)
        return FsspecInputFile(file.url, file.filesystem)

    def new_output(self, location: Any) -> NoReturn:
        raise PermissionError(f"{location}: graphmill only reads tables")

    delete = new_output


@dataclass(frozen=True)
class _IcebergFile(DataFile):
    metadata: TableMetadata
    files: _Files
    task: FileScanTask

    def live_rows(
        self, columns: Sequence[int], size: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        schema = self.metadata.schema()
        with table_errors(self.name, "Iceberg"):
            wanted = Schema(*(schema.fields[at] for at in columns))
            scan = ArrowScan(self.metadata, self.files, wanted, AlwaysTrue(), limit=size)
            yield from scan.to_record_batches([self.task])


def open_iceberg(file: Location) -> Snapshot:
    """The snapshot that is current in this metadata file."""
    root = file.parent.parent
    with table_errors(root.url, "Iceberg"):
        metadata = FromInputFile.table_metadata(FsspecInputFile(file.url, file.filesystem))
        files = _Files(root, metadata.location)
        table = StaticTable(("graph",), metadata, file.url, files, NoopCatalog("graph"))
        if (snapshot := table.current_snapshot()) is None:
            if metadata.current_snapshot_id is None:
                raise InputError(f"{root}: the Iceberg table is empty")
            raise ValueError(f"its snapshot {metadata.current_snapshot_id} is missing")
        ages = _file_ages(snapshot, files)
        tasks = sorted(table.scan().plan_files(), key=lambda task: ages[task.file.file_path])
        schema = metadata.schema()
        # Each file goes to a worker with the metadata, most of which is history.
        brief = metadata.model_copy(
            update={"snapshots": [], "snapshot_log": [], "metadata_log": []}
        )
        about = [str(metadata.table_uuid), str(schema), repr(metadata.name_mapping())]
        live = [_data_file(task, brief, files, about) for task in tasks]
        columns = schema_to_pyarrow(schema, include_field_ids=False)
    return Snapshot.of(root.url, "iceberg", columns, live, snapshot.snapshot_id)


def _address(stored: str) -> str:
    """Hadoop's spellings, as fsspec has them."""
    return re.sub(r"^file:(//)?", "", re.sub(r"^s3[an]://", "s3://", stored))


def _file_ages(snapshot: Any, files: _Files) -> dict[str, tuple[int, int, int]]:
    """The order in which the data files were written. A truncated manifest is refused."""
    manifests = snapshot.manifests(files)
    # pyiceberg takes a cut for the end of a file. An Avro block ends with the header's marker.
    listed = files.locate(snapshot.manifest_list).read()
    promised = int((snapshot.summary and snapshot.summary["total-data-files"]) or 0)
    if promised and listed.count(listed[-16:]) < 2:
        raise ValueError(f"{files.locate(snapshot.manifest_list).name} is truncated")
    ages = {}
    for newer, manifest in enumerate(manifests):
        stored = files.locate(manifest.manifest_path)
        if stored.info()["size"] < manifest.manifest_length:
            raise ValueError(f"{stored.name} is truncated")
        if manifest.content == ManifestContent.DATA:
            for at, entry in enumerate(manifest.fetch_manifest_entry(files)):
                ages[entry.data_file.file_path] = (entry.sequence_number or 0, -newer, at)
    return ages


def _data_file(
    task: FileScanTask, metadata: TableMetadata, files: _Files, about: list[str]
) -> DataFile:
    data, location = task.file, files.locate(task.file.file_path)
    deletes = sorted(file.file_path for file in task.delete_files)
    return _IcebergFile(
        f"{files.root} ({location.name})",
        location,
        data.file_size_in_bytes,
        data.record_count,
        digest([about, data.file_path, data.file_size_in_bytes, deletes]),
        _bounds(task, metadata.schema()),
        metadata,
        files,
        task,
    )


def _bounds(task: FileScanTask, schema: Schema) -> dict[int, tuple[datetime, datetime]]:
    bounds = {}
    ends = (task.file.lower_bounds or {}, task.file.upper_bounds or {})
    for at, field in enumerate(schema.fields):
        if unit := _MICROSECONDS.get(str(field.field_type)):
            with suppress(KeyError, OverflowError):
                first, last = (
                    from_microseconds(
                        unit * int.from_bytes(end[field.field_id], "little", signed=True)
                    )
                    for end in ends
                )
                bounds[at] = (first, last)
    return bounds
