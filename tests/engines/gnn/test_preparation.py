import numpy as np
import pytest

from graphmill.engines.gnn.features import NotFinite, fit_scaling
from graphmill.engines.gnn.labels import TRAIN, UNUSED, class_scores, stratified_splits


def test_the_split_is_stratified_seeded_and_teaches_every_class():
    classes = np.repeat(np.array([-1, 0, 1, 2], np.int32), [7, 1000, 10, 1])
    splits = stratified_splits(classes, 0)
    assert (splits[classes == -1] == UNUSED).all()
    assert np.bincount(splits[classes == 0]).tolist() == [600, 200, 200]
    assert np.bincount(splits[classes == 1]).tolist() == [6, 2, 2]
    assert splits[-1] == TRAIN
    assert (splits == stratified_splits(classes, 0)).all()
    assert (splits != stratified_splits(classes, 1)).any()


def test_a_large_split_deals_each_class_in_the_order_of_one_permutation():
    classes = np.random.default_rng(0).integers(-1, 3, 500_000).astype(np.int32)
    order = np.random.default_rng([5, len(classes)]).permutation(np.flatnonzero(classes >= 0))
    splits = stratified_splits(classes, 5)
    for label in range(3):
        dealt = splits[order[classes[order] == label]]
        assert np.array_equal(dealt, np.resize([0, 1, 2, 0, 0], len(dealt)))


def test_class_scores_of_a_worked_example():
    scores = class_scores(np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 1, 1]), 4)
    np.testing.assert_allclose(scores["precision"], [1, 1 / 3, np.nan, np.nan])
    np.testing.assert_allclose(scores["recall"], [2 / 3, 1, 0, np.nan])
    np.testing.assert_allclose(scores["f1"], [0.8, 0.5, 0, np.nan])


def test_scaling_by_blocks_matches_numpy_and_spares_small_features():
    x = np.random.default_rng(0).normal([0, 1e5, 7], [1, 3, 0], (1000, 3)).astype(np.float32)
    scaled = fit_scaling(np.array_split(x, 7), 3, "auto").apply(x)
    assert np.allclose(scaled.mean(0), 0, atol=0.01)
    assert np.allclose(scaled.std(0), [1, 1, 0], atol=1e-4)
    assert (fit_scaling([x], 3, "none").apply(x) == x).all()
    assert (fit_scaling([x[:, ::2]], 2, "auto").apply(x[:, ::2]) == x[:, ::2]).all()


def test_a_value_that_is_not_finite_is_located():
    x = np.zeros((10, 3), np.float32)
    x[7, 2] = np.inf
    with pytest.raises(NotFinite, match="feature 2 of vertex 7"):
        fit_scaling(np.array_split(x, 3), 3, "none")
