import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from statistics import mean, median
from types import SimpleNamespace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.findings import Diagram, decode
from graphmill.tasks.stages.report import diagrams, figures
from graphmill.tasks.stages.report.degrees import degrees_of
from graphmill.tasks.stages.report.sections import arrange
from graphmill.tasks.stages.train.report import sections
from tests.support.jobs import write_job

BARE = {"mine": {"enabled": False}, "traverse": {"enabled": False}}
HOSTILE = ["<script>alert(1)</script>", '"><b onclick=x>', "=1+1", "$x^$", "{{7*7}}", "y" * 300]


class Page(HTMLParser):
    """The report as a browser's parser sees it."""

    def __init__(self, result):
        super().__init__()
        self.tags, self.attributes, self.texts, self.rows = set(), [], [], []
        self._in_cell = False
        self.source = Path(result.metrics["report"]).read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data
        if data.strip():
            self.texts.append(data.strip())

    def values(self, attribute):
        return [value for name, value in self.attributes if name == attribute]


def svg_texts(image):
    svg = ElementTree.fromstring(base64.b64decode(image.partition("base64,")[2]))
    return [text.text for text in svg.findall(".//{*}text")]


def write_edges(folder, edges):
    pq.write_table(pa.table(list(zip(*edges, strict=True)), ["src", "dst"]), folder / "g.parquet")
    return folder / "g.parquet"


@pytest.fixture
def job(tmp_path):
    folder = write_job(tmp_path / "job").parent
    return {
        "graph": folder / "edges.csv",
        "load": {"nodes": folder / "nodes.parquet"},
        "cluster": {"workers": 1},
        "mine": {"patterns": ["triangle"]},
        "train": {"epochs": 3, "hidden": 8},
    }


def test_a_trained_graph_gives_one_file_with_the_findings_first(run_stage, job):
    result = run_stage("report", **job)
    page = Page(result)
    order = ["load", "traverse", "mine", "train", "partition", "training", "allreduce", "run"]
    assert page.values("id") == order
    assert page.values("href") == [f"#{anchor}" for anchor in order]
    assert all(svg_texts(source) for source in page.values("src"))
    assert not re.search(r"url\(|@import|https?:", page.source)

    vertices = result.table("vertices").to_pylist()
    parts = {str(row["id"]): row["part"] for row in vertices}
    lines = job["graph"].read_text().splitlines()[1:]
    graph = nx.Graph([ends for line in lines if len(set(ends := line.split(",")[:2])) == 2])
    cut = mean(parts[a] != parts[b] for a, b in graph.edges)
    tested = [row for row in vertices if row["split"] == "test"]
    right = mean(row["predicted"] == row["label"] for row in tested)
    assert f"{sum(nx.triangles(graph).values()) // 3:,} triangle matches" in page.text
    assert f"{right:.1%} test accuracy {cut:.1%} of edges cut" in page.text

    forecast = run_stage("allreduce", **job).table("forecast").to_pylist()
    rings = [row for row in forecast if row["algorithm"] == "ring"]
    best = min(rings, key=lambda row: row["step_seconds"])
    assert re.search(rf"Simulated [^<]* on {best['ranks']:,} workers joined in rings", page.source)
    assert ["place", "the model has no embedding tables to place"] in page.rows


def test_average_precision_replaces_accuracy(run_stage, job):
    sought = pq.read_table(job["load"]["nodes"])["label"].drop_null()[0].as_py()
    job["train"]["positive"] = str(sought)
    trained = run_stage("train", **job)
    ranked = trained.table("predictions").sort_by("rank").to_pylist()
    hits = [row["label"] == sought for row in ranked if row["split"] == "test"]
    precision = mean(mean(hits[: at + 1]) for at, hit in enumerate(hits) if hit)
    classifier, _ = sections(trained.output)
    assert classifier.tiles == {"test average precision": f"{precision:.1%}"}
    assert f"chance gives about {mean(hits):.1%}" in classifier.summary


def test_the_window_is_told(run_stage, tmp_path):
    days = "".join(f"{day},{day + 1},2024-05-0{day}\n" for day in range(1, 6))
    (file := tmp_path / "g.csv").write_text(f"src,dst,at\n{days}")
    loaded = run_stage("load", file, load={"time": "at", "until": "2024-05-04"})
    told = arrange({"load": loaded.output}, [])[0].summary
    assert re.search("3 edges.* from 2024-05-01 .* to 2024-05-03 .* before 2024-05-04", told)


