"""A graph's CSR and degree order are made once, and mapped from then on."""

import networkx as nx
import pytest

import graphmill
from graphmill.engines.graph import Graph
from graphmill.storage.cleanup import collect
from graphmill.storage.store import Store
from graphmill.tasks.data.graph import StoredGraph

GRAPH = nx.gnm_random_graph(200, 1500, 0)
TRIANGLES = sum(nx.triangles(GRAPH).values()) // 3


@pytest.fixture
def builds(monkeypatch):
    """The calls that have built a CSR, and that have read the stored edges."""
    monkeypatch.setattr("graphmill.tasks.data.prepared.LEAST_EDGES", 0)
    calls, build, fill = [], Graph.from_edges, StoredGraph._fill
    monkeypatch.setattr(
        Graph, "from_edges", lambda *a, **k: calls.append("build") or build(*a, **k)
    )
    monkeypatch.setattr(StoredGraph, "_fill", lambda *a: calls.append("read") or fill(*a))
    return calls


def triangles(store, **options):
    mined = graphmill.mine(GRAPH, patterns=["triangle"], store=store, force=True, **options)
    return mined.metrics["counts"]["triangle"]


def kept(store):
    return sorted(store.glob("load/*/arrays/*"))


def test_arrays_are_handed_over_then_kept_then_mapped(tmp_path, builds):
    assert triangles(tmp_path) == TRIANGLES
    assert (builds, kept(tmp_path)) == (["build"], [])
    assert triangles(tmp_path) == TRIANGLES
    assert builds == ["build", "read", "build"]
    assert [file.name.split("-")[0] for file in kept(tmp_path)] == ["csr", "ranked"]
    assert triangles(tmp_path) == TRIANGLES
    cores = graphmill.traverse(GRAPH, algorithms=["cores"], store=tmp_path).table("values")
    assert dict(zip(*cores.to_pydict().values(), strict=True)) == nx.core_number(GRAPH)
    assert len(builds) == 3


def test_the_stages_of_one_run_build_once_and_read_nothing_back(tmp_path, builds):
    graphmill.features(GRAPH, store=tmp_path)
    assert builds.count("build") == 1
    assert builds[0] == "build"


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-900], lambda b: b[:-64] + bytes(64), lambda _: b""]
)
def test_a_damaged_file_is_made_again(tmp_path, builds, damage):
    for _ in range(2):
        triangles(tmp_path)
    whole = [file.read_bytes() for file in kept(tmp_path)]
    for file in kept(tmp_path):
        file.write_bytes(damage(file.read_bytes()))
    assert triangles(tmp_path) == TRIANGLES
    assert [file.read_bytes() for file in kept(tmp_path)] == whole


def test_gc_takes_them_with_their_graph(tmp_path, builds):
    for _ in range(2):
        triangles(tmp_path)
    assert kept(tmp_path)
    collect(Store.open(tmp_path), ["load", "mine"], keep=0, days=0, dry_run=False)
    assert not list(tmp_path.glob("load/*"))


def test_what_a_stage_does_to_its_arrays_reaches_no_later_stage(tmp_path, builds, monkeypatch):
    from graphmill.tasks.stages.mine import resident

    rank_by_degree = resident.rank_by_degree

    def overwriting(graph, *arguments):
        ranked = rank_by_degree(graph, *arguments)
        graph.targets[:] = 0
        return ranked

    monkeypatch.setattr(resident, "rank_by_degree", overwriting)
    loaded = graphmill.features(GRAPH, store=tmp_path).origin
    graph = StoredGraph.of(Store.open(tmp_path).find("load", loaded.key)).csr()
    assert builds.count("build") == 1
    assert graph.targets.tolist() == [other for v in GRAPH for other in sorted(GRAPH[v])]


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path, builds):
    triangles(tmp_path)
    (key,) = tmp_path.glob("load/*")
    (key / "arrays").touch()
    assert triangles(tmp_path) == TRIANGLES
