"""JSON Lines, Excel, zips, npz, Pajek, OGB's folder and manifests. The random graphs are seeded."""

import gzip
import io
import json
import random
import sys
import zipfile
from datetime import datetime

import igraph
import networkx as nx
import numpy as np
import pytest
import xlsxwriter
from scipy import sparse

from graphmill.configs.errors import InputError
from tests.tasks.stages.load import writers
from tests.tasks.stages.load.support import simple_graph
from tests.tasks.stages.load.test_properties import assert_reads_back
from tests.tasks.stages.load.writers import Sample

NAMES = ["007", "7", "7.0", "é", "東京", "=1+1", "a b", "a,b", "O'Neil", "2026-03-01", "9" * 30]


def workbook(**sheets):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"strings_to_formulas": False}) as book:
        dated = book.add_format({"num_format": "dd/mm/yyyy hh:mm"})
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                for column, cell in enumerate(row):
                    sheet.write(at, column, cell, dated if isinstance(cell, datetime) else None)
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def saved(matrix):
    sparse.save_npz(content := io.BytesIO(), matrix)
    return content.getvalue()


def json_lines(rng):
    edges = writers.random_edges(rng, writers.some_ids(rng, [*NAMES, 5, 10**25, 'say "hi"']))
    lines = []
    for edge in edges:
        pairs = [*zip(("src", "dst", "weight"), edge, strict=True), ("note", rng.choice([1, "x"]))]
        lines.append(json.dumps(dict(rng.sample(pairs, 4)), ensure_ascii=rng.random() < 0.5))
    content = rng.choice(["\n", "\r\n", "\n\n"]).join(lines).encode()
    return Sample(content, "part-0.json", writers.ends(edges), edges)


def excel(rng):
    ids = rng.sample([*NAMES, *range(20, 25)], 6)
    edges = [(*pair, rng.randint(1, 9999) / 1000) for *pair, _ in writers.random_edges(rng, ids)]
    above = rng.choice([[], [["Payments in March"], []]])
    content = workbook(Data=[*above, ["Source", "Target", "Weight"], *edges], Empty=[])
    return Sample(content, "g.xlsx", writers.ends(edges), edges)


def zip_of_one(rng):
    sample = writers.delimited(rng)
    sample.content = zipped({"data/": "", "data/g.csv": sample.content, "__MACOSX/._g.csv": "x"})
    sample.name = "g.zip"
    return sample


def npz(rng):
    size = rng.randint(4, 9)
    weights = {(0, 1): 0.5} | {
        (rng.randrange(size), rng.randrange(size)): rng.uniform(1, 2) for _ in range(12)
    }
    matrix = sparse.coo_array(
        (list(weights.values()), tuple(zip(*weights, strict=True))), (size,) * 2
    )
    edges = [(*pair, weight) for pair, weight in weights.items()]
    content = saved(matrix.asformat(rng.choice(["csr", "csc", "coo", "dia", "bsr"])))
    return Sample(content, "g.npz", list(range(size)), edges, directed=True)


def pajek(rng):
    graph = rng.choice([nx.Graph, nx.DiGraph])()
    graph.add_nodes_from(ids := rng.sample(NAMES, 6))
    graph.add_weighted_edges_from(writers.random_edges(rng, ids[1:]))
    content = gzip.compress("\n".join(nx.generate_pajek(graph)).encode())
    return Sample(content, "g.net.gz", ids, list(graph.edges(data="weight")), graph.is_directed())


WRITERS = pytest.mark.parametrize("write", [json_lines, excel, zip_of_one, npz, pajek])


@WRITERS
def test_round_trip(load, write):
    for seed in range(10):
        sample = write(random.Random(seed))
        assert_reads_back(load.text(sample.content, sample.name, **sample.options or {}), sample)


@WRITERS
def test_a_truncated_copy_is_refused(load, write):
    for seed in range(10):
        sample = write(rng := random.Random(seed))
        # Plain text that is cut between two lines is a smaller file, whole in itself.
        content = sample.content[: rng.randrange(10, len(sample.content))].rstrip(b"}\r\n")
        assert sample.name in load.refusal(content, sample.name, **sample.options or {})


def test_json_lines_across_blocks(load, tiny_pieces):
    rows = [{"start": {"id": n if n < 100 else str(n)}, "end": {"id": n + 1}} for n in range(200)]
    nodes = [{"id": n} for n in range(150)] + [{"id": "x", "label": "late"}]
    content, table = ("".join(json.dumps(row) + "\n" for row in each) for each in (rows, nodes))
    graph = load.text(content, nodes=table, src="start.id", dst="end.id")
    assert (len(graph.edges), graph.column("labels", "label")["x"]) == (200, "late")
    late = '{"src": 1, "dst": 2}\n' * 200 + '{"src": 1, "dst": 3, "weight": 2}\n'
    assert "line 201: has a weight" in load.refusal(late)


