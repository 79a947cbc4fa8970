"""Arrows, censuses, --around and --significance, through the stage."""

from collections import Counter

import networkx as nx
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.engines.mining.census import directed_motifs, triads
from graphmill.tasks.stages.mine import counting, significance
from tests.engines.mining import directed_oracle as brute
from tests.support.platforms import needs_emulator
from tests.tasks.stages.mine.test_mine import Interrupting, rows, write_csv

GRAPH = nx.gnp_random_graph(24, 0.25, seed=5, directed=True)
CYCLE = brute.Written("0->1,1->2,2->0")
DIRECTED = {"directed": True}


@pytest.fixture
def graph(tmp_path):
    return write_csv(tmp_path / "edges.csv", ["src", "dst"], GRAPH.edges)


def column(result, name):
    return [row[name] for row in rows(result, "per_vertex")]


@pytest.mark.parametrize(
    ("where", "around"),
    [("here", []), ("workers", [3, 7]), pytest.param("emulator", [3, 7], marks=needs_emulator)],
)
def test_cycles_are_counted_and_listed_in_the_whole_graph_or_around_some_vertices(
    run_stage, graph, where, around, request, monkeypatch
):
    cluster = {"scheduler": request.getfixturevalue("scheduler")} if where == "workers" else {}
    if where == "emulator":
        monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
        cluster = {"device": "gpu", "workers": 1}
    mine = {"patterns": [CYCLE.text], "per_vertex": True, "list": True, "explain": True}
    mine["around"] = list(map(str, around))
    result = run_stage("mine", graph, load=DIRECTED, mine=mine, cluster=cluster)
    found = CYCLE.matches(GRAPH, around=around)
    assert result.metrics["counts"] == {CYCLE.text: len(found)}
    assert column(result, CYCLE.text) == brute.holding(GRAPH, found)
    listed = pq.read_table(result.output.tables["matches"].url)["vertices"].to_pylist()
    assert Counter(map(CYCLE.match, listed)) == Counter(found)
    assert "strongly connected component" in result.metrics["plan"]


def test_censuses_come_beside_a_pattern_without_arrows(run_stage, graph):
    mine = {"patterns": ["triangle"], "triads": True, "motifs": 4, "by_direction": True}
    metrics = run_stage("mine", graph, load=DIRECTED, mine=mine).metrics
    assert metrics["triads"] == {code: nx.triadic_census(GRAPH)[code] for code in triads()}
    assert metrics["motifs"] == brute.igraph_motifs(GRAPH, directed_motifs(4))
    assert metrics["counts"] == {"triangle": sum(nx.triangles(GRAPH.to_undirected()).values()) // 3}


def test_an_interrupted_count_per_vertex_resumes(run_stage, graph, monkeypatch):
    monkeypatch.setattr(counting, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(counting, "_SAVING_SHARE", 1e9)
    sections = {"load": DIRECTED, "cluster": {"threads": 1}}
    sections["mine"] = {"patterns": [CYCLE.text, "3-fan-in"], "triads": True, "per_vertex": True}
    with pytest.raises(KeyboardInterrupt):
        run_stage("mine", graph, listener=Interrupting("counting"), **sections)
    result = run_stage("mine", graph, **sections)
    assert result.metrics["chunks_reused"] == 3
    for name, text, induced in [
        (CYCLE.text, CYCLE.text, False),
        ("3-fan-in", "1->0,2->0,3->0", False),
        ("030C", CYCLE.text, True),
    ]:
        found = brute.Written(text).matches(GRAPH, induced)
        assert column(result, name) == brute.holding(GRAPH, found)


def test_an_estimate_from_all_chunks_is_the_count(run_stage, graph):
    mine = {
        "patterns": [CYCLE.text],
        "estimate": True,
        "estimate_share": 1,
        "estimate_seconds": 900,
    }
    estimates = run_stage("mine", graph, load=DIRECTED, mine=mine).metrics["estimates"]
    assert set(estimates[CYCLE.text].values()) == {len(CYCLE.matches(GRAPH))}


def test_significance_depends_on_the_seed_and_not_on_workers_or_interruptions(
    run_stage, graph, scheduler, monkeypatch
):
    mine = {"patterns": ["2-fan-in", "triangle"], "triads": True, "significance": 12}

    def run(**options):
        return rows(run_stage("mine", graph, load=DIRECTED, mine=mine, **options), "significance")

    monkeypatch.setattr(significance, "_PIECE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(listener=Interrupting("rewiring"), cluster={"threads": 1})
    resumed = run(cluster={"threads": 2})
    assert run(cluster={"scheduler": scheduler}, force=True) == resumed != run(seed=1)
    fans, triangles, *census = resumed
    # In-degrees are kept, and they alone decide the fans.
    assert (fans["mean"], fans["sd"], fans["z"]) == (fans["count"], 0, None)
    assert triangles["z"] == pytest.approx(
        (triangles["count"] - triangles["mean"]) / triangles["sd"]
    )
    assert [row["pattern"] for row in census] == list(triads())


def test_a_pattern_without_arrows_is_as_significant_as_in_the_undirected_graph(run_stage, graph):
    mine = {"patterns": ["triangle", "wedge"], "significance": 6}
    undirected = rows(run_stage("mine", graph, mine=mine), "significance")
    for more in ({}, {"triads": True}):
        result = run_stage("mine", graph, load=DIRECTED, mine=mine | more)
        assert rows(result, "significance")[:2] == undirected


def test_the_motifs_of_e_coli_are_far_above_chance(run_stage, shared_data):
    mine = {"patterns": ["feed-forward", "bi-fan"], "induced": True, "significance": 100}
    result = run_stage("mine", shared_data / "directed/ecoli.parquet", load=DIRECTED, mine=mine)
    assert result.metrics["counts"] == {"feed-forward": 40, "bi-fan": 203}
    assert all(row["z"] > 5 and row["p"] == 1 / 101 for row in rows(result, "significance"))


@pytest.mark.parametrize(
    "mine",
    [{"patterns": ["0->1,1-2"]}, {"triads": True}, {"motifs": 3, "by_direction": True}],
)
def test_arrows_on_an_undirected_graph_name_the_option_to_add(run_stage, graph, mine):
    with pytest.raises(InputError, match="add --directed"):
        run_stage("mine", graph, mine=mine)


def test_a_pattern_too_large_to_search_around_a_vertex_is_refused(run_stage, graph):
    with pytest.raises(InputError, match="at most 7 vertices"):
        run_stage("mine", graph, mine={"patterns": ["9-clique"], "around": ["3"]})
