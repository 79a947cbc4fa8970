"""Ranking scores against their definitions, worked out the long way."""

from itertools import permutations

import numpy as np
import pytest

from graphmill.engines.gnn.ranking import RankCounts, average_precision, precision_at, roc_auc


@pytest.mark.parametrize("seed", range(10))
def test_scores_with_ties(seed):
    random = np.random.default_rng(seed)
    scores, positive = random.integers(4, size=6) / 4, random.permutation(6) < 1 + seed % 4
    area, recalled = 0.0, 0.0
    for cut in sorted(set(scores), reverse=True):
        recall = positive[scores >= cut].sum() / positive.sum()
        area, recalled = area + (recall - recalled) * positive[scores >= cut].mean(), recall
    counts = RankCounts(scores[positive])
    for negatives in np.array_split(scores[~positive], 3):
        counts.add_negatives(negatives)
    assert average_precision(scores, positive) == pytest.approx(area) == counts.average_precision()
    pairs = [(a > b) + (a == b) / 2 for a in scores[positive] for b in scores[~positive]]
    assert counts.roc_auc() == roc_auc(scores, positive) == pytest.approx(np.mean(pairs))
    orders = [list(o) for o in permutations(range(6)) if (np.diff(scores[list(o)]) <= 0).all()]
    for k in range(1, 7):
        expected = np.mean([positive[order[:k]].mean() for order in orders])
        assert (
            precision_at(scores, positive, k) == pytest.approx(expected) == counts.precision_at(k)
        )


def test_what_is_undefined_is_none():
    scores, nobody = np.arange(3.0), np.zeros(3, np.bool_)
    assert average_precision(scores, nobody) is None
    assert roc_auc(scores, nobody) is roc_auc(scores, ~nobody) is None
    assert precision_at(scores, nobody, 4) is None
