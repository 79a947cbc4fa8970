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
from s3fs import S3FileSystem

from tests.support.divided import Notes
from tests.support.jobs import assert_same_vertices, computed, write_job
from tests.support.processes import can_mount, free_port


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.mktemp("hidden")


@pytest.fixture
def tmp_path(hidden, request):
    (folder := hidden / request.node.originalname).mkdir()
    return folder


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    url = f"http://127.0.0.1:{port}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys)
    for bucket in ("graphs", "pieces"):
        client.create_bucket(Bucket=bucket)
    client.env = {name.upper(): value for name, value in keys.items()} | {"AWS_ENDPOINT_URL": url}
    yield client
    server.stop()


@pytest.fixture(scope="module")
def address(hidden, s3):
    """Of a scheduler whose two workers cannot see the test's folder."""
    if not can_mount():
        pytest.skip("needs a mount namespace, to hide folders from workers")
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    loopback = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    # Each worker sees an empty folder of its own in place of the driver's.
    apart = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs none {hidden}; cd {hidden}; exec "$@"',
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
    worker += ["--local-directory", str(hidden), *loopback]
    scheduler = [*dask, "scheduler", "--host", address, *loopback]
    with ExitStack() as started:
        for command in (scheduler, worker, worker):
            process = subprocess.Popen(command, env=os.environ | s3.env, stderr=subprocess.DEVNULL)
            started.enter_context(process)
            started.callback(process.kill)
        yield address


def test_the_whole_pipeline_runs_far_from_its_files(tmp_path, cli, served, s3, address):
    config = write_job(
        tmp_path, store="s3://graphs/store", cluster={"workers": 2, "scheduler": address}
    )
    cli.env = served.env | s3.env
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


def test_divided_stages_exchange_through_the_store_alone(
    tmp_path, s3, address, run_stage, monkeypatch, request
):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    request.addfinalizer(S3FileSystem.clear_instance_cache)
    write_job(tmp_path)
    graph, sections = (
        tmp_path / "edges.csv",
        {
            "load": {"nodes": tmp_path / "nodes.parquet"},
            "mine": {"patterns": ["triangle", "4-cycle"], "per_vertex": True},
            "traverse": {"algorithms": ["pagerank", "components"], "iterations": 3},
            "partition": {"parts": 2, "method": "stream"},
            "approximate": {"approximation": "refresh"},
            "train": {"epochs": 2, "hidden": 8},
            "allreduce": {"enabled": False},
            "place": {"enabled": False},
        },
    )
    whole = run_stage("report", graph, cluster={"workers": 1}, **sections)

    # Each stage has a little less room than it needs, since every further piece costs requests.
    rooms = {"load": 100, "mine": 70, "traverse": 36, "approximate": 24, "train": 40, "report": 10}
    for stage, room in rooms.items():
        cluster = {"workers": 2, "scheduler": address, "working_memory": f"{room}KB"}
        far = {"store": "s3://pieces/store", "cluster": cluster, "listener": (notes := Notes())}
        divided = run_stage(stage, graph, **far, **sections)
        assert "so the work is divided" in notes.text, stage

    assert_same_vertices(divided.outputs["vertices"], whole.outputs["vertices"])
    assert {"triangle", "4-cycle", "components"} <= set(divided.metrics["columns"])
    assert divided.metrics["degrees"] == whole.metrics["degrees"]
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="pieces")["Contents"]]
    assert not [key for key in keys if "scratch" in key]
