"""An external Dask scheduler, workers that share no folder with the driver, and a store on S3."""

import io
import os
import subprocess
import sys
from contextlib import ExitStack

import boto3
import networkx as nx
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer

from tests.support.jobs import computed, write_job
from tests.support.processes import can_mount, free_port, stopping


@pytest.fixture
def s3():
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    url = f"http://127.0.0.1:{port}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys)
    client.create_bucket(Bucket="graphs")
    client.env = {name.upper(): value for name, value in keys.items()} | {"AWS_ENDPOINT_URL": url}
    yield client
    server.stop()


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace, to hide folders from workers")
def test_the_whole_pipeline_runs_far_from_its_files(tmp_path, cli, served, s3):
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    loopback = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    # Each worker sees an empty folder of its own in place of the driver's.
    apart = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs none {tmp_path}; cd {tmp_path}; exec "$@"',
        "-",
    ]
    worker = [
        *apart,
        *dask,
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
        "--no-nanny",
    ]
    worker += ["--local-directory", str(tmp_path), *loopback]
    scheduler = [*dask, "scheduler", "--host", address, *loopback]
    config = write_job(
        tmp_path, store="s3://graphs/store", cluster={"workers": 2, "scheduler": address}
    )
    cli.env = served.env | s3.env

    with ExitStack() as started:
        for command in (scheduler, worker, worker):
            process = subprocess.Popen(command, env=os.environ | s3.env, stderr=subprocess.DEVNULL)
            started.enter_context(stopping(process))
        summary = cli.json("run", config, "--output", "results")
        assert "cannot see the store" in cli.refusal("mine", "edges.csv", "--scheduler", address)

    assert computed(summary) >= {"load", "mine", "traverse", "train", "allreduce", "report"}
    assert summary["stages"]["train"]["metrics"]["ranks"] == 2
    graph = nx.parse_edgelist((tmp_path / "edges.csv").read_text().splitlines()[1:], delimiter=",")
    triangles = sum(nx.triangles(graph).values()) // 3
    assert summary["stages"]["mine"]["metrics"]["counts"]["triangle"] == triangles
    stored = s3.get_object(Bucket="graphs", Key=summary["vertices"].removeprefix("s3://graphs/"))
    vertices = pq.read_table(io.BytesIO(stored["Body"].read()))
    assert set(vertices["id"].to_pylist()) == set(graph)
    assert vertices.equals(pq.read_table(tmp_path / "results" / "vertices.parquet"))

    store = ("--store", "s3://graphs/store")
    assert [run["state"] for run in cli.json("runs", *store)["runs"]] == ["completed"]
    assert cli.json("gc", "--keep", 0, "--days", 0, *store)["runs"] == [summary["run"]]
    left = [entry["Key"] for entry in s3.list_objects_v2(Bucket="graphs")["Contents"]]
    assert not [key for key in left if key.endswith(".parquet")]
