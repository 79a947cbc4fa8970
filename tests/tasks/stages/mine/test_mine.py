import csv
from contextlib import contextmanager
from itertools import combinations
from math import comb
from pathlib import Path

import networkx as nx
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

from graphmill.configs.errors import InputError
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.stages.mine import counting, matches
from tests.engines.mining import oracle
from tests.support.platforms import needs_emulator

GRAPH = nx.relabel_nodes(nx.powerlaw_cluster_graph(60, 4, 0.6, seed=1), lambda v: f"{v:03d}")
TRIANGLES = {frozenset(c) for c in nx.enumerate_all_cliques(GRAPH) if len(c) == 3}
SQUARES = len(oracle.matches(GRAPH, parse_pattern("4-cycle")))
HOSTILE = '"); import os, sys #\n*/'


def write_csv(file, header, rows):
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([header, *rows])
    return file


@pytest.fixture
def graph(tmp_path):
    return write_csv(tmp_path / "edges.csv", ["src", "dst"], GRAPH.edges)


def rows(result, table):
    return result.output.read(table).to_pylist()


def test_the_default_is_triangles_and_4_cycles_without_a_cluster(run_stage, graph, monkeypatch):
    monkeypatch.delattr("graphmill.tasks.cluster.cluster.Cluster._start")
    result = run_stage("mine", graph, cluster={"workers": 2})
    assert result.metrics["counts"] == {"triangle": len(TRIANGLES), "4-cycle": SQUARES}
    assert rows(result, "counts")[0] == {
        "pattern": "triangle",
        "induced": False,
        "count": len(TRIANGLES),
    }
    assert {"prepare", "compile", "kernel"} <= set(result.output.manifest["seconds"])


@pytest.mark.parametrize(
    "where", ["here", "workers", pytest.param("emulator", marks=needs_emulator)]
)
def test_counts_vertices_and_matches_come_in_the_users_ids(
    run_stage, graph, where, request, monkeypatch
):
    cluster = {"scheduler": request.getfixturevalue("scheduler")} if where == "workers" else {}
    if where == "emulator":
        monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
        cluster = {"device": "gpu", "workers": 1}
    monkeypatch.setattr(matches, "PART_ROWS", 40)
    mine = {"patterns": ["triangle"], "motifs": 3, "per_vertex": True, "list": True}
    result = run_stage("mine", graph, mine=mine, cluster=cluster)
    wedges = sum(comb(degree, 2) for _, degree in GRAPH.degree) - 3 * len(TRIANGLES)
    assert result.metrics["motifs"] == {"wedge": wedges, "triangle": len(TRIANGLES)}
    assert result.output.manifest["device"] == ("gpu" if where == "emulator" else "cpu")
    per_vertex = rows(result, "per_vertex")
    assert list(per_vertex[0]) == ["id", "triangle", "wedge", "motif triangle"]
    assert {row["id"]: row["triangle"] for row in per_vertex} == nx.triangles(GRAPH)
    listed = pq.read_table(result.output.tables["matches"].url)["vertices"].to_pylist()
    assert len(listed) == len(TRIANGLES)
    assert set(map(frozenset, listed)) == TRIANGLES
    assert len(result.output.parts("matches")) > 1


def test_a_limit_bounds_each_pattern_and_no_match_gives_an_empty_table(run_stage, graph):
    result = run_stage(
        "mine", graph, mine={"patterns": ["triangle", "8-star"], "list": True, "limit": 7}
    )
    assert [row["pattern"] for row in rows(result, "matches")] == ["triangle"] * 7 + ["8-star"] * 7
    assert result.metrics["counts"]["triangle"] == len(TRIANGLES)
    assert (
        rows(run_stage("mine", graph, mine={"patterns": ["20-clique"], "list": True}), "matches")
        == []
    )


def test_around_takes_an_id_from_the_side_that_is_named(run_stage, tmp_path):
    (graph := tmp_path / "edges.csv").write_text("src,dst\n1,1\n1,2\n1,3\n2,1\n")

    def wedges(side):
        mine = {"patterns": ["wedge"], "around": ["2"], "around_side": side}
        result = run_stage("mine", graph, load={"bipartite": True}, mine=mine)
        return result.metrics["counts"]["wedge"]

    assert (wedges("src"), wedges("dst")) == (1, 2)


