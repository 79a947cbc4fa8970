"""Delta tables. deltalake replays the log, and Arrow reads the files that it finds live.

deltalake's own scan gives rows in any order, and in one process. The order decides which weight a
repeated edge keeps, and single files can be cached and sent to workers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.extras import import_extra
from graphmill.storage.faults import reading
from graphmill.storage.files import Location, digest
from graphmill.storage.readers.buffers import to_arrow, to_numpy, whole
from graphmill.storage.readers.tables.snapshot import DataFile, Snapshot, table_errors
from graphmill.storage.readers.tables.source import BATCH_ROWS

# The protocol forbids reading a table that has any other reader feature.
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_PHYSICAL_NAME, _ID = b"delta.columnMapping.physicalName", b"delta.columnMapping.id"


@dataclass(frozen=True)
class _DeltaFile(DataFile):
    """`mapping` says how the file names its columns: none, name or id."""

    schema: pa.Schema
    mapping: str
    partition: Mapping[str, Any]
    deleted: NDArray[np.intp]

    def live_rows(
        self, columns: Sequence[int], size: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        fields = [self.schema[at] for at in columns]
        with table_errors(self.name, "Delta"), self.location.open() as raw:
            # Spark's INT96 times overflow nanoseconds after the year 2262.
            file = pq.ParquetFile(raw, coerce_int96_timestamp_unit="us")
            stored = [self._stored_name(field, file.schema_arrow) for field in fields]
            live = np.ones(file.metadata.num_rows, np.bool_)
            live[self.deleted] = False
            for batch in file.iter_batches(size or BATCH_ROWS, columns=[*{*filter(None, stored)}]):
                batch.validate(full=True)
                cells = [self._cells(*pair, batch) for pair in zip(fields, stored, strict=True)]
                rows = pa.record_batch(cells, [field.name for field in fields])
                kept, live = np.split(live, [batch.num_rows])
                yield rows if kept.all() else rows.filter(to_arrow(kept))

    def _stored_name(self, field: pa.Field, stored: pa.Schema) -> str | None:
        """None for a partition column, and for one that was added after the file was written."""
        if field.name in self.partition:
            return None
        if self.mapping == "id":
            by_id = {(f.metadata or {}).get(b"PARQUET:field_id"): f.name for f in stored}
            return by_id.get(field.metadata[_ID])
        by_name = {name.lower(): name for name in stored.names}
        return by_name.get(_physical_name(field, self.mapping).lower())

    def _cells(self, field: pa.Field, stored: str | None, batch: pa.RecordBatch) -> pa.Array:
        if stored is None:
            return pa.repeat(pa.scalar(self.partition.get(field.name), field.type), batch.num_rows)
        cells = batch.column(stored)
        if pa.types.is_struct(field.type) and self.mapping != "none":
            names = {_physical_name(inner, self.mapping): inner.name for inner in field.type}
            renamed = [names.get(inner.name, inner.name) for inner in cells.type]
            return pa.StructArray.from_arrays(cells.flatten(), renamed, mask=cells.is_null())
        return cells if pa.types.is_nested(field.type) else cells.cast(field.type, safe=False)


def open_delta(commit: Location) -> Snapshot:
    """The version that this file of the log committed."""
    root, version = commit.parent.parent, int(commit.name.partition(".")[0])
    deltalake = import_extra("deltalake", "delta", root.url, "a Delta table")
    with table_errors(root.url, "Delta"):
        _require_whole(commit)
        table = deltalake.DeltaTable(root.url, version=version)
        if unknown := set(table.protocol().reader_features or ()) - _FEATURES:
            raise InputError(
                f"{root}: graphmill cannot read a Delta table with {', '.join(sorted(unknown))}"
            )
        schema = pa.schema(table.schema().to_arrow())
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
        # Its own flattening fails if only some files have a deletion vector.
        actions = pa.table(table.get_add_actions()).flatten().to_pylist()
        has_vectors = any(add.get("deletion_vector.storageType") for add in actions)
        deleted = _deleted_rows(table) if has_vectors else {}
        partitioned = table.metadata().partition_columns
        about = [table.metadata().id, table.schema().to_json(), mapping]
        files: list[DataFile] = []
        for add in sorted(actions, key=lambda add: (add["modification_time"], add["path"])):
            path = unquote(add["path"])
            location = Location.of(path) if "://" in path or path[0] == "/" else root / path
            partition = {name: add[f"partition.{name}"] for name in partitioned}
            vector = [value for name, value in add.items() if name.startswith("deletion_vector.")]
            files.append(
                _DeltaFile(
                    f"{root} ({location.name})",
                    location,
                    add["size_bytes"],
                    add.get("num_records") or add["size_bytes"] // 4,
                    digest([about, path, add["size_bytes"], repr(partition), repr(vector)]),
                    _bounds(add, schema, mapping),
                    schema,
                    mapping,
                    partition,
                    deleted[path] if any(vector) else np.empty(0, np.intp),
                )
            )
    return Snapshot.of(root.url, "delta", schema, files, version)


def _require_whole(commit: Location) -> None:
    """deltalake takes an empty commit for one that changes nothing."""
    with reading(commit.url):
        if not commit.read().rstrip().endswith(b"}"):
            raise InputError(f"{commit}: the Delta table's last commit is truncated")


def _physical_name(field: pa.Field, mapping: str) -> str:
    return str(field.name if mapping == "none" else field.metadata[_PHYSICAL_NAME].decode())


def _deleted_rows(table: Any) -> dict[str, NDArray[np.intp]]:
    """By the data file's address, and by its path within the table, as the log may give either."""
    root, deleted = unquote(table.table_uri).rstrip("/") + "/", {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for file, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
            rows, address = np.flatnonzero(~to_numpy(whole(mask.values))), unquote(file.as_py())
            deleted[address] = deleted[address.removeprefix(root)] = rows
    return deleted


def _bounds(
    add: Mapping[str, Any], schema: pa.Schema, mapping: str
) -> dict[int, tuple[datetime, datetime]]:
    bounds = {}
    for at, field in enumerate(schema):
        value, stored = add.get(f"partition.{field.name}"), _physical_name(field, mapping)
        first, last = (value or add.get(f"{end}.{stored}") for end in ("min", "max"))
        if isinstance(first, date) and isinstance(last, date) and last.year < date.max.year:
            # The log cuts its times to milliseconds.
            bounds[at] = (_moment(first), _moment(last) + timedelta(milliseconds=1))
    return bounds


def _moment(value: date) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
