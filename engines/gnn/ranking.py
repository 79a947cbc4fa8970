"""How well scores put the positives first. Equal scores share a rank, so no order is a gift."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def at_or_above(scores: NDArray[Any], thresholds: NDArray[Any]) -> NDArray[np.int64]:
    """How many scores reach each threshold. It adds up over the ranks that hold the scores."""
    return (len(scores) - np.searchsorted(np.sort(scores), thresholds)).astype(np.int64)


def average_precision(scores: NDArray[Any], positive: NDArray[np.bool_]) -> float | None:
    """The mean, over the positives, of the precision down to each."""
    if not len(found := scores[positive]):
        return None
    return float(np.mean(at_or_above(found, found) / at_or_above(scores, found)))


def roc_auc(scores: NDArray[Any], positive: NDArray[np.bool_]) -> float | None:
    """The chance that a positive outscores a negative, with a tie as half."""
    found, others = scores[positive], np.sort(scores[~positive])
    if not (len(found) and len(others)):
        return None
    beaten = np.searchsorted(others, found, "left") + np.searchsorted(others, found, "right")
    return float(beaten.mean() / 2 / len(others))


def precision_at(scores: NDArray[Any], positive: NDArray[np.bool_], k: int) -> float | None:
    """The share of positives among the first k. A tie across the cut gives its expected share."""
    if k > len(scores):
        return None
    cut = np.partition(scores, -k)[-k]
    above = scores > cut
    return float((positive[above].sum() + positive[scores == cut].mean() * (k - above.sum())) / k)
