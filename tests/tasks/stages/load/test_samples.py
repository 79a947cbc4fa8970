"""Other people's files, against the answers that come with them."""

import json
from pathlib import Path

import igraph
import numpy as np
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError

INPUTS = Path(__file__).parent / "inputs"
CASES = json.loads((INPUTS / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_faults_that_other_readers_had(load, case):
    options = {
        "nodes": "nodes" in case and str(INPUTS / case["nodes"]),
        "directed": case.get("directed"),
    }
    options = {name: value for name, value in options.items() if value}
    if "refuse" in case:
        with pytest.raises(InputError) as refused:
            load(INPUTS / case["file"], **options)
        cause = str(refused.value).removeprefix(str(INPUTS / case["file"]))
        assert cause != str(refused.value)
        assert all(words in cause.lower() for words in case["refuse"]["message_holds"])
        return
    graph, expected = load(INPUTS / case["file"], **options), case["expect"]
    found = graph.metrics | {"triangles": graph.triangles, "ids": sorted(map(str, graph.ids))}
    assert {name: found[name] for name in expected if name in found} == {
        name: value for name, value in expected.items() if name in found
    }
    assert all(word in " ".join(graph.warnings) for word in expected.get("warning_holds", []))
    for vertex, total in expected.get("sum_of_neighbour_f0", {}).items():
        features = graph.column("features", "features")
        around = [a + b - int(vertex) for a, b in graph.edges if int(vertex) in (a, b)]
        assert sum(features[other][0] for other in around) == total


def test_format_samples(load, shared_data):
    for name, expected in json.loads((shared_data / "formats/expected.json").read_text()).items():
        graph = load(shared_data / "formats" / name)
        found = graph.metrics | {"triangles": graph.triangles}
        for fact in ("format", "directed", "vertices", "edges", "triangles"):
            assert found[fact] == expected[fact], (name, fact)


def test_published_graphs(load, shared_data):
    for name, expected in json.loads((shared_data / "graphs/expected.json").read_text()).items():
        graph = load(shared_data / "graphs" / name, directed=False)
        size = graph.metrics["vertices"], graph.metrics["edges"]
        assert size == (expected["vertices"], expected["undirected_edges"]), name
        ends = np.column_stack(graph.result.table("edges", ["src", "dst"]).columns)
        degrees = np.bincount(ends.ravel())
        wedges = int((degrees * (degrees - 1) // 2).sum())
        motifs = expected["counts"]["3-motifs"]
        assert wedges == motifs["wedge"] + 3 * motifs["triangle"], name
        if len(ends) < 300_000:
            closed = igraph.Graph(size[0], ends).transitivity_undirected() * wedges
            assert round(closed / 3) == motifs["triangle"], name


@pytest.mark.parametrize(("name", "directed"), [("wiki-Vote", True), ("email-Enron", False)])
def test_snap_direction(load, shared_data, name, directed):
    assert load(shared_data / f"graphs/{name}.txt.gz").metrics["directed"] is directed


def test_labelled_folder(load, shared_data):
    graph = load(shared_data / "labelled/cora")
    nodes = pq.read_table(shared_data / "labelled/cora/nodes.parquet").sort_by("id")
    assert graph.result.table("labels").equals(nodes.select(["label", "split"]))
    features = graph.result.table("features")["features"]
    assert features.combine_chunks().flatten().equals(nodes["features"].combine_chunks().flatten())
