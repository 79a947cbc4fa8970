"""Inputs behind URLs, from servers on this machine."""

import gzip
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
