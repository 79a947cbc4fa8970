"""Inputs past memory give the very same files, on any number of workers."""

import gzip
import io
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.tasks.stages.load import shuffle
from tests.tasks.stages.load.support import simple_graph
from tests.tasks.stages.load.writers import lines

PAST_MEMORY = {"memory_limit": "1", "workers": 1}


def random_edges(name=int):
    rng = random.Random(5)
    vertices = [name(rng.randrange(10**9)) for _ in range(70)]
    return [(*rng.choices(vertices, k=2), rng.random()) for _ in range(1500)]


def as_parquet(edges):
    table = pa.table(list(zip(*edges, strict=True)), names=["src", "dst", "weight"])
    pq.write_table(table, content := io.BytesIO(), row_group_size=200)
    return content.getvalue()


EDGES = random_edges()
PAIRS = [edge[:2] for edge in EDGES]
CASES = {
    "first": (lines(EDGES), {}),
    "sum": (lines(EDGES), {"duplicates": "sum"}),
    "count": (lines(PAIRS), {"duplicates": "count", "directed": True}),
    "names": (lines(random_edges("n{}".format)), {"bipartite": True}),
    "one late name": (lines([*PAIRS, ("x", 1)]), {"nodes": "id,label\n1,a\ny,b\n"}),
    "symmetric": ("# Directed\n" + lines(PAIRS + [pair[::-1] for pair in PAIRS]), {}),
    "not symmetric": ("# Directed\n" + lines(PAIRS), {}),
    "only loops": ("1 1 2\n", {}),
    "gzip": (gzip.compress(lines(EDGES).encode()), {"duplicates": "min"}),
    "Parquet": (as_parquet(EDGES), {}),
}


@pytest.fixture
def shuffles(monkeypatch, tiny_pieces):
    """The number of workers of each shuffle that ran."""
    seen, real = [], shuffle.Shuffle.load
    monkeypatch.setattr(
        shuffle.Shuffle, "load", lambda self: seen.append(self.steps.pool.workers) or real(self)
    )
    return seen


@pytest.mark.parametrize("case", CASES)
def test_a_shuffle_gives_the_same_files(load, shuffles, case):
    content, options = CASES[case]
    whole = load.text(content, **options)
    pieces = load.text(content, cluster=PAST_MEMORY, **options)
    assert shuffles == [1]
    assert (pieces.checksums, pieces.metrics) == (whole.checksums, whole.metrics)
    assert not any("scratch" in name for name in pieces.result.output.manifest["files"])


def test_on_dask_workers(load, shuffles, scheduler):
    graph = load.text(lines(EDGES), cluster={"memory_limit": "1", "scheduler": scheduler})
    assert shuffles == [2]
    assert graph.edges == simple_graph(EDGES, directed=False)
    assert len(graph.result.output.parts("edges")) > 1
    assert pq.read_table(graph.result.outputs["edges"]).num_rows == len(graph.edges)
    assert graph.checksums == load.text(as_parquet(EDGES), cluster={"threads": 3}).checksums


def test_a_worker_refuses_a_bad_line(load, shuffles, scheduler):
    cluster = {"memory_limit": "1", "scheduler": scheduler}
    assert "line 1501: has 1 column" in load.refusal(lines([*PAIRS, (7,)]), cluster=cluster)


def test_the_common_path_imports_nothing_heavy(load, tmp_path):
    script = (
        "import atexit, sys; from graphmill.cli import main;"
        "heavy = {'distributed', 'numba', 'pandas', 'pyarrow'};"
        "atexit.register(lambda: print(sorted(heavy & set(sys.modules)))); main()"
    )
    command = [sys.executable, "-P", "-c", script, "load", load.write("src dst\n" + lines(PAIRS))]
    first, cached = (
        subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        for _ in "12"
    )
    assert first.stdout.splitlines()[-1] == "['pyarrow']"
    assert cached.stdout.splitlines()[-1] == "[]"
