"""A small labelled graph with its config, and the results that a run of it must give."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from graphmill.configs.parsing import merged
from graphmill.storage.files import Location
from graphmill.storage.outputs import read_parquet

OFF = {"enabled": False}


def write_job(folder, vertices=240, **changes):
    """Write edges.csv, nodes.parquet and job.yaml, and give the last one's path."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    label = np.arange(vertices) % 3
    src = random.integers(vertices, size=6 * vertices)
    step = np.where(random.uniform(size=len(src)) < 0.8, 3, 1) * random.integers(1, 9, len(src))
    lines = [f"v{a},v{(a + b) % vertices}\n" for a, b in zip(src, step, strict=True)]
    (folder / "edges.csv").write_text("src,dst\n" + "".join(lines))
    features = np.eye(3, 8)[label] + random.normal(size=(vertices, 8))
    nodes = {
        "id": [f"v{vertex}" for vertex in range(vertices)],
        "label": np.array(["ash", "elm", "oak"])[label],
        "features": features.tolist(),
    }
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    config = {
        "store": "store",
        "load": {"graph": "edges.csv", "nodes": "nodes.parquet"},
        "cluster": {"workers": 1},
        "partition": {"parts": 2},
        "train": {"epochs": 12, "hidden": 8},
        "allreduce": {"aggregators": "1"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(merged(config, changes)))
    return folder / "job.yaml"


def write_dense_graph(folder):
    """A graph in which large patterns are too many to count."""
    src, dst = np.nonzero(np.triu(np.random.default_rng(0).uniform(size=(900, 900)) < 0.8, 1))
    pq.write_table(pa.table({"src": src, "dst": dst}), folder / "dense.parquet")
    return folder / "dense.parquet"


def computed(summary):
    return {name for name, stage in summary["stages"].items() if not stage["cached"]}


def assert_same_results(summary, expected):
    assert summary["state"] == "completed"
    counts = [run["stages"]["mine"]["metrics"]["counts"] for run in (summary, expected)]
    assert counts[0] == counts[1]
    assert_same_vertices(summary["vertices"], expected["vertices"])


def assert_same_vertices(file, expected):
    ours, theirs = (read_parquet(Location.of(each)) for each in (file, expected))
    assert ours.schema == theirs.schema
    assert {"pagerank", "part", "predicted"} <= set(ours.column_names)
    for name in ours.column_names:
        if pa.types.is_floating(ours[name].type):
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, rtol=0)
        else:
            assert ours[name].equals(theirs[name]), name
