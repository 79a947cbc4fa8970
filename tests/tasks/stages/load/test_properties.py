"""Seeded: what is written reads back equal, and what is damaged loads or is refused."""

import gzip
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from tests.tasks.stages.load import writers
from tests.tasks.stages.load.support import simple_graph

SEEDS = pytest.mark.parametrize(
    "seeds",
    [range(12), pytest.param(range(12, 100), marks=pytest.mark.exhaustive)],
    ids=["few", "many"],
)
SPLICES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;"#%-09e[]<>&\0\xff'),
    b"9" * 25,
    b"nan",
    b"\xef\xbb\xbf",
]


def is_plain(vertex):
    digits = str(vertex).removeprefix("-")
    return digits.isdigit() and str(int(vertex)) == str(vertex) and -(2**63) <= int(vertex) < 2**63


def assert_reads_back(graph, sample):
    kind = int if all(map(is_plain, sample.vertices)) else str
    assert graph.ids == sorted(set(map(kind, sample.vertices))), sample
    edges = [(kind(src), kind(dst), weight) for src, dst, weight in sample.edges]
    assert graph.edges == simple_graph(edges, sample.directed), sample


@SEEDS
@pytest.mark.parametrize("write", writers.WRITERS)
def test_round_trip(load, write, seeds):
    for seed in seeds:
        sample = write(random.Random(seed))
        graph = load.text(sample.content, sample.name, **sample.options or {})
        assert_reads_back(graph, sample)


@SEEDS
def test_graphalytics_round_trip(load, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        vertices = writers.some_ids(rng, writers.WORDS)
        edges = writers.random_edges(rng, vertices)
        path = load.write(writers.lines(edges), "g.e")
        path.with_suffix(".v").write_text(writers.lines(zip(vertices)))
        assert_reads_back(load(path), writers.Sample("", "g.e", vertices, edges))


def mutated(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, rng.choice([min(60, len(content)), len(content)]))
        gone = rng.choice([0, 1, 1, 5, 30, len(content)])
        content[at : at + gone] = rng.choice([b"", *SPLICES, content[rng.randint(0, at) : at]])
    return bytes(content)


def parquet_or_gzip(rng):
    if rng.random() < 0.3:
        return gzip.compress(writers.spaced(rng).content.encode(), mtime=0)
    src, dst, weight = zip(*writers.random_edges(rng, writers.WORDS), strict=True)
    pq.write_table(pa.table({"src": src, "dst": dst, "weight": weight}), content := io.BytesIO())
    return content.getvalue()


def assert_loads_or_is_refused(load, *arguments, **options):
    try:
        graph = load.text(*arguments, **options)
    except InputError as refusal:
        message = str(refusal)
    else:
        assert len(graph.edges) == graph.metrics["edges"]
        return
    assert "/input-" in message


@SEEDS
@pytest.mark.parametrize("write", [*writers.WRITERS, parquet_or_gzip])
def test_damaged_files(load, write, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        sample = write(rng)
        content, name = (
            (sample, "g") if isinstance(sample, bytes) else (sample.content.encode(), sample.name)
        )
        for _ in range(3):
            assert_loads_or_is_refused(load, mutated(rng, content), name)


@SEEDS
def test_damaged_node_tables(load, seeds):
    tables = [
        b"id,label,split,f,g\n1,a,train,0.5,1\n2,,,2,3\n",
        b'id;features\n1;[1, 2]\n2;"[3, 4]"\n',
    ]
    for seed in seeds:
        for table in tables:
            assert_loads_or_is_refused(load, "1 2\n", nodes=mutated(random.Random(seed), table))
