"""Delta and Iceberg tables, against their own libraries' scans."""

import json
import random
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import DataFileContent
from pyiceberg.transforms import IdentityTransform

from graphmill.configs.errors import InputError
from graphmill.tasks.cluster.cluster import Cluster
from tests.tasks.stages.load import lakehouse, writers

VECTORS = {"delta.enableDeletionVectors": "true"}
TRIANGLE = pa.table({"src": [1, 2, 3], "dst": [2, 3, 1], "weight": [1.0, 2.0, 3.0]})
TAIL = pa.table({"src": [3], "dst": [4], "weight": [4.0]})


def random_rows(rng, ids):
    src, dst, _ = zip(*writers.random_edges(rng, ids), strict=True)
    return pa.table({"src": src, "dst": dst, "weight": [float(rng.randint(1, 9)) for _ in src]})


def summed(rows):
    sums = {}
    for row in rows.to_pylist():
        if row["src"] != row["dst"]:
            sums[row["src"], row["dst"]] = sums.get((row["src"], row["dst"]), 0) + row["weight"]
    return sums


def some_ids(rng):
    return rng.choice([list(range(8)), ["a b", "x/y", "50%", "é", "k=v", "q"]])


@pytest.fixture(params=["delta", "iceberg"])
def create(request, tmp_path):
    """`create(rows)` gives a table's folder, and a function that appends to the table."""

    def make(rows, name="table"):
        path = tmp_path / name
        if request.param == "delta":

            def append(more):
                write_deltalake(path, more, mode="append")
        else:
            append = lakehouse.iceberg_table(path, rows.schema).append
        append(rows)
        return path, append

    make.format = request.param
    return make


