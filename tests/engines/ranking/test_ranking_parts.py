import networkx as nx
import numpy as np
import pytest
from scipy import stats

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.ops import open_ops
from graphmill.engines.graph import Graph
from graphmill.engines.ranking import trees
from graphmill.engines.ranking.neighbourhoods import build_part, mean_operator
from graphmill.engines.ranking.quantiles import Quantiles
from graphmill.engines.ranking.selection import beats_chance, sample_split


@pytest.mark.parametrize("layers", [2, 4])
def test_a_part_scores_its_vertices_as_dense_graphsage_on_the_whole_graph(layers):
    source = nx.barabasi_albert_graph(300, 1, seed=1)
    graph = Graph.from_edges(300, *np.array(source.edges, np.int32).T.copy(), None, directed=False)
    operator = mean_operator(graph, 4)
    dense, adjacency = operator.toarray(), nx.to_numpy_array(source, range(300))
    assert (adjacency[dense > 0] == 1).all()
    np.testing.assert_array_equal((dense > 0).sum(1), adjacency.sum(1).clip(max=4))
    np.testing.assert_allclose(dense.sum(1), 1, rtol=1e-6)

    features = np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32)
    shape, owned = Architecture("sage", 80, 2, 8, layers), np.array([7, 150, 299], np.int32)
    part = build_part(0, owned, operator, features, layers)
    assert len(part.inputs) < 300
    with open_ops(False, 1, "fp32") as ops:
        network = Network(shape, shape.initial_weights(0), ops)
        found = next(infer(network, [part], None, 1)).scores.log_odds
    weights = {name: weight.numpy() for name, weight in network.weights.items()}
    values = np.hstack([dense @ features, features]) @ weights["weight0"]
    for layer in range(1, layers):
        values, (neighbours, own) = values.clip(0), weights[f"weight{layer}"]
        values = dense @ values @ neighbours + values @ own
    np.testing.assert_allclose(found, (values[:, 1] - values[:, 0])[owned], atol=1e-4)


def test_normal_scores_and_distances_agree_with_scipy():
    rng, rows = np.random.default_rng(0), np.arange(5000)
    then = np.stack([rng.lognormal(0, 3, 5000), rng.poisson(2, 5000)], 1, dtype=np.float32)
    quantiles = Quantiles.fit(then[rows])
    expected = stats.norm.ppf((stats.rankdata(then, axis=0) - 0.5) / 5000)
    assert np.abs(quantiles.normal_scores(then, [0, 1], 2) - expected).mean() < 0.03
    now = then * np.float32([0.05, 2])
    distances, medians = quantiles.compare(now[rows], [0, 0])
    np.testing.assert_allclose(distances, stats.ks_2samp(then, now).statistic, atol=0.02)
    np.testing.assert_allclose(medians, np.median(now, axis=0), rtol=0.01)
    assert quantiles.compare(np.full_like(then, np.nan), [0, 0])[0].tolist() == [1, 1]


@pytest.mark.parametrize(("factor", "distance"), [(0.5, 1), (0.99, 0), (1.01, 0), (2, 1)])
def test_a_value_that_many_share_may_move_within_its_slack(factor, distance):
    then, rows = np.full((100, 1), 55_000, np.float32), np.arange(100)
    found, _ = Quantiles.fit(then[rows]).compare(then[rows] * factor, [0.1])
    assert found[0] == pytest.approx(distance, abs=1e-3)


def test_a_sample_keeps_the_rare_class_and_its_offset_restores_the_odds():
    is_positive, members = np.arange(10_000) % 100 == 0, np.arange(10_000) < 5000
    sample = sample_split(members, is_positive, 500, seed=0)
    assert (len(sample.vertices), is_positive[sample.vertices].sum()) == (500, 50)
    assert members[sample.vertices].all()
    assert np.log(50 / 450) + sample.log_odds_offset == pytest.approx(np.log(1 / 99))


def test_chance_is_told_from_a_model_that_finds_only_a_few():
    rng, is_positive = np.random.default_rng(0), np.arange(2000) < 40
    assert not any(beats_chance(rng.random(2000), is_positive) for _ in range(5))
    assert not beats_chance(np.zeros(2000), is_positive)
    assert beats_chance(rng.random(2000) + (np.arange(2000) < 6), is_positive)


def test_xgboost_gives_the_same_trees_in_a_process_of_its_own(monkeypatch):
    features = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    examples = trees.Examples(features, features[:, 0] > 0)
    here = trees.fit_classifier(examples, examples, 0, 1)
    monkeypatch.setattr(trees, "NEEDS_OWN_PROCESS", True)
    assert trees.fit_classifier(examples, examples, 0, 1, on_round=lambda _: 1 / 0) == here
