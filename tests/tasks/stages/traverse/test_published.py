"""Published answers: LDBC Graphalytics' validation set, and faults reported of other libraries."""

import json

import pytest

from graphmill.configs.errors import InputError
from tests.engines.traversal.graphs import BLOCKINGS

NAMES = {"pr": "pagerank", "bfs": "bfs", "sssp": "sssp", "wcc": "components"}
UNREACHABLE = {"9223372036854775807", "infinity"}


def values(result, name):
    table = result.output.read("values").to_pydict()
    pairs = zip(table["id"], table[name], strict=True)
    return {str(vertex): value for vertex, value in pairs if value is not None}


def groups(labels):
    return {frozenset(v for v in labels if labels[v] == label) for label in labels.values()}


@pytest.mark.parametrize("blocking", ["auto", *BLOCKINGS])
def test_graphalytics(run_stage, shared_data, tmp_path, blocking):
    folder = shared_data / "graphalytics"
    cases = json.loads((folder / "cases.json").read_text())
    assert len(cases) == 16
    for case in cases:
        name, nodes = NAMES[case["algorithm"]], tmp_path / "nodes.csv"
        nodes.write_text("id\n" + (folder / case["vertex_file"]).read_text())
        result = run_stage(
            "traverse",
            folder / case["edge_file"],
            load={"directed": case["directed"], "nodes": nodes},
            traverse={"algorithms": [name], "blocking": blocking, "block_vertices": 2}
            | case["parameters"],
        )
        lines = map(str.split, (folder / case["reference"]).read_text().lower().splitlines())
        expected = {vertex: float(text) for vertex, text in lines if text not in UNREACHABLE}
        assert not result.cached
        if name == "components":
            assert groups(values(result, name)) == groups(expected), case
        else:
            assert values(result, name) == pytest.approx(expected, rel=1e-4), case
        if name in ("pagerank", "bfs") and blocking != "auto":
            assert result.metrics["blocking"] == blocking


def test_reported_faults(run_stage, shared_data):
    checked = 0
    for case in json.loads((shared_data / "inputs/cases.json").read_text()):
        expect = case.get("expect", {})

        def run(case=case, **settings):
            file, load = shared_data / "inputs" / case["file"], {"directed": case.get("directed")}
            return run_stage("traverse", file, load=load, traverse=settings)

        for key in expect.keys() & {"pagerank_d085", "betweenness_unnormalised"}:
            name = key.partition("_")[0]
            assert values(run(algorithms=[name]), name) == pytest.approx(expect[key], abs=1e-6)
            checked += 1
        if "refused_later" in expect:
            with pytest.raises(InputError, match=r"(negative|zero) weight"):
                run(algorithms=["betweenness"], weighted=True)
            checked += 1
    assert checked == 6