def test_bipartite_matches_say_which_side_each_id_is_on(run_stage, tmp_path):
    file = write_csv(tmp_path / "pairs.csv", ["src", "dst"], [(1, 1), (1, 2)])
    mine = {"patterns": ["wedge"], "list": True}
    (match,) = rows(run_stage("mine", file, load={"bipartite": True}, mine=mine), "matches")
    assert (match["vertices"][1], match["sides"]) == (1, ["dst", "src", "dst"])


def test_direction_is_ignored_with_a_warning(run_stage, graph):
    result = run_stage("mine", graph, load={"directed": True})
    assert result.metrics["counts"]["triangle"] == len(TRIANGLES)
    assert "ignores direction" in result.output.manifest["warnings"][0]


@pytest.mark.parametrize(("vertices", "size"), [(90, 45), (150, 75), (270, 135)])
def test_a_huge_count_is_stored_exactly(run_stage, tmp_path, vertices, size):
    file = write_csv(tmp_path / "all.csv", ["src", "dst"], combinations(range(vertices), 2))
    result = run_stage("mine", file, mine={"patterns": [f"{size}-clique"]}, cluster={"workers": 1})
    assert result.metrics["counts"] == {f"{size}-clique": comb(vertices, size)}
    assert int(rows(result, "counts")[0]["count"]) == comb(vertices, size)


@pytest.mark.parametrize("on_workers", [False, True])
def test_frequent_patterns_can_be_counted_by_their_text(
    run_stage, graph, tmp_path, on_workers, request
):
    labels = {vertex: [HOSTILE, "b"][int(vertex) % 2] for vertex in GRAPH}
    load = {"nodes": write_csv(tmp_path / "nodes.csv", ["id", "label"], labels.items())}
    cluster = {"scheduler": request.getfixturevalue("scheduler")} if on_workers else {}
    result = run_stage(
        "mine", graph, load=load, mine={"frequent": 3, "support": 10}, cluster=cluster
    )
    row = next(
        r
        for r in rows(result, "frequent")
        if r["shape"] == "triangle" and len(set(r["labels"])) == 2
    )
    found = [t for t in TRIANGLES if sorted(labels[v] for v in t) == sorted(row["labels"])]
    images = [{v for t in found for v in t if labels[v] == label} for label in row["labels"]]
    assert (row["size"], row["support"]) == (3, min(map(len, images)))

    result = run_stage(
        "mine", graph, load=load, mine={"patterns": [row["pattern"]], "explain": True}
    )
    assert result.metrics["counts"] == {row["pattern"]: len(found)}
    assert "for v1 in N(v0)" in result.metrics["plan"]
    sources = {
        file.name: file.read_text() for file in Path(result.metrics["source_folder"]).iterdir()
    }
    assert set(sources) == {"T1.py", "T1.cu"}
    assert not any("import os" in source for source in sources.values())


def test_an_estimate_brackets_the_count_and_depends_on_the_seed(run_stage, tmp_path):
    big = nx.powerlaw_cluster_graph(3000, 5, 0.6, seed=2)
    file = write_csv(tmp_path / "big.csv", ["src", "dst"], big.edges)
    mine = {"patterns": ["triangle", "12-clique"], "estimate": True, "estimate_seconds": 900}
    first, second = (run_stage("mine", file, mine=mine, seed=seed) for seed in (1, 2))
    found = first.metrics["estimates"]["triangle"]
    assert found["low"] < sum(nx.triangles(big).values()) // 3 < found["high"]
    assert found != second.metrics["estimates"]["triangle"]
    assert first.metrics["chunks_sampled"] < first.metrics["chunks"] / 10
    assert first.metrics["expected_seconds"] > 0
    assert "no match of 12-clique" in first.output.manifest["warnings"][0]
    assert "counts" not in first.metrics
    assert first.metrics["walks"] == {}


