"""Inputs behind URLs, from servers on this machine."""

import gzip
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError

EDGES = {(1, 2): None, (2, 3): None}


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "served"
    (folder / "graph").mkdir(parents=True)
    (folder / "edges.txt.gz").write_bytes(gzip.compress(b"1 2\n3 2\n"))
    pq.write_table(pa.table({"src": [1, 3], "dst": [2, 2]}), folder / "graph/edges.parquet")
    pq.write_table(pa.table({"id": [3], "label": ["x"]}), folder / "graph/nodes.parquet")
    return folder


@pytest.fixture
def web(files):
    """This server ignores requests for a range of bytes."""
    handler = partial(SimpleHTTPRequestHandler, directory=files)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def bucket(files, monkeypatch):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(
        fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "a", "secret": "b"}
    )
    s3 = fsspec.filesystem("s3")
    s3.mkdir("inputs")
    for file in files.rglob("*.*"):
        s3.pipe_file(f"inputs/{file.relative_to(files)}", file.read_bytes())
    yield "s3://inputs"
    s3.rm("inputs", recursive=True)
    server.stop()


def test_http(load, web):
    assert load(f"{web}/edges.txt.gz?version=2").edges == EDGES
    graph = load(f"{web}/graph/edges.parquet", nodes=f"{web}/graph/nodes.parquet")
    assert (graph.edges, graph.metrics["labelled"]) == (EDGES, 1)
    with pytest.raises(InputError, match=r"missing\.txt: no such file"):
        load(f"{web}/missing.txt")


def test_s3(load, run_stage, bucket):
    assert load(f"{bucket}/edges.txt.gz").edges == load(f"{bucket}/*/e*.parquet").edges == EDGES
    graph = load(f"{bucket}/graph/")
    assert graph.column("labels", "label") == {1: None, 2: None, 3: "x"}
    past_memory = {"memory_limit": "1", "workers": 1}
    stored = run_stage("load", f"{bucket}/graph", store=f"{bucket}/store", cluster=past_memory)
    assert stored.outputs["edges"].startswith("s3://")
    assert stored.output.checksum("edges") == graph.checksums["edges"]
    with pytest.raises(InputError, match=r"missing\.txt: no such file"):
        load(f"{bucket}/missing.txt")


def test_tables_and_manifests_in_s3(load, bucket, tmp_path, monkeypatch):
    from deltalake import write_deltalake

    from tests.tasks.stages.load import lakehouse

    rows, lake = pa.table({"src": [1, 7, 3], "dst": [2, 8, 2]}), tmp_path / "lake"
    write_deltalake(lake / "delta", rows, configuration={"delta.enableDeletionVectors": "true"})
    lakehouse.delete_by_vector(lake / "delta", [1])
    (table := lakehouse.iceberg_table(lake / "iceberg", rows.schema)).append(rows)
    lakehouse.delete_by_file(table, [1])
    (lake / "unload").mkdir()
    (lake / "unload/0000_part_00").write_text("1|2\n3|2\n")
    (lake / "unload/manifest").write_text('{"entries": [{"url": "s3://a/b/0000_part_00"}]}')
    fsspec.filesystem("s3").put(str(lake), f"{bucket}/lake", recursive=True)
    shutil.rmtree(lake)
    # deltalake reads the log with a client of its own.
    monkeypatch.setenv("AWS_ENDPOINT_URL", fsspec.config.conf["s3"]["endpoint_url"])
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "b")
    for name in ("delta", "iceberg", "unload"):
        assert load(f"{bucket}/lake/{name}").edges == EDGES
    with pytest.raises(InputError, match="inside an Iceberg table"):
        load(f"{bucket}/lake/iceberg/data")
