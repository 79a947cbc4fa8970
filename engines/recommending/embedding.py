"""Scoring with a trained embedding table, which is read a block of rows at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix, decayed
from graphmill.engines.recommending.shortlists import Shortlists
from graphmill.engines.stopping import raise_if_stopped

# Starts a pass over the table, which gives each block of rows after its first item.
Blocks = Callable[[], Iterable[tuple[int, Floats]]]

# Users and items in one product, whose scores then stay in the cache.
_TILE = 256, 2048


@dataclass(frozen=True)
class EmbeddingWeights:
    """An item's score is its cosine with the user, plus temperature · popularity · log(degree)."""

    temperature: float
    popularity: float = 0.5
    half_life: float | None = None

    def bias(self, counts: NDArray[Any]) -> Floats:
        logs = np.log(np.maximum(counts, 0.5))
        return np.asarray(self.temperature * self.popularity * logs, np.float32)


class EmbeddingModel:
    def __init__(
        self, blocks: Blocks, dim: int, counts: NDArray[Any], weights: EmbeddingWeights
    ) -> None:
        self.blocks, self.dim, self.weights = blocks, dim, weights
        self._bias = weights.bias(counts)

    def user_vectors(self, histories: Matrix) -> Floats:
        """Of unit length, or zero for a user without items."""
        sums = np.zeros((histories.shape[0], self.dim), np.float32)
        weighted = decayed(histories, self.weights.half_life)
        for first, rows in self.blocks():
            add_rows(weighted, first, rows, sums)
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums

    def shortlists(self, histories: Matrix, vectors: Floats, length: int) -> Indices:
        best = Shortlists(histories, length)
        for first, rows in self.blocks():
            for start in range(0, len(rows), _TILE[1]):
                raise_if_stopped()
                tile, item = rows[start : start + _TILE[1]], first + start
                for user in range(0, len(vectors), _TILE[0]):
                    scores = vectors[user : user + _TILE[0]] @ tile.T
                    scores += self._bias[item : item + len(tile)]
                    best.offer(scores, user, item)
        return best.items

    def scores(self, vectors: Floats, items: Indices) -> Floats:
        """Summed in a fixed order, so that unlike a product's they do not depend on the blocks."""
        scores = self._bias[items]
        for first, rows in self.blocks():
            _add_cosines(vectors, items, first, rows, scores)
        return scores


def add_rows(histories: Matrix, first: int, rows: Floats, sums: Floats) -> None:
    """Add to each user's sum those of their items that are in this block of the table."""
    _add_rows(histories.indptr, histories.indices, histories.data, first, rows, sums)


@kernel
def _add_rows(
    offsets: Indices, owned: Indices, weights: Floats, first: int, rows: Floats, sums: Floats
) -> None:
    for user in range(len(sums)):
        for entry in range(offsets[user], offsets[user + 1]):
            at = owned[entry] - first
            if 0 <= at < len(rows):
                total, row, weight = sums[user], rows[at], weights[entry]
                for k in range(len(row)):
                    total[k] += weight * row[k]


@kernel
def _add_cosines(vectors: Floats, items: Indices, first: int, rows: Floats, scores: Floats) -> None:
    for user in range(len(items)):
        for place in range(items.shape[1]):
            at = items[user, place] - first
            if 0 <= at < len(rows):
                total = np.float32(0)
                for k in range(rows.shape[1]):
                    total += vectors[user, k] * rows[at, k]
                scores[user, place] += total
