from pathlib import Path

import networkx as nx
import pyarrow as pa
import pytest

import graphmill
from graphmill.configs.errors import InputError
from graphmill.tasks.runtime import registry
from tests.support.platforms import needs_emulator
from tests.tasks.cluster.gpu import standin

KARATE = nx.relabel_nodes(nx.karate_club_graph(), "m{}".format)


@pytest.fixture
def options(tmp_path):
    return {"store": tmp_path / "store", "quiet": True}


def groups(result):
    found = {}
    for row in result.table("communities").to_pylist():
        found.setdefault(row["community"], set()).add(row["id"])
    return [found[community] for community in range(len(found))]


def test_the_karate_club_reaches_its_known_optimum(options):
    result = graphmill.communities(KARATE, **options)
    found = groups(result)
    assert result.metrics["modularity"] == pytest.approx(0.41979, abs=1e-5)
    assert nx.community.modularity(KARATE, found, None) == pytest.approx(0.41979, abs=1e-5)
    assert result.metrics["communities"] == 4
    for row, members in zip(result.table("community_sizes").to_pylist(), found, strict=True):
        edges = KARATE.subgraph(members).number_of_edges()
        assert (row["vertices"], row["edges"]) == (len(members), edges)
        assert row["inside_share"] == pytest.approx(2 * edges / nx.volume(KARATE, members))
    assert graphmill.communities(KARATE, threads=3, **options).cached
    assert graphmill.communities(KARATE, resolution=3, **options).metrics["communities"] > 4


def test_features_take_the_offered_columns_when_the_stage_is_on(options):
    found = groups(graphmill.communities(KARATE, **options))
    order = list(registry.stages())
    assert order.index("communities") < order.index("features") < order.index("approximate")
    table = graphmill.features(KARATE, hops=0, communities={}, **options).table("features")
    for row in table.to_pylist():
        (own,) = (members for members in found if row["id"] in members)
        neighbours = set(KARATE[row["id"]])
        assert row["community_size"] == len(own)
        assert row["community_density"] == pytest.approx(nx.density(KARATE.subgraph(own)))
        assert row["community_share"] == pytest.approx(len(neighbours & own) / len(neighbours))
        assert row["other_communities"] == sum(bool(neighbours & (m - own)) for m in found)
    assert (
        "community_size" not in graphmill.features(KARATE, **options).table("features").schema.names
    )


def test_a_saved_ranker_finds_its_communities_whatever_the_run_says(options):
    graph = nx.random_partition_graph([60, 40, 20, 10, 10, 10], 0.15, 0.02, seed=1)
    edges = pa.table(list(zip(*graph.edges, strict=True)), ["src", "dst"])
    nodes = pa.table({"id": list(graph), "label": ["bad" if v >= 100 else "ok" for v in graph]})
    ranked = graphmill.rank(
        edges,
        nodes=nodes,
        positive="bad",
        models=["trees"],
        communities={"resolution": 2},
        seed=3,
        **options,
    )
    assert any("communit" in name for name in ranked.table("reasons")["feature"].to_pylist())
    for other in ({"enabled": False}, {"resolution": 7, "iterations": 1}):
        model = {"model_file": ranked.metrics["model_file"], "communities": other}
        predicted = graphmill.predict(edges, nodes=nodes, **model, **options)
        assert predicted.table("predictions")["score"] == ranked.table("predictions")["score"]


def test_weights_decide_and_opposite_arcs_add_up(options):
    # A square. Either way round, a–b and c–d are heavy only when both directions are added.
    src, dst = list("abcdbd"), list("badcca")
    edges = pa.table({"src": src, "dst": dst, "weight": [2.0, 2, 2, 2, 3, 3]})
    result = graphmill.communities(edges, directed=True, weighted=True, **options)
    assert groups(result) == [{"a", "b"}, {"c", "d"}]
    assert result.metrics["modularity"] == pytest.approx(8 / 14 - 0.5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "needs edge weights.*--weight"),
        ([1.0, -2.0], "from b to c has a negative weight"),
        ([0.0, 0.0], "every edge's weight is 0"),
    ],
)
def test_unusable_weights_are_refused(options, weights, message):
    edges = {"src": ["a", "b"], "dst": ["b", "c"]} | ({"weight": weights} if weights else {})
    with pytest.raises(InputError, match=message):
        graphmill.communities(pa.table(edges), weighted=True, **options)


def test_a_schedulers_worker_finds_the_same(options, scheduler):
    here = groups(graphmill.communities(KARATE, **options))
    assert groups(graphmill.communities(KARATE, scheduler=scheduler, force=True, **options)) == here


def test_the_report_draws_the_links(run_stage, tmp_path):
    nx.write_edgelist(KARATE, tmp_path / "karate.txt", data=False)
    result = run_stage("report", tmp_path / "karate.txt", communities={})
    assert "How the largest communities link" in Path(result.metrics["report"]).read_text()
    assert "community" in result.table("vertices").column_names


@needs_emulator
def test_on_a_gpu_cugraph_finds_them(options):
    graph = nx.union(KARATE, nx.empty_graph(["alone", "apart"]))
    standin.install()
    try:
        result = graphmill.communities(graph, device="gpu", workers=1, **options)
    finally:
        standin.remove()
    assert result.output.manifest["device"] == "gpu"
    assert groups(result)[-2:] == [{"alone"}, {"apart"}]
    assert result.metrics["modularity"] > 0.39
    assert not graphmill.communities(graph, device="cpu", **options).cached
