from dataclasses import replace

import numpy as np
import pytest

from graphmill.engines.gnn.kmeans import cluster
from graphmill.engines.graph import Graph
from tests.engines.gnn.support import adjacency, operator, planted, split

DATA = planted(200, width=40)
DENSE = adjacency(DATA.graph)
MODELS = pytest.mark.parametrize("model", ["gcn", "sage"])


def first_layer(weights, features, model):
    return np.hstack([weights @ features, features]) if model == "sage" else weights @ features


@MODELS
@pytest.mark.parametrize("approximation", ["none", "sample"])
def test_a_local_part_is_the_induced_subgraph(model, approximation):
    for part in split(DATA, 4, approximation, model, overlap=0.3):
        assert part.sources.shape[0] == (15 if approximation == "sample" else 0)
        members = np.r_[part.vertices, part.sources.indices]
        assert len(set(members)) == len(members)
        weights = operator(DENSE[np.ix_(members, members)], model)
        assert np.allclose(part.operator.toarray(), weights)
        expected = first_layer(weights, DATA.features[members], model)
        assert np.allclose(part.inputs, expected, atol=1e-5)


def test_samples_come_equally_from_each_part_and_outward_from_the_boundary():
    ring = Graph.from_edges(90, np.arange(90), (np.arange(90) + 1) % 90)
    data = replace(planted(90), graph=ring)
    assignment = np.repeat(np.arange(3, dtype=np.int32), 30)
    middle = split(data, 3, "sample", overlap=0.2, assignment=assignment)[1]
    assert sorted(middle.sources.indices) == [27, 28, 29, 60, 61, 62]
    assert sorted(middle.owners) == [0, 0, 0, 2, 2, 2]


@MODELS
@pytest.mark.parametrize("approximation", ["summary", "ghost", "halo"])
def test_extra_rows_are_means_of_exact_rows_and_carry_the_cut_weight(model, approximation):
    weights = operator(DENSE, model)
    exact = first_layer(weights, DATA.features, model)
    for part in split(DATA, 4, approximation, model):
        owned, sources = len(part.vertices), part.sources.toarray()
        cut = weights[part.vertices].copy()
        cut[:, part.vertices] = 0
        inner, links = np.hsplit(part.operator.toarray()[:owned], [owned])
        assert np.allclose(
            part.inputs, np.vstack([exact[part.vertices], sources @ exact]), atol=1e-5
        )
        assert np.allclose(inner, weights[np.ix_(part.vertices, part.vertices)])
        assert np.allclose(links.sum(1), cut.sum(1))
        assert np.allclose(sources.sum(1), 1)
        assert np.allclose((links @ sources).sum(0), cut.sum(0))
        if approximation == "summary":
            assert 2 <= len(sources) <= 5
        else:
            assert np.allclose(links @ sources, cut)
            assert len(sources) == cut.any(1 if approximation == "ghost" else 0).sum()


@MODELS
def test_refresh_has_no_extra_row_and_keeps_the_cut_arcs(model):
    weights = operator(DENSE, model)
    exact = first_layer(weights, DATA.features, model)
    for part in split(DATA, 4, "refresh", model):
        cut = weights[part.vertices].copy()
        cut[:, part.vertices] = 0
        assert np.allclose(part.inputs, exact[part.vertices], atol=1e-5)
        assert np.allclose(part.operator.toarray(), weights[np.ix_(part.vertices, part.vertices)])
        assert np.allclose(part.sources.toarray(), cut)


@pytest.mark.parametrize("approximation", ["none", "summary", "ghost", "halo", "refresh"])
def test_the_size_of_a_slice_changes_nothing(approximation, monkeypatch):
    expected = split(DATA, 3, approximation)
    monkeypatch.setattr("graphmill.engines.gnn.building.SLICE_BYTES", 2000)
    for part, wanted in zip(split(DATA, 3, approximation), expected, strict=True):
        assert np.array_equal(part.inputs, wanted.inputs)
        assert (part.operator != wanted.operator).nnz == (part.sources != wanted.sources).nnz == 0


def test_summary_groups_neighbours_whose_rows_are_alike():
    data = planted(600, width=40, noise=0.1)
    part = split(data, 4, "summary", overlap=0.06)[0]
    kinds = part.sources @ np.eye(3)[data.labels.classes]
    assert np.average(kinds.max(1), weights=np.diff(part.sources.indptr)) > 0.9


def test_summary_with_no_room_for_a_centroid_keeps_no_extra_row():
    assert [len(part.inputs) for part in split(DATA, 4, "summary", overlap=0)] == [50] * 4


@pytest.mark.parametrize("count", [1, 20, 600])
def test_clusters_stay_in_budget_and_are_as_tight_as_scipys(count):
    from scipy.cluster.vq import kmeans2

    rng = np.random.default_rng(0)
    points = rng.standard_normal((4000, 3), np.float32)

    def spread(labels):
        centres = np.stack([np.bincount(labels, column) for column in points.T], 1)
        return ((points - centres[labels] / np.bincount(labels)[labels, None]) ** 2).sum()

    found = cluster(points, np.ones(4000, np.float32), count, rng)
    assert 0.95 * count <= len(np.unique(found)) == found.max() + 1 <= count
    assert spread(found) < 1.25 * spread(kmeans2(points, count, minit="points", rng=rng)[1])


def test_identical_points_make_one_cluster():
    points, weights = np.ones((1000, 2), np.float32), np.ones(1000, np.float32)
    assert not cluster(points, weights, 500, np.random.default_rng(0)).any()
