"""Ids and node tables that no process holds give the same files, warnings and refusals."""

import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.tasks.stages.load import node_runs, spread_vertices, vertex_tables
from tests.tasks.stages.load.writers import lines

SPREAD = {"working_memory": "16KB", "workers": 1}
COUNT = 150
RANDOM = random.Random(3)
IDS = RANDOM.sample(range(-50, 5000), COUNT)
PAIRS = [tuple(RANDOM.choices(IDS[:-10], k=2)) for _ in range(600)]
NAMES = [f"{'nÉz'[v % 3]}{v}" for v in IDS]
NAMED_PAIRS = [(NAMES[IDS.index(a)], NAMES[IDS.index(b)]) for a, b in PAIRS]
ROWS = range(COUNT)


def csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO(), row_group_size=40)
    return content.getvalue()


def late(usual, cell, at=COUNT - 3):
    """A column whose reading is decided by one cell near its end."""
    return [cell if row == at else usual for row in ROWS]


LABELLED = {
    "label": [("a", "b", None)[row % 3] for row in ROWS],
    "split": [("train", "test")[row % 2] if row > 100 else None for row in ROWS],
    "features": [[RANDOM.random(), 1.7e9 + row, row / 2] for row in ROWS],
}
CASES = {
    "integers": (PAIRS, parquet(id=IDS, **LABELLED), {"directed": True}),
    "names": (NAMED_PAIRS, parquet(id=NAMES, **LABELLED), {}),
    "a late name in the table": (PAIRS, csv(id=[*IDS, "Total"], f=[*ROWS, 0]), {}),
    "a late name on an edge": ([*PAIRS, ("x", IDS[0])], csv(id=IDS, label=late(1, "")), {}),
    "bipartite": (
        NAMED_PAIRS,
        csv(id=NAMES * 2, side=["dst"] * COUNT + ["src"] * COUNT, f=range(2 * COUNT)),
        {"bipartite": True},
    ),
    "few rows": (
        PAIRS,
        csv(id=IDS[:9], f=range(9)),
        {"missing_features": "zero", "default_label": "x"},
    ),
    "no row on an edge": (PAIRS, csv(id=IDS[-10:], label=range(10)), {}),
    "late cells": (
        PAIRS,
        csv(
            id=IDS,
            label=late("1", "2.0"),
            sparse=late("", "4"),
            large=late("0.1", "40000.1"),
            crowded=[1 + row * 1e-9 for row in ROWS],
            blurred=[2**60 + row for row in ROWS],
            mostly_words=[row if row < 70 else "x" for row in ROWS],
        ),
        {"missing_features": "zero"},
    ),
    "a late decimal comma": (
        PAIRS,
        csv(id=[*range(6000, 6300), *IDS], f=["1.250"] * 300 + late("1,250", "2,5")),
        {},
    ),
    "categories and amounts": (
        PAIRS,
        csv(id=IDS, city=late("Oslo", "Bonn"), paid=["" if r < 90 else f"${r}" for r in ROWS]),
        {"features": ["city,paid"], "missing_features": "zero"},
    ),
    "late vectors": (
        PAIRS,
        csv(id=IDS, x=late("", "[1, 2]"), y=ROWS, val_mask=late(False, True)),
        {"missing_features": "zero"},
    ),
    "JSON Lines": (
        PAIRS,
        "".join(
            json.dumps({"id": v, "f": f}) + "\n" for v, f in zip(IDS, late(1, 0.5), strict=True)
        ),
        {},
    ),
    "lookalikes": ([*NAMED_PAIRS, ("Zed", "zed"), ("Abe", "abe"), ("NULL", "1E+05")], None, {}),
    "a name among integers": ([*PAIRS, ("x", "y")], None, {"bipartite": True}),
}
REFUSED = {
    "a repeat": csv(id=[*IDS, IDS[77], IDS[5]], label=range(COUNT + 2)),
    "vertices without features": csv(id=IDS[20:], f=ROWS[20:]),
    "a bad number": csv(id=IDS, f=late(1, "1o")),
    "a short vector": parquet(id=IDS, features=[[1, 2] if row < 120 else [1] for row in ROWS]),
    "a bad split": parquet(id=IDS, label=ROWS, split=late("val", "dev")),
}


