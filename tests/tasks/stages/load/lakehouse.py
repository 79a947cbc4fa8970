"""Delta and Iceberg tables for the tests, with the deletes that their libraries cannot write."""

import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_ROARING = 1681511377


def _z85(data):
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(_Z85[word // 85**place % 85] for word in words for place in range(4, -1, -1))


def commit_to_delta(path, actions):
    commit = path / "_delta_log" / f"{DeltaTable(path).version() + 1:020}.json"
    commit.write_text("".join(json.dumps(action) + "\n" for action in actions))


def delete_by_vector(path, rows):
    """Mark these rows of each file of the last commit as deleted, as the Delta protocol says."""
    commit = max((path / "_delta_log").glob("*.json"))
    actions = []
    for add in filter(None, (json.loads(line).get("add") for line in commit.open())):
        dead = [row for row in rows if row < json.loads(add["stats"])["numRecords"]]
        if not dead:
            continue
        name = uuid.uuid4()
        data = struct.pack("<IQI", _ROARING, 1, 0) + BitMap(dead).serialize()
        content = b"\1" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
        (path / f"deletion_vector_{name}.bin").write_bytes(content)
        vector = {"storageType": "u", "pathOrInlineDv": _z85(name.bytes), "offset": 1}
        vector |= {"sizeInBytes": len(data), "cardinality": len(dead)}
        actions += [
            {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}},
            {"add": add | {"deletionVector": vector}},
        ]
    if actions:
        commit_to_delta(path, actions)


def iceberg_table(path, schema, partition=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    catalog = SqlCatalog("tests", uri=f"sqlite:///{path}.catalog")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", schema, location=f"file://{path}")
    if partition:
        with table.update_spec() as spec:
            spec.add_field(*partition)
    return table


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def delete_by_file(table, rows, content=DataFileContent.POSITION_DELETES):
    """Commit a delete file for these rows of an unpartitioned table's only data file."""
    (task,) = table.scan().plan_files()
    home, parent = table.location(), table.current_snapshot()
    snapshot, sequence = parent.snapshot_id // 2, parent.sequence_number + 1
    deletes = pa.table({"file_path": [task.file.file_path] * len(rows), "pos": rows})
    pq.write_table(deletes, f"{home}/data/deletes.parquet".removeprefix("file://"))
    file = DataFile.from_args(
        content=content,
        file_path=f"{home}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(f"{home}/data/deletes.parquet")),
    )
    manifest = table.io.new_output(f"{home}/metadata/deletes-m0.avro")
    with _DeleteManifestWriter(table.spec(), table.schema(), manifest, snapshot, "null") as writer:
        added = ManifestEntryStatus.ADDED
        writer.add(ManifestEntry.from_args(status=added, snapshot_id=snapshot, data_file=file))
    listed = table.io.new_output(f"{home}/metadata/snap-{snapshot}.avro")
    with write_manifest_list(2, listed, snapshot, parent.snapshot_id, sequence, "null") as lister:
        lister.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    new = Snapshot(
        snapshot_id=snapshot,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listed.location,
        summary=Summary(Operation.DELETE),
        schema_id=parent.schema_id,
    )
    main = SetSnapshotRefUpdate(snapshot_id=snapshot, ref_name="main", type="branch")
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=new), main))
    table.refresh()
