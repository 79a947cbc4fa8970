"""Recall, NDCG and coverage of top lists. A list is a row of items, best first, padded with -1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.recommending.interactions import Indices, Matrix, users_of


@dataclass(frozen=True)
class Quality:
    """Recall and NDCG are means over the users. Coverage is the share of items in any list."""

    recall: float
    ndcg: float
    coverage: float


def hits_of(lists: Indices, held: Matrix) -> NDArray[np.bool_]:
    """Which of each user's listed items are in their row of `held`."""
    width = np.int64(held.shape[1])
    keys = np.append(users_of(held) * width + held.indices, np.iinfo(np.int64).max)
    listed = np.arange(len(lists))[:, None] * width + lists
    hits: NDArray[np.bool_] = (keys[np.searchsorted(keys, listed)] == listed) & (lists >= 0)
    return hits


def ideal_gains(counts: NDArray[Any], top: int) -> NDArray[np.float64]:
    """The discounted gain of a perfect list, for users with these numbers of relevant items."""
    ideal: NDArray[np.float64] = np.cumsum(_discounts(top))[np.minimum(counts, top) - 1]
    return ideal


def recall_and_ndcg(
    hits: NDArray[np.bool_], counts: NDArray[Any], top: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each user. `counts` are their relevant items, whether or not a list could hold them."""
    hits = hits[:, :top]
    return hits.sum(1) / counts, hits @ _discounts(hits.shape[1]) / ideal_gains(counts, top)


def measure(lists: Indices, held: Matrix, top: int) -> Quality:
    """Every row of `held` has an item."""
    lists = lists[:, :top]
    recall, ndcg = recall_and_ndcg(hits_of(lists, held), np.diff(held.indptr), top)
    coverage = len(np.unique(lists[lists >= 0])) / held.shape[1]
    return Quality(float(recall.mean()), float(ndcg.mean()), coverage)


def _discounts(top: int) -> NDArray[np.float64]:
    discounts: NDArray[np.float64] = 1 / np.log2(np.arange(top) + 2.0)
    return discounts