@pytest.fixture
def cuts(monkeypatch, tiny_pieces):
    """How many ranges of ids and runs of node rows each shuffle had."""
    monkeypatch.setattr(vertex_tables, "GROUP_ROWS", 64)
    monkeypatch.setattr(vertex_tables, "_FEATURE_GROUP_BYTES", 400)
    monkeypatch.setattr(node_runs, "MOST_PIECE_BYTES", 300)
    seen, real = [], spread_vertices.SpreadVertices.__init__

    def watched(self, job, nodes, *rest):
        real(self, job, nodes, *rest)
        seen.append((len(self._ranges), len(nodes.runs) if nodes else 0))

    monkeypatch.setattr(spread_vertices.SpreadVertices, "__init__", watched)
    return seen


def both(load, cluster, pairs, nodes, options):
    edges = load.write("src dst\n" + lines(pairs))
    options = options | ({"nodes": str(load.write(nodes, "nodes"))} if nodes else {})
    return load(edges, **options), load(edges, cluster, **options)


def assert_same(whole, spread):
    assert spread.checksums == whole.checksums
    assert (spread.metrics, spread.warnings) == (whole.metrics, whole.warnings)


@pytest.mark.parametrize("case", CASES)
def test_the_same_files_and_warnings(load, cuts, case):
    assert_same(*both(load, SPREAD, *CASES[case]))
    [(ranges, runs)] = cuts
    assert ranges > 2
    assert runs > 2 or case in ("few rows", "no row on an edge") or not CASES[case][1]


@pytest.mark.parametrize("workers", [2, pytest.param(3, marks=pytest.mark.exhaustive), 4])
def test_on_workers(load, cuts, request, workers):
    cluster = SPREAD | {"workers": workers}
    if workers == 2:
        cluster["scheduler"] = request.getfixturevalue("scheduler")
    whole, spread = both(load, cluster, *CASES["names"])
    assert_same(whole, spread)
    assert len(cuts) == 1
    assert spread.column("labels", "label") == dict(zip(NAMES, LABELLED["label"], strict=True))
    times = {name: row[1] for name, row in zip(NAMES, LABELLED["features"], strict=True)}
    assert spread.column("features", "exact_1") == times


@pytest.mark.parametrize("case", REFUSED)
def test_the_same_refusals(load, cuts, case):
    edges, nodes, messages = load.write(lines(PAIRS)), str(load.write(REFUSED[case], "nodes")), []
    for cluster in ({}, SPREAD):
        with pytest.raises(InputError) as refused:
            load(edges, cluster, nodes=nodes)
        messages.append(str(refused.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("cluster", [{}, SPREAD])
@pytest.mark.parametrize(
    ("end", "listed", "named"),
    [("José", "Jose\u0301", True), ("O'Neil", "o’neil", True), ("Ann", "Anna", False)],
)
def test_a_vertex_without_a_row_is_told_of_its_lookalike(load, cluster, end, listed, named):
    edges = load.write("src dst\n" + lines([*NAMED_PAIRS, (NAMES[0], end)]))
    nodes = load.write(csv(id=[*NAMES, listed], f=[*ROWS, 0]), "nodes")
    with pytest.raises(InputError, match=r"line 602: .* has no row") as refused:
        load(edges, cluster, nodes=str(nodes))
    assert (f"{listed}' is listed, which looks alike" in str(refused.value)) == named


def test_files_of_a_node_table_may_differ_in_type_and_order(load, cuts, tmp_path):
    (folder := tmp_path / "nodes").mkdir()
    (folder / "0.parquet").write_bytes(parquet(id=IDS[:70], label=[1] * 70, f=ROWS[:70]))
    (folder / "1.parquet").write_bytes(parquet(id=pa.array([], pa.string())))
    (folder / "2.parquet").write_bytes(parquet(f=[0.5] * 80, label=[2.5] * 80, id=IDS[70:]))
    edges = load.write(lines(PAIRS))
    assert_same(load(edges, nodes=str(folder)), load(edges, SPREAD, nodes=str(folder)))


@pytest.mark.parametrize("nodes", [None, "id,label\n7,a\nz,b\n"])
def test_declared_vertices(load, cuts, nodes):
    header = "%%MatrixMarket matrix coordinate pattern general\n300 300 2\n"
    edges = load.write(header + "1 2\n299 10\n", "graph.mtx")
    options = {"nodes": str(load.write(nodes, "nodes.csv"))} if nodes else {}
    assert_same(load(edges, **options), load(edges, SPREAD, **options))
    assert cuts[0][0] > 2


def test_categories_that_would_not_fit_are_found_out_in_time(load, cuts):
    options = {"features": ["city"], "nodes": str(load.write(csv(id=IDS, city=NAMES)))}
    edges = load.write(lines(PAIRS))
    assert_same(
        load(edges, **options), load(edges, SPREAD | {"working_memory": "100KB"}, **options)
    )
    assert len(cuts) == 1