@pytest.mark.parametrize("seed", range(8))
def test_delta_gives_the_live_rows(load, tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "a table"
    ids = some_ids(rng)
    mapping = {"delta.columnMapping.mode": ["none", "name", "id", "none"][seed // 2]}
    options = {"partition_by": ["src"] if seed % 2 else None}
    write_deltalake(path, random_rows(rng, ids), configuration=VECTORS | mapping, **options)
    write_deltalake(path, random_rows(rng, ids), mode=rng.choice(["append", "overwrite"]))
    DeltaTable(path).delete("weight = 3")
    DeltaTable(path).create_checkpoint()
    write_deltalake(path, random_rows(rng, ids), mode="append")
    before = pa.table(DeltaTable(path).scan())
    lakehouse.delete_by_vector(path, [0, 2, 5])
    live = pa.table(DeltaTable(path).scan())
    assert live.num_rows < before.num_rows
    graph = load(path, directed=True, duplicates="sum")
    assert graph.edges == summed(live)
    assert graph.metrics["format"] == "delta"
    assert graph.metrics["versions"] == {"edges": DeltaTable(path).version()}


@pytest.mark.parametrize("seed", range(4))
def test_iceberg_gives_the_live_rows(load, tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "table"
    ids = some_ids(rng)
    rows = random_rows(rng, ids)
    table = lakehouse.iceberg_table(path, rows.schema)
    table.append(rows)
    table.overwrite(rows := random_rows(rng, ids))
    lakehouse.delete_by_file(table, [0, 2])
    more = random_rows(rng, ids)
    table.append(more)
    with table.update_schema() as schema:
        schema.rename_column("src", "source")
        schema.rename_column("dst", "target")
    graph = load(path, directed=True, duplicates="sum")
    assert graph.edges == summed(pa.concat_tables([rows[1:2], rows[3:], more]))
    assert graph.metrics["format"] == "iceberg"
    assert graph.metrics["versions"] == {"edges": table.current_snapshot().snapshot_id}


def test_iceberg_partitions(load, tmp_path):
    table = lakehouse.iceberg_table(tmp_path / "t", TRIANGLE.schema, ("src", IdentityTransform()))
    table.append(TRIANGLE)
    table.delete("src = 2")
    assert load(tmp_path / "t").edges == {(1, 2): 1.0, (1, 3): 3.0}


def test_equality_deletes_are_refused(load, tmp_path):
    table = lakehouse.iceberg_table(tmp_path / "t", TRIANGLE.schema)
    table.append(TRIANGLE)
    lakehouse.delete_by_file(table, [0], DataFileContent.EQUALITY_DELETES)
    with pytest.raises(InputError, match=r"Iceberg table .* equality deletes"):
        load(tmp_path / "t")


def test_the_oldest_row_is_the_first(load, create):
    path, append = create(TRIANGLE)
    for weight in (7.0, 8.0, 9.0):
        append(pa.table({"src": [1, 3], "dst": [2, 4], "weight": [weight] * 2}))
    assert load(path).edges == {(1, 2): 1.0, (2, 3): 2.0, (1, 3): 3.0, (3, 4): 7.0}


def test_a_new_version_is_a_new_key_and_parses_only_its_file(run_stage, create):
    path, append = create(TRIANGLE)
    first = run_stage("load", str(path))
    assert run_stage("load", str(path)).cached
    append(TAIL)
    second = run_stage("load", str(path))
    assert (first.metrics["edges"], second.metrics["edges"], second.cached) == (3, 4, False)
    assert (second.metrics["files"], second.metrics["parsed_files"]) == (2, 1)


def test_resume_keeps_the_version(resumed, create):
    path, append = create(TRIANGLE)
    assert resumed({"graph": str(path)}, lambda: append(TAIL)).metrics["edges"] == 3


def test_reuse_imports_no_table_library(run_stage, create, tmp_path):
    path, _ = create(TRIANGLE)
    run_stage("load", str(path))
    code = f"""
import sys, graphmill
assert graphmill.load({str(path)!r}, store={str(tmp_path / "store")!r}).cached
assert not {{"deltalake", "pyiceberg"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_as_node_tables(load, create, tmp_path):
    create(TRIANGLE, "graph/edges")
    _, append = create(
        pa.table({"id": [1, 2], "label": ["a", "b"], "x": [1.0, 2.0]}), "graph/nodes"
    )
    append(pa.table({"id": [3], "label": ["a"], "x": [3.0]}))
    for catalog in tmp_path.glob("graph/*.catalog"):
        catalog.unlink()
    graph = load(tmp_path / "graph")
    assert graph.column("labels", "label") == {1: "a", 2: "b", 3: "a"}
    assert graph.column("features", "features") == {1: [1.0], 2: [2.0], 3: [3.0]}
    assert graph.metrics["versions"].keys() == {"edges", "nodes"}


def on_day(day):
    moment = datetime(2026, 3, day, 12, 0, 0, 999, UTC)
    return pa.table({"src": [day], "dst": [day + 1], "time": [moment], "date": [moment.date()]})


@pytest.mark.parametrize("column", ["time", "date"])
def test_files_outside_the_window_are_not_read(load, create, column):
    path, append = create(on_day(1))
    (old,) = path.rglob("*.parquet")
    append(on_day(2))
    append(on_day(3))
    old.unlink()
    since = "2026-03-02T12:00:00.000500" if column == "time" else "2026-03-02"
    assert list(load(path, time=column, since=since).edges) == [(2, 3), (3, 4)]
    with pytest.raises(InputError, match="holds no edge from 2026-04-01"):
        load(path, time=column, since="2026-04-01")


def test_a_partition_column_gives_the_times(load, tmp_path):
    write_deltalake(tmp_path / "t", pa.concat_tables(map(on_day, (1, 2))), partition_by=["date"])
    shutil.rmtree(tmp_path / "t" / f"date={date(2026, 3, 1)}")
    assert list(load(tmp_path / "t", time="date", since="2026-03-02").edges) == [(2, 3)]


def test_a_column_that_was_added_later_is_null_before(load, tmp_path):
    write_deltalake(tmp_path / "n", pa.table({"id": [1, 2]}))
    later = pa.table({"id": [3], "label": ["x"]})
    write_deltalake(tmp_path / "n", later, mode="append", schema_mode="merge")
    graph = load(load.write("1 2\n"), nodes=str(tmp_path / "n"))
    assert graph.column("labels", "label") == {1: None, 2: None, 3: "x"}


@pytest.mark.parametrize("shared_disk", [True, False])
def test_workers_give_the_same_tables(load, create, scheduler, monkeypatch, tmp_path, shared_disk):
    path, append = create(TRIANGLE)
    append(TAIL)
    if not shared_disk:
        monkeypatch.setattr(Cluster, "reaches", lambda _, file: not file.url.startswith(str(path)))
    cluster = {"memory_limit": "1", "scheduler": scheduler}
    assert load(path, cluster).checksums == load(path).checksums
    assert len(list(tmp_path.glob("store/inputs/*/*"))) == (0 if shared_disk else 2)


@pytest.mark.parametrize("mapping", ["none", "name"])
def test_sparks_vectors_in_delta(load, tmp_path, mapping):
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0]},
        {"type": 0, "size": 2, "indices": [1], "values": [3.0]},
    ]
    rows, mode = (
        pa.table({"id": [1, 2], "features": vectors}),
        {"delta.columnMapping.mode": mapping},
    )
    write_deltalake(tmp_path / "n", rows, configuration=mode)
    graph = load(load.write("1 2\n"), nodes=str(tmp_path / "n"))
    assert graph.column("features", "features") == {1: [1, 2], 2: [0, 3]}


def test_a_truncated_copy_is_refused(load, create, tmp_path):
    path, append = create(TRIANGLE)
    append(TAIL)
    if create.format == "delta":
        files = [*path.glob("*.parquet"), max(path.glob("_delta_log/*.json"))]
    else:
        newest = max(path.glob("metadata/*.json"))
        listed = json.loads(newest.read_text())["snapshots"][-1]["manifest-list"]
        files = [*path.glob("data/*"), *path.glob("metadata/*-m0.avro"), newest]
        files.append(path / "metadata" / listed.rpartition("/")[2])
    rng = random.Random(0)
    for at, file in enumerate(files):
        content = file.read_bytes()
        # Avro's header ends with the marker that ends every block.
        cuts = [0, rng.randrange(len(content) - 2), len(content) - 2]
        cuts += [content.index(content[-16:]) + 16] if file.suffix == ".avro" else []
        for cut in cuts:
            copy = shutil.copytree(path, tmp_path / f"copy-{at}-{cut}")
            (copy / file.relative_to(path)).write_bytes(content[:cut])
            with pytest.raises(InputError, match=copy.name):
                load(copy)
    assert len(load(shutil.copytree(path, tmp_path / "whole")).edges) == 4


def test_a_missing_commit_is_refused(load, tmp_path):
    for rows in (TRIANGLE, TAIL, TAIL):
        write_deltalake(tmp_path / "t", rows, mode="append")
    (tmp_path / "t" / "_delta_log" / f"{1:020}.json").unlink()
    with pytest.raises(InputError, match="Delta table is damaged"):
        load(tmp_path / "t")


def test_a_table_is_never_a_plain_folder(load, create, tmp_path):
    path, _ = create(TRIANGLE, "lake/table")
    inside = [f"{path}/**/*.parquet", *path.glob("data")]
    for given in inside:
        with pytest.raises(InputError, match=f"inside an? {create.format.title()} table"):
            load(given)
    (tmp_path / "lake" / "other.csv").write_text("1,2\n")
    with pytest.raises(InputError, match="name the table alone"):
        load(tmp_path / "lake")


def test_hudi_is_refused(load, tmp_path):
    (tmp_path / "t" / ".hoodie").mkdir(parents=True)
    (tmp_path / "t" / "a.csv").write_text("1,2\n")
    with pytest.raises(InputError, match="is a Hudi table"):
        load(tmp_path / "t")


def test_an_unknown_reader_feature_is_refused(load, tmp_path):
    write_deltalake(tmp_path / "t", TRIANGLE)
    features = {"readerFeatures": ["teleport"], "writerFeatures": ["teleport"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    lakehouse.commit_to_delta(tmp_path / "t", [{"protocol": protocol}])
    with pytest.raises(InputError, match="teleport"):
        load(tmp_path / "t")


def test_rival_metadata_files_need_a_choice(load, tmp_path):
    table = lakehouse.iceberg_table(tmp_path / "t", TRIANGLE.schema)
    table.append(TRIANGLE)
    older = table.metadata_location
    table.append(TAIL)
    shutil.copy(older.removeprefix("file://"), tmp_path / "t/metadata/00002-lost.metadata.json")
    with pytest.raises(InputError, match="only its catalog knows"):
        load(tmp_path / "t")
    assert (len(load(table.metadata_location).edges), len(load(older).edges)) == (4, 3)


def test_a_missing_extra_is_named(load, create, monkeypatch):
    path, _ = create(TRIANGLE)
    monkeypatch.setitem(sys.modules, {"delta": "deltalake"}.get(create.format, "pyiceberg"), None)
    with pytest.raises(InputError, match=rf"pip install 'graphmill\[{create.format}\]'"):
        load(path)
