"""The divided path gives the whole path's tables, metrics and findings, and NetworkX's values."""

import os
import signal
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pytest
from distributed import Client, LocalCluster

from graphmill.configs.errors import InputError
from graphmill.engines.ranges import merge_descending
from graphmill.tasks.cluster import memory
from graphmill.tasks.data import by_range
from graphmill.tasks.stages.traverse.divided import rounds
from tests.engines.traversal.graphs import grid, random_graph, to_networkx
from tests.support.divided import TINY, Notes, assert_same_results, write_graph

DIVISIBLE = ["cores", "pagerank", "bfs", "sssp", "components"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(by_range, "MIN_RANGE_VERTICES", 100)
    monkeypatch.setattr(by_range, "MIN_BATCH_EDGES", 150)


def skewed(tmp_path, directed):
    """Hubs, dangling vertices, zero weights, opposite arcs, and small components of tied sizes."""
    graph = random_graph(5, vertices=420, edges=900, directed=directed, weights=[0, 1, 2.5, 0.1])
    twin = to_networkx(graph)
    twin.remove_nodes_from(list(nx.isolates(twin)))
    twin.add_weighted_edges_from((b, a, 2.0) for a, b in list(twin.edges)[::7])
    for island in range(8):
        nx.add_path(twin, [500 + island + 50 * k for k in range(2 + island % 3)], weight=1.0)
    twin = nx.relabel_nodes(twin, lambda vertex: f"v{vertex * 7919 % 1009:04}")
    return write_graph(tmp_path, twin), twin


def column(result, name):
    table = result.output.read("values").to_pydict()
    return {v: x for v, x in zip(table["id"], table[name], strict=True) if x is not None}


def assert_networkx_agrees(result, twin, source, **pagerank):
    ranks = nx.pagerank(twin, tol=1e-14, max_iter=999, **pagerank)
    assert column(result, "pagerank") == pytest.approx(ranks, abs=1e-6)
    assert column(result, "bfs") == nx.single_source_shortest_path_length(twin, source)
    assert column(result, "sssp") == nx.single_source_dijkstra_path_length(twin, source)
    assert column(result, "cores") == nx.core_number(twin.to_undirected())
    parts = sorted(nx.connected_components(twin.to_undirected()), key=lambda c: (-len(c), min(c)))
    assert column(result, "components") == {v: k for k, part in enumerate(parts) for v in part}


@pytest.mark.parametrize(
    ("directed", "weighted", "personalised"),
    [(False, False, False), (True, False, True), (True, True, False), (False, True, True)],
)
def test_one_worker_streams_to_the_same_results(
    run_stage, tmp_path, monkeypatch, directed, weighted, personalised
):
    monkeypatch.setattr("graphmill.engines.traversal.scheduling.ARCS_PER_THREAD", 8)
    file, twin = skewed(tmp_path, directed)
    source, restarts = max(twin, key=twin.degree), sorted(twin)[3::150] if personalised else []
    settings = {"algorithms": DIVISIBLE, "source": source, "personalise": restarts}
    given = {"load": {"directed": directed}, "traverse": settings | {"weighted": weighted}}
    whole, notes = run_stage("traverse", file, **given), Notes()
    cluster = TINY | {"workers": 1, "threads": 2}
    divided = run_stage("traverse", file, force=True, listener=notes, cluster=cluster, **given)
    assert "the work is divided" in notes.text
    assert len(divided.output.parts("values")) > 3
    assert_same_results(whole, divided, "values")
    pagerank = {"personalization": dict.fromkeys(restarts, 1) or None}
    assert_networkx_agrees(divided, twin, source, weight="weight" if weighted else None, **pagerank)


@pytest.mark.parametrize(
    "limits",
    [
        {"iterations": 0},
        {"iterations": 3},
        {"max_iterations": 2},
        {"tolerance": 1e-9, "damping": 0.3},
    ],
)
def test_pagerank_stops_where_the_whole_path_does(run_stage, tmp_path, limits):
    file, _ = skewed(tmp_path, False)
    settings = {"algorithms": ["pagerank"], **limits}
    whole = run_stage("traverse", file, traverse=settings)
    cluster = TINY | {"workers": 1}
    divided = run_stage("traverse", file, force=True, traverse=settings, cluster=cluster)
    assert_same_results(whole, divided, "values")


def test_long_paths_take_few_rounds(run_stage, tmp_path, monkeypatch):
    """Components, whatever the ids. Searches, where neighbours have near ids."""
    taken, step = {}, rounds.Rounds.step

    def counted(self, *arguments):
        taken[self._name] = self.done + 1
        return step(self, *arguments)

    monkeypatch.setattr(rounds.Rounds, "step", counted)
    cluster = TINY | {"workers": 1}
    shuffled = nx.path_graph(np.random.default_rng(0).permutation(600).tolist())
    result = run_stage(
        "traverse",
        write_graph(tmp_path, shuffled),
        cluster=cluster,
        traverse={"algorithms": ["components"]},
    )
    assert (result.metrics["components"], taken["components"] < 30) == (1, True)
    road = to_networkx(grid(3, 150))
    settings = {"algorithms": ["bfs", "sssp"], "source": "449"}
    result = run_stage("traverse", write_graph(tmp_path, road), cluster=cluster, traverse=settings)
    assert column(result, "bfs") == nx.single_source_shortest_path_length(road, 449)
    assert taken["bfs"] < 20 < result.metrics["depth"]


class EachIteration(Notes):
    """Calls back with the label and the number of each step of an algorithm's progress."""

    def __init__(self, act):
        super().__init__()
        self.act = act

    @contextmanager
    def progress(self, label, *_, **__):
        steps = iter(range(1, 10**6))
        yield lambda _: self.act(label, next(steps))


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("PageRank", "pagerank"),
        ("BFS", "bfs"),
        ("Components", "components"),
        ("Core numbers", "cores"),
    ],
)
def test_a_stopped_run_resumes_with_other_ranges(run_stage, tmp_path, monkeypatch, label, name):
    monkeypatch.setattr(rounds, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(rounds, "SAVING_SHARE", 1e9)
    file, twin = skewed(tmp_path, True)
    settings = {"algorithms": [name], "source": max(twin, key=twin.degree)}
    given = {"load": {"directed": True}, "traverse": settings}

    def stop(*step):
        if step == (label, 2):
            raise KeyboardInterrupt

    cluster, notes = TINY | {"workers": 1}, Notes()
    with pytest.raises(KeyboardInterrupt):
        run_stage("traverse", file, listener=EachIteration(stop), cluster=cluster, **given)
    monkeypatch.setattr(by_range, "MIN_RANGE_VERTICES", 170)
    resumed = run_stage("traverse", file, listener=notes, cluster=cluster, **given)
    assert f"{name}: resuming after 2 iterations" in notes.text
    assert_same_results(run_stage("traverse", file, force=True, **given), resumed, "values")


def test_two_of_four_workers_are_killed_in_mid_traversal(run_stage, tmp_path):
    file, twin = skewed(tmp_path, True)
    source = max(twin, key=twin.degree)
    settings = {"algorithms": DIVISIBLE, "source": source, "damping": 0.5}
    given = {"load": {"directed": True}, "traverse": settings}
    whole = run_stage("traverse", file, **given)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        LocalCluster(
            n_workers=4, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        victims = dict(
            zip([("PageRank", 2), ("Components", 1)], client.run(os.getpid).values(), strict=False)
        )

        def kill(*step):
            if step in victims:
                os.kill(victims.pop(step), signal.SIGKILL)

        cluster = TINY | {"scheduler": local.scheduler_address}
        divided = run_stage(
            "traverse", file, force=True, listener=EachIteration(kill), cluster=cluster, **given
        )
    assert not victims
    assert_same_results(whole, divided, "values")
    assert_networkx_agrees(divided, twin, source, weight=None, alpha=0.5)


@pytest.mark.parametrize("workers", [None, pytest.param(3, marks=pytest.mark.exhaustive)])
def test_a_bipartite_graph_without_weights(run_stage, tmp_path, scheduler, workers):
    pairs = np.random.default_rng(1).integers(90, size=(200, 2))
    np.savetxt(file := tmp_path / "pairs.txt", pairs, "%d")
    settings = {"algorithms": DIVISIBLE, "source": str(pairs[0, 1]), "side": "dst", "iterations": 4}
    given = {"load": {"bipartite": True}, "traverse": settings}
    cluster = TINY | ({"workers": workers} if workers else {"scheduler": scheduler})
    whole = run_stage("traverse", file, **given)
    divided = run_stage("traverse", file, force=True, cluster=cluster, **given)
    assert_same_results(whole, divided, "values")


@pytest.mark.parametrize(
    ("algorithm", "weights"),
    [
        ("sssp", [1, -2, -1, 1]),
        ("cores", [1, 1, -1, 1]),
        ("sssp", [1, 1e308, 1e308, 1]),
        ("pagerank", [1e308, 1e-300, 1e-300, 1e-300]),
        ("pagerank", [""] * 4),
    ],
)
def test_bad_weights_are_refused_in_the_same_words(run_stage, tmp_path, algorithm, weights):
    rows = zip(["a b", "b c", "b d", "c d"], weights, strict=True)
    (file := tmp_path / "g.txt").write_text("".join(f"{edge} {w}\n" for edge, w in rows))
    settings, messages = {"algorithms": [algorithm], "source": "a", "weighted": True}, []
    for cluster in ({}, {"working_memory": "100B", "workers": 1}):
        with pytest.raises(InputError) as refusal:
            run_stage("traverse", file, traverse=settings, cluster=cluster)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_betweenness_that_does_not_fit_is_refused_with_its_need(run_stage, tmp_path):
    file, _ = skewed(tmp_path, False)
    with pytest.raises(
        InputError, match=r"betweenness cannot be divided, .* needs about [\d.]+ kB"
    ):
        run_stage(
            "traverse",
            file,
            traverse={"algorithms": ["betweenness"]},
            cluster=TINY | {"workers": 1},
        )


def test_sorted_runs_merge_through_small_windows():
    random = np.random.default_rng(2)
    runs = [np.sort(random.integers(30, size=size))[::-1] for size in (0, 1, 50, 200)]
    merged = merge_descending(lambda k, a, b: runs[k][a:b], [len(run) for run in runs], 7)
    assert np.concatenate(list(merged)).tolist() == sorted(np.concatenate(runs), reverse=True)


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("traverse", {"algorithms": ["betweenness"]}),
        ("mine", {"patterns": ["triangle"], "estimate": True}),
    ],
)
def test_only_a_limit_refuses_on_an_estimate(run_stage, tmp_path, monkeypatch, stage, settings):
    """The lower bounds are 32 and 76 kB here, and the estimates over 100 kB."""
    given = {stage: settings, "graph": write_graph(tmp_path, nx.path_graph(1000))}
    run_stage("load", given["graph"])
    tight = memory.LIBRARY_BYTES["numba"] + 90_000
    with pytest.raises(InputError, match=r"cannot be divided, .* --memory-limit allows"):
        run_stage(stage, cluster={"memory_limit": tight, "workers": 1}, **given)
    monkeypatch.setattr(memory, "total_memory", lambda: tight - 70_000)
    with pytest.raises(InputError, match=r"cannot be divided, .* this machine has"):
        run_stage(stage, cluster={"workers": 1}, **given)
    monkeypatch.setattr(memory, "total_memory", lambda: tight)
    assert not run_stage(stage, cluster={"workers": 1}, **given).cached
