"""Counts from a sample of chunks, with a confidence interval.

Chunk c holds the vertex of c-th highest degree, so the first chunks differ most. Strata double in
length from there, which counts the top hubs exactly and samples the uniform rest sparsely.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, isqrt
from statistics import mean, variance

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95
_MIN_DRAWS = 8


@dataclass(frozen=True)
class Interval:
    value: int
    low: int
    high: int


@dataclass(frozen=True)
class StratifiedSample:
    """Each stratum's length, and the chunks drawn from it."""

    strata: tuple[tuple[int, tuple[int, ...]], ...]

    @classmethod
    def draw(cls, chunks: int, share: float, seed: int) -> "StratifiedSample":
        rng, strata, start = np.random.default_rng(seed), [], 0
        while start < chunks:
            length = min(max(start, _MIN_DRAWS), chunks - start)
            draws = min(max(ceil(share * length), _MIN_DRAWS), length)
            drawn = start + np.sort(rng.choice(length, draws, replace=False))
            strata.append((length, tuple(drawn.tolist())))
            start += length
        return cls(tuple(strata))

    @property
    def chunks(self) -> list[int]:
        return [chunk for _, drawn in self.strata for chunk in drawn]

    def total(self, values: Mapping[int, Fraction]) -> Fraction:
        """The unbiased estimate of the sum over all chunks."""
        return sum((n * mean(values[c] for c in drawn) for n, drawn in self.strata), Fraction())

    def interval(self, values: Mapping[int, Fraction]) -> Interval:
        """Student's interval for a count, with Satterthwaite's degrees of freedom."""
        total = self.total(values)
        variances = [
            (variance(values[c] for c in drawn) * n * (n - len(drawn)) / len(drawn), len(drawn) - 1)
            for n, drawn in self.strata
            if len(drawn) < n
        ]
        margin = Fraction()
        if total_variance := sum(part for part, _ in variances):
            freedom = total_variance**2 / sum(part**2 / degrees for part, degrees in variances)
            quantile = float(stdtrit(float(freedom), (1 + CONFIDENCE) / 2))
            margin = Fraction(quantile) * (isqrt(int(total_variance)) + 1)
        return Interval(*(max(round(total + side * margin), 0) for side in (0, -1, 1)))
