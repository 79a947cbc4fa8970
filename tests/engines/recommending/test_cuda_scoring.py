"""The CUDA kernels of recommending, against sorting and dense products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphmill.engines.cuda.segments import SEGMENT
from graphmill.engines.recommending.cuda import embedding, graph_filter
from graphmill.engines.recommending.cuda.kernels import Kernels, source
from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.graph_filter import FilterWeights
from graphmill.engines.recommending.interactions import interactions, item_counts
from graphmill.engines.recommending.models import embedding_maker, filter_maker
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target


def as_matrix(dense, times=None):
    return interactions(*dense.nonzero(), dense.shape, times)


def sorted_best(scores, owned, length):
    """Ties go to the lower item."""
    order = np.argsort(-scores, kind="stable")
    return sorted([item for item in order if not owned[item] and scores[item] > -np.inf][:length])


def check_selection(device, length):
    rng, items = np.random.default_rng(0), 700
    scores = np.array(
        [
            rng.normal(size=items),
            rng.integers(-2, 3, items),
            rng.choice([0.0, -0.0], items),
            1 + rng.permutation(items) * 2.0**-23,
            -np.exp(rng.normal(0, 20, items)),
            rng.choice([np.nan, -np.inf, np.inf, 1e-30], items),
            np.ones(items),
            np.ones(items),
        ],
        np.float32,
    )
    owned = rng.random(scores.shape) < 0.3
    owned[0], owned[-2, 3:], owned[-1] = False, True, True
    found = Kernels(device).best(device.upload(scores), as_matrix(owned), length)
    for row, own, best in zip(scores, owned, found.tolist(), strict=True):
        wanted = sorted_best(row, own, length)
        assert best == [-1] * (length - len(wanted)) + wanted


def check_filter(device, users):
    rng = np.random.default_rng(0)
    dense = rng.random((SEGMENT + 20, SEGMENT + 9)) < 0.01
    dense[1, 4:], dense[3:, 2], dense[0] = True, True, False
    matrix = as_matrix(dense, rng.permutation(dense.sum()))
    weights, histories = FilterWeights(hops=(1, -0.1), half_life=2), matrix[:users]
    on_gpu, on_cpu = (filter_maker(matrix, each)(weights) for each in (device, None))
    others = np.tile(np.int32([-1, 7]), (users, 1))
    (items, scores), (wanted, wanted_scores) = (
        each.candidates(histories, 6, others) for each in (on_gpu, on_cpu)
    )
    assert items.tolist() == wanted.tolist()
    assert_allclose(scores[items >= 0], wanted_scores[items >= 0], 1e-4)

    plain = FilterWeights(0, 0, 0)
    signals = filter_maker(matrix, device)(plain).signals(histories, items, 2)
    ones = dense.astype(float)
    hop = ones.T @ ones / (np.square(ones.sum(axis=1)).sum() / ones.sum())
    for at, walked in enumerate([ones[:users] @ hop, ones[:users] @ hop @ hop]):
        assert_allclose(signals[..., at], np.take_along_axis(walked, items, 1) * (items >= 0), 1e-4)


def check_embedding(device, users, dim):
    rng = np.random.default_rng(0)
    owned = rng.random((users, 150)) < 0.1
    rows, vectors = (rng.standard_normal((count, dim), np.float32) for count in (150, users))
    histories, weights = as_matrix(owned), EmbeddingWeights(1.0)
    counts = item_counts(histories)
    model = embedding_maker(lambda: [(0, rows[:65]), (65, rows[65:])], dim, counts, device)(weights)
    scores = vectors.astype(float) @ rows.T + weights.bias(counts)
    wanted = [sorted_best(row, own, 5) for row, own in zip(scores, owned, strict=True)]
    assert model.shortlists(histories, vectors, 5).tolist() == wanted


@each_device
@pytest.mark.parametrize("length", [1, 64, 300, 700])
def test_selection_with_ties_and_too_few_items(target, length):
    check_selection(open_target(target), length)


@each_device
def test_the_filter_over_several_panels(target, monkeypatch):
    monkeypatch.setattr(graph_filter, "_PANEL", 35)
    check_filter(open_target(target), 38)


@each_device
@pytest.mark.parametrize("dim", [1, 19])
def test_shortlists_over_several_tiles(target, dim, monkeypatch):
    monkeypatch.setattr(embedding, "_MOST_USERS", 70)
    check_embedding(open_target(target), 75, dim)


def test_little_memory_makes_narrower_panels():
    check_filter(open_target("forward", memory=120_000), 38)


@pytest.mark.parametrize("target", ["sanitized", "races"])
def test_addresses_and_races(target):
    device = open_target(target)
    check_selection(device, 64)
    check_filter(device, 3)
    check_embedding(device, 3, 19)


def test_no_spills():
    assert_compiles_without_spills(source())
