"""Each feature's distribution in training, as quantiles: to transform it, and to notice drift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from graphmill.engines.gnn.parts import Floats
from graphmill.engines.threads import on_threads

# Evenly spaced normal scores, so that the tails, where rare classes live, keep their detail.
_SCORES = np.linspace(-4, 4, 129)
_SAMPLE = 100_000


@dataclass(frozen=True)
class Quantiles:
    """A row for each feature: some of its values, ascending, and the share at or below each."""

    values: Floats
    shares: Floats
    # Each feature's share of missing values, which the others leave out.
    missing: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Quantiles":
        values = np.zeros((features.shape[1], len(_SCORES)), np.float32)
        shares, missing = np.ones_like(values), np.empty(len(values), np.float32)
        for at, (column, missing[at]) in enumerate(_sorted_columns(features)):
            if len(column):
                values[at] = column[(ndtr(_SCORES) * len(column)).astype(np.intp)]
                shares[at] = np.searchsorted(column, values[at], "right") / len(column)
        return cls(values, shares, missing)

    @property
    def medians(self) -> Floats:
        return np.where(self.missing < 1, self.values[:, len(_SCORES) // 2], np.nan)

    def normal_scores(self, features: Floats, columns: Sequence[int], threads: int = 1) -> Floats:
        """Each value as the standard normal's at the same quantile, and 0 where it is missing."""
        scores = np.empty((len(features), len(columns)), np.float32, order="F")

        def transform(thread: int) -> None:
            for place, at in list(enumerate(columns))[thread::threads]:
                knots, first = np.unique(self.values[at], return_index=True)
                upper = self.shares[at, first].astype(np.float64)
                # Tied values get the middle of their range of quantiles.
                middle = (upper + np.r_[0, upper[:-1]]) / 2
                column = np.interp(features[:, at], knots, ndtri(middle))
                scores[:, place] = np.nan_to_num(column, copy=False)

        on_threads(transform, threads)
        return scores

    def compare(
        self, features: Floats, slack: Sequence[float]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each feature, these rows' Kolmogorov-Smirnov distance from training's, and median.

        A value may move by its feature's `slack`, a share of its size, without counting. The
        distance is at least the change in the share of missing values.
        """
        distances, medians = np.zeros(len(self.values)), np.full(len(self.values), np.nan)
        for at, (column, missing) in enumerate(_sorted_columns(features)):
            distances[at] = abs(missing - self.missing[at])
            if len(column):
                medians[at] = column[len(column) // 2]
                knots, count = self.values[at], len(column)
                margin = slack[at] * np.abs(knots)
                risen = self.shares[at] - np.searchsorted(column, knots + margin, "right") / count
                fallen = np.searchsorted(column, knots - margin, "left") / count - ndtr(_SCORES)
                # A feature that few vertices have cannot move many of them.
                gap = (1 - max(missing, self.missing[at])) * max(risen.max(), fallen.max())
                distances[at] = max(distances[at], gap)
        return distances, medians


def evenly_spaced(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Enough of the rows to tell a feature's distribution."""
    return rows[:: len(rows) // _SAMPLE + 1]


def _sorted_columns(features: Floats) -> Iterator[tuple[Floats, float]]:
    """A column's values, and the share that is missing."""
    for column in map(np.ascontiguousarray, features.T):
        is_missing = np.isnan(column)
        yield np.sort(column[~is_missing]), float(is_missing.mean())