def test_json_lines_from_bigquery(load):
    nodes = '{"id":"1","age":"30","v":0.5}\n{"id":"2","age":"41","v":2}\n'
    graph = load.text('{"src":"1","dst":"2","weight":"1.234"}\n', nodes=nodes)
    assert graph.edges == {(1, 2): 1.234}
    assert graph.column("features", "features") == {1: [30, 0.5], 2: [41, 2]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"src": 1, "dst": 2}\n\n{"src": 2}\n', "line 3"),
        ('{"src": 1, "dst": 2}\n[1, 2]\n', "line 2: is not a whole JSON object"),
        ('{\n "nodes": [],\n "links": []\n}', "an object on each line"),
        ('[{"src": 1, "dst": 2}]', "JSON Lines"),
        (zipped({"a.csv": "1,2", "b.csv": "2,3"}), "a zip of 2 files"),
        (workbook(a=[[1, 2]], b=[[2, 3]]), "name one with --sheet"),
        (workbook(a=[["src", "dst"], [1, 2], [2, None]]), "sheet 'a', line 3"),
        (zipped({"x.npy": "?"}), "save_npz"),
        (saved(sparse.csr_array([[0, np.nan], [0, 0]])), "entry (0, 1)"),
        (saved(sparse.coo_array((10**10, 10**10))), "over the limit"),
        ("*Vertices 2\n*Edges\n1 3\n", "line 3: the vertex 3 is outside 1 to 2"),
        ("*Vertices 2\n*Edges\n1 2\n1", "line 4: expected two vertices"),
        ('*Vertices 3\n1 "a"\n', "truncated"),
        ("*Vertices 2\n*Matrix\n0 1\n1", "3 values"),
        ("*Vertices 2000000000\n*Edges\n", "over the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_refusals(load, content, words):
    assert words in load.refusal(content)


def test_a_workbook_with_both_tables(load):
    edges = [["src", "dst", "time"], [1, 2, datetime(2026, 2, 3)], [2, 3, datetime(2026, 3, 2, 6)]]
    nodes = [["id", "label", "x"], [2, "a", 1.234], [3, None, 2]]
    path = load.write(workbook(Vertices=nodes, Edges=edges, Old=[[7, 8]]), "g.xlsx")
    graph = load(path, nodes=str(path), time="time", since="2026-03-01")
    assert (list(graph.edges), graph.metrics["format"]) == ([(2, 3)], "xlsx")
    assert graph.column("features", "features") == {2: [pytest.approx(1.234)], 3: [2]}
    assert list(load(path, sheet="old").edges) == [(7, 8)]


def test_ids_that_excel_rounded_are_warned_of(load):
    graph = load.text(workbook(a=[["src", "dst"], [4111111111111111, 2]]))
    assert "rounded" in graph.warnings[0]


def test_a_missing_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "pip install 'graphmill[excel]'" in load.refusal(workbook(a=[[1, 2]]))


def test_a_sheet_saved_with_tabs_keeps_an_empty_cell(load):
    graph = load.text("1 2\n", nodes="id\tlabel\tx\n1\ta\t1.5\n2\t\t2\n")
    assert graph.column("labels", "label") == {1: "a", 2: None}


def test_a_zipped_node_table(load):
    assert load.text("1 2\n", nodes=zipped({"n.csv": "id,label\n1,a\n"})).metrics["labelled"] == 1


def test_matrices(load):
    features = saved(sparse.csr_array([[0, 1], [2, 0], [0, 0]]))
    graph = load.text(saved(sparse.csr_array(np.eye(3, dtype=bool)[[1, 0, 2]])), nodes=features)
    assert (graph.edges, graph.metrics["directed"]) == ({(0, 1): None}, False)
    assert graph.column("features", "features") == {0: [0, 1], 1: [2, 0], 2: [0, 0]}
    assert load.text(features).edges == {(("src", 0), ("dst", 1)): 1, (("src", 1), ("dst", 0)): 2}


def test_pajek_from_igraph(load, tmp_path):
    two_mode = igraph.Graph.Bipartite([0, 0, 1, 1, 1], [(0, 2), (1, 2), (1, 3)])
    two_mode.write_pajek(str(tmp_path / "g.net"))
    graph = load(tmp_path / "g.net")
    assert [(a[1], b[1]) for a, b in graph.edges] == [(1, 3), (2, 3), (2, 4)]
    assert graph.ids[-1] == ("dst", 5)


@pytest.mark.parametrize(
    ("sections", "edges"),
    [
        ("*Arcs\n1 2 2.5 c Blue\n*Edges\n2 3 c Red", {(1, 2): 2.5, (2, 3): 1, (3, 2): 1}),
        ("*Arcs\n*Edges\n2 1", {(1, 2): None}),
        ('*Arcslist :1 "likes"\n1 2 3\n3 1', {(1, 2): None, (1, 3): None, (3, 1): None}),
        ("*Edgeslist\n3 1 2\n*Partition p\n*Vertices 3\n1\n1\n2", {(1, 3): None, (2, 3): None}),
        ("*Matrix\n0 2 0\n0 0 0.0\n10 0 0", {(1, 2): 2, (3, 1): 10}),
    ],
)
def test_pajek_sections(load, sections, edges):
    assert load.text(f"% A comment\n*Network n\n*Vertices 3\n{sections}\n").edges == edges


def write_ogb(folder, files):
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = "".join(",".join(map(str, np.atleast_1d(row))) + "\n" for row in rows)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize("seed", range(3))
def test_ogb(load, tmp_path, seed):
    rng = np.random.default_rng(seed)
    edges, order = rng.integers(0, 9, (20, 2)).tolist(), rng.permutation(10).tolist()
    features, labels = rng.integers(-9, 9, (10, seed + 1)) / 4, rng.integers(0, 3, 10).tolist()
    files = {
        "raw/edge": edges,
        "raw/node-feat": features,
        "raw/node-label": labels,
        "raw/num-edge-list": [20],
        "raw/num-node-list": [10],
        "split/time/train": order[:5],
        "split/time/valid": order[5:7],
        "split/time/test": order[7:9],
        "mapping/nodeidx2paperid": edges,
    }
    write_ogb(root := tmp_path / "ogbn", files)
    graph = load(root)
    assert graph.edges == simple_graph([(*edge, None) for edge in edges], False)
    assert graph.column("labels", "label") == dict(enumerate(labels))
    assert graph.column("features", "features") == dict(enumerate(features.tolist()))
    splits = ["train"] * 5 + ["val"] * 2 + ["test"] * 2 + [None]
    assert graph.column("labels", "split") == dict(zip(order, splits, strict=True))
    assert load(root / "raw").checksums == graph.checksums
    damage = {name: files[name][:-1] for name in ("raw/edge", "raw/node-feat", "raw/node-label")}
    for name, rows in [
        *damage.items(),
        ("raw/edge", [[0, 10]] * 20),
        ("raw/num-node-list", [5, 5]),
    ]:
        write_ogb(root, files | {name: rows})
        with pytest.raises(InputError, match=r"raw/\w+.*csv\.gz"):
            load(root)


def write_files(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content)
    return folder


def test_redshift_manifest(load, tmp_path):
    parts = {"pay_0000_part_00": "1|2\n2|3\n", "pay_0001_part_00": "3|1\n"}
    entries = [
        {"url": f"s3://bucket/unload/{name}", "meta": {"content_length": len(content)}}
        for name, content in parts.items()
    ]
    files = parts | {"pay_0002_part_00": "8|9\n", "pay_manifest": json.dumps({"entries": entries})}
    folder = write_files(tmp_path / "unload", files)
    for given in (folder, folder / "pay_*", folder / "pay_manifest"):
        assert load(given).ids == [1, 2, 3]
    assert "pay_0002_part_00" in load(folder).warnings[0]
    for damage in ({"pay_0000_part_00": "1|2\n"}, {"pay_manifest": files["pay_manifest"][:70]}):
        with pytest.raises(InputError, match="truncated"):
            load(write_files(folder, files | damage))
    (write_files(folder, files) / "pay_0001_part_00").unlink()
    with pytest.raises(InputError, match="pay_0001_part_00, which is not beside it"):
        load(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"q_1": "1,2\n", "q-manifest.csv": "s3://bucket/q/q_1\n", "q.metadata": "\0"},
        {"manifest.csv": "1,2\n", "more.csv": "2,1\n"},
        {
            "part-0-tid-1-a.csv": "7,8\n",
            "part-0-tid-2-a.csv": "1,2\n",
            "part-0-tid-3-a.csv": "8,9\n",
            "_committed_2": '{"added": ["part-0-tid-2-a.csv"], "removed": ["part-0-tid-1-a.csv"]}',
            "_started_2": "",
            "_started_3": "",
        },
    ],
    ids=["athena", "no manifest", "databricks"],
)
def test_other_manifests(load, tmp_path, files):
    assert load(write_files(tmp_path / "export", files)).ids == [1, 2]
