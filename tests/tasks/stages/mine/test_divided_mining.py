"""Mining by blocks gives the whole path's tables, metrics and findings, and NetworkX's counts."""

from collections import Counter
from contextlib import contextmanager
from math import comb

import networkx as nx
import numpy as np
import pytest

from graphmill.configs.errors import InputError
from graphmill.engines.mining.cuda import squares
from graphmill.tasks.data import by_range
from graphmill.tasks.stages.mine import divided_blocks, divided_counts
from tests.engines.cuda.support import open_target
from tests.engines.mining.launches import record_launches
from tests.engines.traversal.graphs import random_graph, to_networkx
from tests.support.divided import TINY, Notes, assert_same_results, write_graph
from tests.support.platforms import needs_emulator

ALONE = TINY | {"workers": 1}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Several ranges, batches, blocks, passes over a block, and windows of marks."""
    monkeypatch.setattr(by_range, "MIN_RANGE_VERTICES", 60)
    monkeypatch.setattr(by_range, "MIN_BATCH_EDGES", 200)
    monkeypatch.setattr(divided_blocks, "MIN_BATCH_EDGES", 400)
    monkeypatch.setattr(divided_counts, "_MIN_ROOM", 0)


def skewed(tmp_path, directed=False):
    """With a hub that is larger than a block, a 6-clique, and opposite arcs."""
    twin = to_networkx(random_graph(2, vertices=200, edges=700, directed=directed))
    twin.add_edges_from(nx.complete_graph(range(5, 200, 35)).edges)
    twin.add_edges_from((7, other) for other in range(8, 450))
    twin.add_edges_from((b, a) for a, b in list(twin.edges)[::5])
    twin.remove_nodes_from(list(nx.isolates(twin)))
    return write_graph(tmp_path, twin), twin.to_undirected()


def on_emulator(monkeypatch, device, failures=None):
    """Make `--device auto` find this device, with these outcomes of its checks."""
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: device)
    monkeypatch.setattr("graphmill.tasks.cluster.gpu.check_runner.failure", (failures or {}).get)
    return record_launches(device, monkeypatch)


def held_by(result, name):
    table = result.output.read("per_vertex").to_pydict()
    return +Counter(dict(zip(table["id"], table[name], strict=True)))


@pytest.mark.parametrize(("directed", "threads"), [(False, 1), (True, 3)])
def test_counts_equal_networkx(run_stage, tmp_path, directed, threads):
    file, twin = skewed(tmp_path, directed)
    cliques = list(nx.enumerate_all_cliques(twin))
    found = {f"{size}-clique": [c for c in cliques if len(c) == size] for size in range(2, 8)}
    found["4-cycle"] = [cycle for cycle in nx.simple_cycles(twin, 4) if len(cycle) == 4]
    given = {"load": {"directed": directed}, "cluster": ALONE | {"threads": threads}}
    for per_vertex in (False, True):
        result = run_stage(
            "mine", file, mine={"patterns": [*found], "per_vertex": per_vertex}, **given
        )
        assert result.metrics["counts"] == {name: len(found[name]) for name in found}
    assert len(result.output.parts("per_vertex")) > 3
    for name, matches in found.items():
        assert held_by(result, name) == Counter(vertex for match in matches for vertex in match)


@needs_emulator
@pytest.mark.parametrize(
    "target",
    ["races", *(pytest.param(t, marks=pytest.mark.exhaustive) for t in ("reverse", "sanitized"))],
)
def test_a_graph_that_passes_the_gpus_memory_is_divided_on_it(
    run_stage, tmp_path, monkeypatch, target
):
    twin = nx.gnp_random_graph(90, 0.1, seed=0)
    twin.add_edges_from((a, b) for a in range(36) for b in range(a) if (a + b) % 3 == 0 or b < 1)
    twin.add_edges_from(nx.complete_graph(range(50, 57)).edges)
    cliques = list(nx.enumerate_all_cliques(twin))
    found = {f"{size}-clique": [c for c in cliques if len(c) == size] for size in range(3, 7)}
    found["4-cycle"] = [cycle for cycle in nx.simple_cycles(twin, 4) if len(cycle) == 4]
    launches, notes = on_emulator(monkeypatch, open_target(target, memory=24_000)), Notes()
    settings = {"patterns": [*found], "per_vertex": True}
    file = write_graph(tmp_path, twin)
    result = run_stage("mine", file, mine=settings, listener=notes, cluster={"workers": 1})
    assert "a GPU has room for" in notes.text
    assert result.output.manifest["device"] == "gpu"
    assert {each.name for each in launches} == {"close_triangles", "search_matrices", "squares"}
    assert result.metrics["counts"] == {name: len(found[name]) for name in found}
    for name, matches in found.items():
        assert held_by(result, name) == Counter(vertex for match in matches for vertex in match)


@needs_emulator
def test_the_gpu_counts_totals_in_rows_wider_than_a_word(run_stage, tmp_path, monkeypatch):
    on_emulator(monkeypatch, open_target("forward"))
    tables, allocate = [], squares.allocate
    monkeypatch.setattr(squares, "allocate", lambda *given: tables.append(1) or allocate(*given))
    file, settings = (
        write_graph(tmp_path, nx.complete_graph(40)),
        ["triangle", "5-clique", "4-cycle"],
    )
    result = run_stage("mine", file, mine={"patterns": settings}, cluster=ALONE)
    assert result.output.manifest["device"] == "gpu"
    assert [*result.metrics["counts"].values()] == [comb(40, 3), comb(40, 5), 3 * comb(40, 4)]
    # The 4-cycles' tables are made once for a block, not for each pair of blocks.
    assert 1 < len(tables) <= result.metrics["chunks"] // len(settings)


@needs_emulator
@pytest.mark.parametrize("cluster", [{"workers": 1}, ALONE], ids=["whole", "divided"])
def test_auto_sends_arrows_to_the_gpu(run_stage, tmp_path, monkeypatch, cluster):
    twin = nx.gnp_random_graph(30, 0.2, seed=0, directed=True)
    launches = on_emulator(monkeypatch, open_target("forward"))
    settings = {"patterns": ["feed-forward"], "per_vertex": True}
    file = write_graph(tmp_path, twin)
    result = run_stage("mine", file, load={"directed": True}, mine=settings, cluster=cluster)
    matches = [(a, b, c) for a, b in twin.edges for c in twin[b] if twin.has_edge(a, c)]
    assert held_by(result, "feed-forward") == Counter(v for match in matches for v in match)
    assert result.output.manifest["device"] == "gpu"
    assert launches
    assert all("with arrows" in each.source for each in launches)


@needs_emulator
def test_blocks_stay_on_the_cpu_if_their_check_fails(run_stage, tmp_path, monkeypatch):
    launches = on_emulator(monkeypatch, open_target("forward"), {"mine divided": "it differs"})
    result = run_stage("mine", write_graph(tmp_path, nx.complete_graph(20)), cluster=ALONE)
    assert (result.output.manifest["device"], launches) == ("cpu", [])
    assert result.metrics["counts"] == {"triangle": comb(20, 3), "4-cycle": 3 * comb(20, 4)}


@pytest.mark.parametrize(
    "settings",
    [
        {"patterns": ["triangle", "4-cycle", "wedge", "3-star"], "motifs": 3},
        {"patterns": ["wedge", "triangle"], "induced": True},
    ],
)
def test_results_equal_the_whole_paths(run_stage, tmp_path, settings):
    file, _ = skewed(tmp_path, directed=True)
    given, notes = {"load": {"directed": True}, "mine": settings | {"per_vertex": True}}, Notes()
    whole = run_stage("mine", file, **given)
    divided = run_stage("mine", file, force=True, listener=notes, cluster=ALONE, **given)
    assert "the work is divided" in notes.text
    assert_same_results(whole, divided, "counts", "per_vertex")


def test_rows_wider_than_a_word(run_stage, tmp_path):
    twin = nx.gnp_random_graph(150, 0.9, seed=1)
    matrix = nx.to_numpy_array(twin, dtype=np.int64)
    inside = (matrix[np.ix_(row > 0, row > 0)].astype(float) for row in matrix)
    expected = {v: int(np.trace(m @ m @ m)) // 6 for v, m in enumerate(inside)}
    settings = {"patterns": ["4-clique"], "per_vertex": True}
    cluster = {"working_memory": "100KB", "workers": 1}
    result = run_stage("mine", write_graph(tmp_path, twin), mine=settings, cluster=cluster)
    assert held_by(result, "4-clique") == expected


@pytest.mark.parametrize(
    "workers", [None, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (3, 4))]
)
def test_a_stopped_run_resumes_on_more_workers(run_stage, tmp_path, scheduler, workers):
    class StopsAfterFive(Notes):
        @contextmanager
        def progress(self, label, *_, **__):
            lives = iter(range(4, -1, -1))

            def advance(_):
                if label == "counting" and not next(lives):
                    raise KeyboardInterrupt

            yield advance

    (file, _), settings = skewed(tmp_path), {"per_vertex": True}
    with pytest.raises(KeyboardInterrupt):
        run_stage("mine", file, listener=StopsAfterFive(), mine=settings, cluster=ALONE)
    cluster = TINY | ({"workers": workers} if workers else {"scheduler": scheduler})
    resumed = run_stage("mine", file, mine=settings, cluster=cluster)
    assert resumed.metrics["chunks_reused"] == 5 < resumed.metrics["chunks"]
    whole = run_stage("mine", file, force=True, mine=settings)
    assert_same_results(whole, resumed, "counts", "per_vertex")


@pytest.mark.parametrize(
    ("settings", "obstacle"),
    [
        ({"patterns": ["triangle", "diamond"]}, "the pattern 'diamond'"),
        ({"patterns": ["4-cycle"], "induced": True}, "the pattern '4-cycle'"),
        ({"patterns": ["directed-4-cycle"]}, "the pattern 'directed-4-cycle'"),
        ({"motifs": 4}, "--motifs 4"),
        ({"list": True}, "--list"),
    ],
)
def test_other_jobs_are_refused_with_their_need(run_stage, tmp_path, settings, obstacle):
    file, _ = skewed(tmp_path, directed=True)
    with pytest.raises(InputError, match=rf"{obstacle} cannot be divided, .* needs about \d"):
        run_stage("mine", file, load={"directed": True}, mine=settings, cluster=ALONE)


def test_arrows_on_an_undirected_graph_are_refused_here_too(run_stage, tmp_path):
    file = write_graph(tmp_path, nx.complete_graph(20))
    with pytest.raises(InputError, match=r"'feed-forward' needs a directed graph.*--directed"):
        run_stage("mine", file, mine={"patterns": ["feed-forward"]}, cluster=ALONE)
