"""Sampling training rows, blending two models, and telling a model from chance."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.ranking import average_precision, roc_auc

LogOdds = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Few, because a validation split with few positives would reward any one of many by luck.
_BLEND_SHARES = (0.5, 0.25, 0.75)
# The best of many rounds and epochs is kept, so chance must be beaten by more than the usual bar.
_RANDOM_ORDERS = 1000
_Z_SCORE = 3.3
_ENOUGH_POSITIVES = 2000


@dataclass(frozen=True)
class Sample:
    """Some of a split's vertices, ascending, and the share of each class that was kept."""

    vertices: NDArray[np.intp]
    positive_rate: float
    negative_rate: float

    @property
    def log_odds_offset(self) -> float:
        """What to add to the log-odds of a model that saw only the sample."""
        return math.log(self.negative_rate / self.positive_rate)


def sample_split(members: Flags, is_positive: Flags, limit: int, seed: int) -> Sample:
    """At most `limit` of the members. The rarer class is kept whole if it fits in half of that."""
    rng = np.random.default_rng(seed)
    positives, negatives = (
        np.flatnonzero(members & flags) for flags in (is_positive, ~is_positive)
    )
    kept_positives = min(len(positives), max(limit // 2, limit - len(negatives)))
    kept_negatives = min(len(negatives), limit - kept_positives)
    drawn = rng.permutation(positives)[:kept_positives], rng.permutation(negatives)[:kept_negatives]
    rates = kept_positives / len(positives), kept_negatives / len(negatives)
    return Sample(np.sort(np.concatenate(drawn)), *rates)


def blended(trees: LogOdds, sage: LogOdds, trees_share: float) -> LogOdds:
    return trees_share * trees + (1 - trees_share) * sage


def best_share(trees: LogOdds, sage: LogOdds, is_positive: Flags) -> float:
    """The trees' share of the blend with the highest average precision."""
    return max(
        _BLEND_SHARES,
        key=lambda share: average_precision(blended(trees, sage, share), is_positive) or 0,
    )


def beats_chance(scores: LogOdds, is_positive: Flags) -> bool:
    """Whether the ROC AUC or the average precision is beyond what a random order gives."""
    count, positives = len(scores), int(is_positive.sum())
    # The Mann-Whitney statistic's deviation under a random order.
    deviation = math.sqrt((count + 1) / (12 * positives * (count - positives)))
    if ((roc_auc(scores, is_positive) or 0) - 0.5) / deviation > _Z_SCORE:
        return True
    rng, found = np.random.default_rng(0), np.arange(1, positives + 1)
    orders = max(20, _RANDOM_ORDERS * _ENOUGH_POSITIVES // max(positives, _ENOUGH_POSITIVES))
    luckiest = max(
        np.mean(found / (np.sort(rng.choice(count, positives, replace=False)) + 1))
        for _ in range(orders)
    )
    return bool((average_precision(scores, is_positive) or 0) > luckiest)
