import signal
import subprocess
import sys

import networkx as nx
import pytest

from graphmill.configs.errors import InputError
from graphmill.engines.cuda import Emulator
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.results import findings_of
from tests.engines.traversal.graphs import random_graph, to_networkx
from tests.support.platforms import needs_emulator

ALL = ["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "edges.txt").write_text(text)
        return tmp_path / "edges.txt"

    return write


def named_graph(write, directed):
    """A file with word ids, and the same graph in NetworkX."""
    graph = random_graph(3, vertices=60, edges=90, directed=directed, weights=[1.0, 2.0, 3.5])
    twin = nx.relabel_nodes(to_networkx(graph), "v{}".format)
    twin.remove_nodes_from(list(nx.isolates(twin)))
    twin.add_edge("island", "islet", weight=1.0)
    return write("".join(f"{a} {b} {w}\n" for a, b, w in twin.edges(data="weight"))), twin


def column(result, name):
    table = result.output.read("values").to_pydict()
    keys = zip(table["id"], table["side"], strict=True) if "side" in table else table["id"]
    return dict(zip(keys, table[name], strict=True))


def reachable(result, name):
    return {vertex: value for vertex, value in column(result, name).items() if value is not None}


@pytest.mark.parametrize(("directed", "weighted"), [(False, False), (True, True), (True, False)])
def test_every_column_matches_networkx_without_starting_workers(
    run_stage, write, monkeypatch, directed, weighted
):
    monkeypatch.setattr("graphmill.tasks.cluster.cluster.Cluster.client", pytest.fail)
    file, twin = named_graph(write, directed)
    source, weight = max(twin, key=twin.degree), "weight" if weighted else None
    settings = {"algorithms": ALL, "source": source, "weighted": weighted}
    result = run_stage(
        "traverse", file, load={"directed": directed}, traverse=settings, cluster={"workers": 2}
    )
    assert result.output.read("values").column_names == ["id", *ALL]
    ranks = nx.pagerank(twin, tol=1e-14, max_iter=999, weight=weight)
    assert column(result, "pagerank") == pytest.approx(ranks, abs=1e-6)
    assert reachable(result, "bfs") == nx.single_source_shortest_path_length(twin, source)
    assert reachable(result, "sssp") == nx.single_source_dijkstra_path_length(twin, source)
    between = nx.betweenness_centrality(twin, normalized=False, weight=weight)
    assert column(result, "betweenness") == pytest.approx(between)
    assert column(result, "cores") == nx.core_number(twin.to_undirected())
    parts = sorted(nx.connected_components(twin.to_undirected()), key=lambda c: (-len(c), min(c)))
    assert column(result, "components") == {v: k for k, part in enumerate(parts) for v in part}
    assert (result.metrics["blocking"], result.metrics["components"]) == ("none", len(parts))
    assert set(result.seconds) == {"total", "prepare", "compile", "kernel"}
    tables = {
        found.title: found for found in findings_of(result.output) if isinstance(found, Table)
    }
    assert tables["Highest PageRank"].rows[0][0] == max(ranks, key=ranks.get)
    assert tables["Highest betweenness"].rows[0][0] == max(between, key=between.get)


def test_personalised_ranks(run_stage, write):
    file, twin = named_graph(write, True)
    chosen = sorted(twin)[3:5]
    result = run_stage("traverse", file, load={"directed": True}, traverse={"personalise": chosen})
    restart = dict.fromkeys(chosen, 1)
    ranks = nx.pagerank(twin, personalization=restart, tol=1e-14, max_iter=999, weight=None)
    assert column(result, "pagerank") == pytest.approx(ranks, abs=1e-6)


def test_a_source_in_a_bipartite_graph(run_stage, write):
    file = write("1 1\n1 2\n3 2\n")

    def search(**settings):
        settings["algorithms"] = ["bfs"]
        return run_stage("traverse", file, load={"bipartite": True}, traverse=settings)

    either = search(source="1")
    assert column(either, "bfs") == {(1, "src"): 0, (1, "dst"): 1, (2, "dst"): 1, (3, "src"): 2}
    assert "both sides" in either.warnings[0]
    assert column(search(source="1", side="dst"), "bfs")[3, "src"] == 3
    assert column(search(source="2"), "bfs")[2, "dst"] == 0
    with pytest.raises(InputError, match="not on the src side"):
        search(source="2", side="src")


@pytest.mark.parametrize(
    ("edges", "settings", "cause"),
    [
        ("7 8", {"algorithms": ["bfs"]}, "--source"),
        ("7 8", {"algorithms": ["bfs"], "source": "9"}, "--source 9: unknown vertex"),
        ("7 8", {"algorithms": ["bfs"], "source": "007"}, "--source 007: unknown vertex"),
        ("7 8", {"algorithms": ["bfs"], "source": "9" * 30}, "unknown vertex"),
        ("7 8", {"algorithms": ["bfs"], "source": "7", "side": "dst"}, "not bipartite"),
        ("7 8", {"personalise": ["oak"]}, "--personalise oak: unknown vertex"),
        ("7 8", {"source": "9"}, "--source 9: unknown vertex"),
        ("7 8", {"damping": 1}, "damping"),
        ("7 8", {"weighted": True}, "has none"),
        ("7 8 1\n8 9 -4", {"algorithms": ["sssp"], "source": "7"}, "8 to 9 has a negative weight"),
        ("7 8 1\n8 9 -4", {"weighted": True}, "8 to 9 has a negative weight"),
        ("7 8 1\n8 9 -4", {"algorithms": ["cores"], "weighted": True}, "negative weight"),
        ("7 8 0\n8 9 1", {"algorithms": ["betweenness"], "weighted": True}, "zero weight"),
    ],
)
def test_refusals_name_the_cause(run_stage, write, edges, settings, cause):
    with pytest.raises(InputError, match=cause):
        run_stage("traverse", write(edges + "\n"), traverse=settings)


def test_weights_that_go_unused_are_not_refused(run_stage, write):
    result = run_stage("traverse", write("1 2 -4\n2 3 0\n"), traverse={"algorithms": ALL[3:]})
    assert column(result, "betweenness") == {1: 0, 2: 1, 3: 0}


@pytest.mark.parametrize(
    ("edges", "settings", "warning"),
    [
        ("1 2", {"source": "1"}, "give --personalise"),
        ("1 2", {"algorithms": ["sssp"], "source": "1"}, "every edge as 1"),
        ("1 2 5", {"algorithms": ["bfs"], "source": "1", "weighted": True}, "use sssp"),
    ],
)
def test_a_request_that_may_surprise_is_warned_of(run_stage, write, edges, settings, warning):
    (said,) = run_stage("traverse", write(edges + "\n"), traverse=settings).warnings
    assert warning in said


def test_the_iteration_limit_warns_and_gives_ranks(cli, write):
    done = cli("traverse", write("1 2\n2 3\n"), "--max-iterations", 2, "--blocking", "bins")
    assert done.returncode == 0, done.stderr
    assert "limit of 2 iterations" in " ".join(done.stderr.split())
    assert "Highest PageRank" in done.stdout


def test_the_key_holds_only_what_decides_the_result(run_stage, write):
    file = write("1 2\n2 3\n3 4\n")

    def key(seed=0, **settings):
        return run_stage("traverse", file, seed=seed, traverse=settings).output.key

    assert key() == key(seed=1, blocking="bins", samples=2) != key(damping=0.5)
    assert key(algorithms=["betweenness"]) == key(1, algorithms=["betweenness"], damping=0.5)
    assert key(algorithms=["betweenness"], samples=2) != key(
        1, algorithms=["betweenness"], samples=2
    )


def test_workers_share_the_sources(run_stage, write, scheduler):
    file, twin = named_graph(write, False)
    settings = {"algorithms": ["betweenness", "bfs"], "source": "island"}
    result = run_stage("traverse", file, traverse=settings, cluster={"scheduler": scheduler})
    between = nx.betweenness_centrality(twin, normalized=False)
    assert column(result, "betweenness") == pytest.approx(between)
    assert reachable(result, "bfs") == {"island": 0, "islet": 1}


KILLED_AFTER_FIVE_BATCHES = """
import os, signal, sys
from contextlib import nullcontext
from graphmill.tasks.runtime.settings import read_settings
from graphmill.tasks.runtime import progress
from graphmill.tasks.runtime import runner
from graphmill.tasks.stages.traverse import batches

class Killer(progress.Listener):
    def progress(self, label, total, done=0, **_):
        lives = iter(range(4, -1, -1))
        advance = lambda _: next(lives) or os.kill(os.getpid(), signal.SIGKILL)
        return nullcontext(advance) if label == "Betweenness" else super().progress(label, total)

batches.BATCH_WORK = 1
settings = {
    "store": sys.argv[1],
    "load": {"graph": sys.argv[2]},
    "traverse": {"algorithms": ["betweenness"]},
    "cluster": {"threads": 2},
}
runner.run_stage("traverse", read_settings(None, settings), Killer())
"""


def test_finished_batches_outlive_a_kill(run_stage, write, tmp_path):
    file, twin = named_graph(write, False)
    command = [sys.executable, "-P", "-c", KILLED_AFTER_FIVE_BATCHES, tmp_path / "store", file]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    result = run_stage("traverse", file, traverse={"algorithms": ["betweenness"]})
    assert result.metrics["resumed_sources"] == 10
    between = nx.betweenness_centrality(twin, normalized=False)
    assert column(result, "betweenness") == pytest.approx(between)


@needs_emulator
def test_a_gpu_runs_what_it_has_kernels_for(run_stage, write, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    twin = nx.lollipop_graph(4, 3)
    file = write("".join(f"{a} {b}\n" for a, b in twin.edges))
    settings = {"algorithms": ALL, "source": "0"}
    result = run_stage("traverse", file, traverse=settings, cluster={"device": "gpu"})
    on_gpu = {name for name, ran in result.metrics["algorithms"].items() if ran["device"] == "gpu"}
    assert on_gpu == {"pagerank", "bfs", "betweenness"}
    assert column(result, "pagerank") == pytest.approx(nx.pagerank(twin, tol=1e-12), abs=1e-6)
    assert column(result, "bfs") == nx.single_source_shortest_path_length(twin, 0)
    between = nx.betweenness_centrality(twin, normalized=False)
    assert column(result, "betweenness") == pytest.approx(between)


@needs_emulator
def test_a_graph_too_large_for_the_gpu_runs_on_the_cpu(run_stage, write, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: Emulator(memory=8))
    result = run_stage("traverse", write("1 2\n"), cluster={"device": "gpu", "workers": 1})
    assert result.output.manifest["device"] == "cpu"
    assert "does not fit the GPU" in result.warnings[0]
    assert column(result, "pagerank") == pytest.approx({1: 0.5, 2: 0.5})
