"""Each user's best items, kept while blocks of scores go by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import inlined, kernel
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix


class Shortlists:
    """A min-heap for each user, padded with -1. It never takes an item of the user's history."""

    def __init__(self, histories: Matrix, length: int) -> None:
        self._histories = histories
        self.items = np.full((histories.shape[0], length), -1, np.int32)
        self.scores = np.full(self.items.shape, -np.inf, np.float32)

    def offer(self, scores: Floats, first_user: int = 0, first_item: int = 0) -> None:
        """A block of users × items, which is overwritten. Items must come in rising order."""
        users, own = slice(first_user, first_user + len(scores)), self._histories
        heaps = self.items[users], self.scores[users]
        _offer(scores, first_item, own.indptr[first_user:], own.indices, *heaps)


def best_first(items: Indices, scores: Floats) -> tuple[Indices, Floats]:
    """Sort each row by falling score. Tied items are in rising order, and padding goes last."""
    scores = np.where(items >= 0, scores, -np.inf)
    order = np.lexsort((items, -scores))
    return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)


def union(first: Indices, second: Indices) -> Indices:
    """Each row's items from both, with -1 in place of a repeat."""
    both = np.sort(np.hstack([first, second]), axis=1)
    both[:, 1:][both[:, 1:] == both[:, :-1]] = -1
    return both


def most_popular(histories: Matrix, counts: NDArray[Any], length: int) -> Indices:
    """For each user, the most popular items that they lack."""
    needed = length + int(np.diff(histories.indptr).max(initial=0))
    popular = np.argsort(-counts, kind="stable")[:needed].astype(np.int32)
    lists = np.full((histories.shape[0], length), -1, np.int32)
    _first_lacking(popular, histories.indptr, histories.indices, lists)
    return lists


@kernel
def _first_lacking(popular: Indices, offsets: Indices, owned: Indices, lists: Indices) -> None:
    for user in range(len(lists)):
        own, filled = owned[offsets[user] : offsets[user + 1]], 0
        for item in popular:
            at = np.searchsorted(own, item)
            if at == len(own) or own[at] != item:
                lists[user, filled] = item
                filled += 1
                if filled == lists.shape[1]:
                    break


@kernel
def _offer(
    block: Floats, first: int, offsets: Indices, owned: Indices, items: Indices, scores: Floats
) -> None:
    width = block.shape[1]
    for user in range(len(block)):
        row, heap_items, heap_scores = block[user], items[user], scores[user]
        for entry in range(offsets[user], offsets[user + 1]):
            if 0 <= owned[entry] - first < width:
                row[owned[entry] - first] = -np.inf
        least = heap_scores[0]
        for column in range(width):
            if row[column] > least:
                _replace_worst(heap_items, heap_scores, first + column, row[column])
                least = heap_scores[0]


@kernel
def _replace_worst(items: Indices, scores: Floats, item: int, score: float) -> None:
    at = 0
    while 2 * at + 1 < len(items):
        child, right = 2 * at + 1, min(2 * at + 2, len(items) - 1)
        if _is_worse(scores[right], items[right], scores[child], items[child]):
            child = right
        if not _is_worse(scores[child], items[child], score, item):
            break
        items[at], scores[at] = items[child], scores[child]
        at = child
    items[at], scores[at] = item, score


@inlined
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))
