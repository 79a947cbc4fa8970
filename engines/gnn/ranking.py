"""Ranking metrics. Tied scores get the same rank, so a metric does not depend on their order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def count_at_least(scores: NDArray[Any], thresholds: NDArray[Any]) -> NDArray[np.int64]:
    """How many scores are at or above each threshold. Counts of disjoint sets can be summed."""
    return (len(scores) - np.searchsorted(np.sort(scores), thresholds)).astype(np.int64)


def average_precision(scores: NDArray[Any], is_positive: NDArray[np.bool_]) -> float | None:
    """The mean, over the positives, of the precision at each one's score."""
    if not len(positives := scores[is_positive]):
        return None
    return float(np.mean(count_at_least(positives, positives) / count_at_least(scores, positives)))


def roc_auc(scores: NDArray[Any], is_positive: NDArray[np.bool_]) -> float | None:
    """The chance that a positive outscores a negative, with a tie as half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not (len(positives) and len(negatives)):
        return None
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(
        negatives, positives, "right"
    )
    return float(below.mean() / 2 / len(negatives))


def precision_at(scores: NDArray[Any], is_positive: NDArray[np.bool_], k: int) -> float | None:
    """The share of positives among the first k. A tie across the cut gives its expected share."""
    if k > len(scores):
        return None
    cut = np.partition(scores, -k)[-k]
    above = scores > cut
    return float(
        (is_positive[above].sum() + is_positive[scores == cut].mean() * (k - above.sum())) / k
    )