def test_an_estimate_with_no_time_for_chunks_comes_from_walks(run_stage, tmp_path):
    file = write_csv(tmp_path / "g.csv", ["src", "dst"], nx.complete_graph(30).edges)
    mine = {"patterns": ["6-cycle", "triangle"], "estimate": True, "estimate_seconds": 1e-6}
    result = run_stage("mine", file, mine=mine)
    assert (result.metrics["chunks_sampled"], list(result.metrics["walks"])) == (
        0,
        mine["patterns"],
    )
    cycles = result.metrics["estimates"]["6-cycle"]["count"]
    assert cycles == pytest.approx(30 * 29 * 28 * 27 * 26 * 25 / 12)
    assert result.table("estimates")["count"][0].as_py() == cycles


class Interrupting(Listener):
    """Stops the stage at the third step of one progress bar."""

    def __init__(self, label):
        self.label, self.steps = label, 0

    @contextmanager
    def progress(self, label, total, done=0, **_):
        def advance(_):
            self.steps += label == self.label
            if self.steps == 3:
                raise KeyboardInterrupt

        yield advance


def test_other_workers_reuse_the_finished_chunks(run_stage, graph, scheduler, monkeypatch):
    monkeypatch.setattr(counting, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(counting, "_SAVING_SHARE", 1e9)
    mine = {"per_vertex": True}
    with pytest.raises(KeyboardInterrupt):
        run_stage(
            "mine", graph, mine=mine, cluster={"threads": 1}, listener=Interrupting("counting")
        )
    result = run_stage("mine", graph, mine=mine, cluster={"scheduler": scheduler})
    assert result.metrics["chunks_reused"] == 3
    assert result.metrics["counts"] == {"triangle": len(TRIANGLES), "4-cycle": SQUARES}
    assert {row["id"]: row["triangle"] for row in rows(result, "per_vertex")} == nx.triangles(GRAPH)


def test_a_worker_that_runs_several_tasks_at_once_counts_right(run_stage, tmp_path):
    file = write_csv(tmp_path / "all.csv", ["src", "dst"], combinations(range(400), 2))
    with LocalCluster(
        n_workers=1,
        threads_per_worker=4,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as workers:
        cluster = {"scheduler": workers.scheduler_address, "threads": 1}
        result = run_stage("mine", file, cluster=cluster)
    assert result.metrics["counts"] == {"triangle": comb(400, 3), "4-cycle": 3 * comb(400, 4)}


def test_finished_parts_of_a_listing_are_not_written_again(run_stage, graph, tmp_path, monkeypatch):
    monkeypatch.setattr(matches, "PART_ROWS", 20)
    mine = {"patterns": ["triangle"], "list": True}
    with pytest.raises(KeyboardInterrupt):
        run_stage(
            "mine", graph, mine=mine, cluster={"threads": 1}, listener=Interrupting("listing")
        )
    kept = {file.stat().st_mtime_ns for file in tmp_path.rglob("matches-*")}
    result = run_stage("mine", graph, mine=mine)
    assert (
        len(kept & {Path(part.url).stat().st_mtime_ns for part in result.output.parts("matches")})
        == len(kept)
        > 0
    )
    assert {frozenset(row["vertices"]) for row in rows(result, "matches")} == TRIANGLES


@pytest.mark.parametrize(
    ("mine", "cause"),
    [
        ({"patterns": ["0-1,2-3"]}, "'0-1,2-3': it is disconnected"),
        ({"patterns": ["triangle:a,a,a"]}, "the graph has none"),
        ({"patterns": ["9-star"], "induced": True}, "at most 6 leaves"),
        ({"frequent": 2, "support": 3}, "needs vertex labels"),
        ({"frequent": 2}, "go together"),
        ({"limit": 2}, "add --list"),
        ({"estimate": True, "list": True}, "totals only"),
    ],
)
def test_a_bad_request_names_its_cause(run_stage, graph, mine, cause):
    with pytest.raises(InputError, match=cause):
        run_stage("mine", graph, mine=mine)
