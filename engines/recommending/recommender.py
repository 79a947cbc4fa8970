"""Top items from an embedding model, a graph filter, or a blend of the two.

Each model shortlists items for a user. A blend scores the union of the shortlists with both, and
adds the scores once each has mean 0 and variance 1 over that union.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.recommending.embedding import EmbeddingModel
from graphmill.engines.recommending.graph_filter import GraphFilter
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix
from graphmill.engines.recommending.shortlists import best_first, most_popular

_LEAST_SHORTLIST = 64


def shortlist_length(top: int, items: int) -> int:
    return max(1, min(max(_LEAST_SHORTLIST, top), items))


def user_bytes(top: int, dim: int) -> int:
    """What scoring holds for each user of a block."""
    return 8 * dim + 100 * max(_LEAST_SHORTLIST, top)


@dataclass(frozen=True)
class Recommender:
    counts: NDArray[Any]
    """How many users have each item."""
    graph_filter: GraphFilter | None = None
    embedding: EmbeddingModel | None = None
    filter_share: float = 0.5

    def top(self, histories: Matrix, top: int) -> tuple[Indices, Floats]:
        """Each user's best items, padded with -1. Without a history, they are the most popular."""
        items, scores, *second = self.candidates(histories, top)
        if second:
            scores = blended(items, scores, second[0], self.filter_share)
        items, scores = best_first(items, scores)
        items, scores = items[:, :top], scores[:, :top]
        if len(unknown := np.flatnonzero(np.diff(histories.indptr) == 0)):
            popular = most_popular(histories[unknown[:1]], self.counts, items.shape[1])
            items[unknown], scores[unknown] = popular, self.counts[popular] / self.counts.max()
        return items, scores

    def candidates(self, histories: Matrix, top: int) -> tuple[NDArray[Any], ...]:
        """The shortlisted items, then their scores by the filter and by the embedding model."""
        length, items, scores = shortlist_length(top, len(self.counts)), None, []
        if self.embedding:
            vectors = self.embedding.user_vectors(histories)
            items = self.embedding.shortlists(histories, vectors, length)
        if self.graph_filter:
            items, filtered = self.graph_filter.candidates(histories, length, items)
            scores.append(filtered)
        assert items is not None
        if self.embedding:
            scores.append(self.embedding.scores(vectors, items))
        return items, *scores


def blended(items: Indices, filtered: Floats, embedded: Floats, filter_share: float) -> Floats:
    present = items >= 0
    total = filter_share * _standardised(filtered, present)
    return (total + (1 - filter_share) * _standardised(embedded, present)).astype(np.float32)


def _standardised(scores: Floats, present: NDArray[np.bool_]) -> NDArray[np.float64]:
    count = np.maximum(present.sum(axis=1, keepdims=True), 1)
    values = np.where(present, scores, 0).astype(np.float64)
    values = (values - values.sum(axis=1, keepdims=True) / count) * present
    spread = np.sqrt(np.square(values).sum(axis=1, keepdims=True) / count)
    return np.asarray(values / np.maximum(spread, 1e-100))