def test_users_text_stays_text(run_stage, tmp_path):
    file = write_edges(tmp_path, [(HOSTILE[0], other) for other in [*HOSTILE[1:], "a\x1bb"]])
    result = run_stage("report", file, report={"title": HOSTILE[1] * 5}, mine=BARE["mine"])
    page = Page(result)
    assert not page.tags & {"script", "link", "iframe"}
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert {*HOSTILE, r"a\x1bb"} <= {row[0] for row in page.rows if row}
    assert HOSTILE[1] * 5 in page.texts


def test_users_text_stays_text_in_a_drawing():
    labels = ["$x^$", "<script>", "a\x00b", "z" * 300]
    drawn = svg_texts(figures.image(Diagram("", labels, [(0, 1), (2, 3)])))
    assert drawn == ["$x^$", "<script>", "a b", "z" * 11 + "…"]


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_degrees_match_networkx(run_stage, tmp_path, kind):
    edges = (np.random.default_rng(0).random((900, 2)) ** 3 * [150, 60]).astype(int).tolist()
    load = {"directed": kind == "directed", "bipartite": kind == "bipartite"}
    loaded = run_stage("load", write_edges(tmp_path, edges), load=load)
    if kind == "bipartite":
        graph = nx.Graph((f"{a} (src)", f"{b} (dst)") for a, b in edges)
        expected = [{v: d for v, d in graph.degree if side in v} for side in ("src", "dst")]
    else:
        graph = (nx.DiGraph if load["directed"] else nx.Graph)((str(a), str(b)) for a, b in edges)
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        views = [graph.out_degree, graph.in_degree] if load["directed"] else [graph.degree]
        expected = [dict(view) for view in views]
    context = SimpleNamespace(
        graph=StoredGraph.of(loaded.output), must_divide=lambda *_, **__: False
    )
    for found, degree in zip(degrees_of(context), expected, strict=True):
        values = list(degree.values())
        assert (found.mean, found.median) == pytest.approx((mean(values), median(values)))
        assert found.largest == degree[found.largest_vertex] == max(values)
        at, shares = found.tail()
        assert (at[0], at[-1]) == (min(filter(None, values)), max(values))
        assert shares == pytest.approx([mean(d >= least for d in values) for least in at])


def test_a_graph_without_edges(run_stage, tmp_path):
    result = run_stage("report", write_edges(tmp_path, [(1, 1)]), **BARE)
    assert "An undirected graph of 1 vertex and 0 edges." in Page(result).texts


def test_a_network_study_without_training_names_its_fastest_time(run_stage, tmp_path):
    (measured := tmp_path / "nccl.csv").write_text("bytes,time_us\n1000,10\n3000,30\n")
    asked = {"calibrate": measured, "bytes": 2000}
    page = Page(run_stage("report", write_edges(tmp_path, [(1, 2)]), allreduce=asked, **BARE))
    assert re.search("allreduce of 2 kB takes 20 µs .*interpolated from measurements", page.text)
    assert ["mean", "1"] in page.rows


def test_a_cycle_is_drawn_without_crossings():
    edges = [(0, 2), (2, 4), (4, 1), (1, 3), (3, 0)]
    seats = np.array(diagrams.on_a_circle(Diagram("", "abcde", edges)))
    sides = [np.linalg.norm(seats[a] - seats[b]) for a, b in edges]
    assert sides == pytest.approx([2 * np.sin(np.pi / 5)] * 5)


def test_a_chart_as_it_is_stored_has_its_units_on_the_ticks():
    stored = """{"type": "chart", "title": "t", "x_label": "bytes", "y_label": "seconds",
        "series": {"ring": [[1000, 1e4, 1e6], [1e-6, null, 1e-3]]},
        "note": "", "kind": "line", "log_x": true, "log_y": true}"""
    drawn = svg_texts(figures.image(decode(json.loads(stored))))
    assert {"1 kB", "1 MB", "10 µs", "1 ms"} <= set(drawn)
