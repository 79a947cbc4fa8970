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


class RankCounts:
    """The same metrics for a list too long to hold: only the positives' scores are kept."""

    def __init__(self, positives: NDArray[Any]) -> None:
        self.positives = self.total = len(positives)
        self._scores, self._tied = np.unique(positives, return_counts=True)
        # The negatives that score less than each distinct positive, and that score no more.
        self._below, self._not_above = np.zeros((2, len(self._scores)), np.int64)

    def add_negatives(self, scores: NDArray[Any]) -> None:
        scores = np.sort(scores)
        self._below += np.searchsorted(scores, self._scores, "left")
        self._not_above += np.searchsorted(scores, self._scores, "right")
        self.total += len(scores)

    def average_precision(self) -> float | None:
        if not self.positives:
            return None
        found = self._positives_at_least()
        retrieved = found + self.total - self.positives - self._below
        return float(self._tied @ (found / retrieved) / self.positives)

    def roc_auc(self) -> float | None:
        if not (self.positives and (negatives := self.total - self.positives)):
            return None
        return float(self._tied @ (self._below + self._not_above) / self.positives / 2 / negatives)

    def precision_at(self, k: int) -> float:
        """For a k that is at most `total`."""
        above = (
            self._positives_at_least() - self._tied + self.total - self.positives - self._not_above
        )
        tied = self._tied + self._not_above - self._below
        return float((self._tied * np.clip(k - above, 0, tied) / tied).sum() / k)

    def _positives_at_least(self) -> NDArray[np.int64]:
        return np.cumsum(self._tied[::-1])[::-1]
