"""Choosing a graph filter's powers and weights on validation users.

For given powers, the scores after each hop are taken on a shortlist for each user. The hops'
weights and the power of popularity then follow by gradient ascent on a smooth NDCG. The powers
themselves are found by a coordinate search.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from graphmill.engines.jit import kernel
from graphmill.engines.recommending.graph_filter import FilterWeights
from graphmill.engines.recommending.interactions import (
    Floats,
    Holdout,
    Indices,
    half_lives,
    item_counts,
)
from graphmill.engines.recommending.models import FilterMaker
from graphmill.engines.recommending.pieces import by_users
from graphmill.engines.recommending.quality import hits_of, ideal_gains, measure
from graphmill.engines.recommending.shortlists import best_first, union

Doubles = NDArray[np.float64]

MOST_TRIALS = 24
_SEARCH_HOPS, _HOPS = 3, (2, 4, 6)
_POWERS, _STEP, _MOST_POWER = ("item_power", "history_power", "user_power"), 0.25, 1.5
_SHORTLIST, _BLOCK = 100, 512
# A further hop costs as much again for every user, so it must raise NDCG by this factor.
_WORTH_IT = 1.004
# Of the step that stands for "ranks higher", on scores with a standard deviation of 1.
_SHARPNESS = 4.0


@dataclass(frozen=True)
class _Trial:
    weights: FilterWeights
    gain: float


def fit_filter(
    holdout: Holdout,
    make_filter: FilterMaker,
    top: int,
    most_hops: int,
    threads: int,
    on_trial: Callable[[], None],
) -> FilterWeights:
    """`make_filter` makes filters of `holdout.train`."""
    fitter = _Fitter(holdout, make_filter, top, threads)
    default = FilterWeights()
    default = replace(default, hops=default.hops[:most_hops])
    length = max(_SHORTLIST, top)
    shortlists = fitter.top_items(default, length)
    tried: dict[FilterWeights, _Trial] = {}

    def trial(powers: FilterWeights) -> _Trial:
        if powers not in tried and len(tried) < MOST_TRIALS:
            signals = fitter.signals(powers, shortlists, min(_SEARCH_HOPS, most_hops))
            tried[powers] = fitter.fit(powers, shortlists, signals)
            on_trial()
        return tried.get(powers, _Trial(powers, -1))

    starts = (replace(default, half_life=each) for each in half_lives(holdout.train))
    powers = max(starts, key=lambda each: trial(each).gain)
    for name in _POWERS:
        for step in (-_STEP, _STEP):
            while 0 <= (value := getattr(powers, name) + step) <= _MOST_POWER:
                moved = replace(powers, **{name: value})
                if trial(moved).gain <= trial(powers).gain:
                    break
                powers = moved

    # The fitted filter ranks other items highly than the default, and the weights must see those.
    best = trial(powers).weights
    shortlists = union(shortlists, fitter.top_items(best, length))
    signals = fitter.signals(powers, shortlists, min(max(_HOPS), most_hops))
    finalists = [
        fitter.fit(powers, shortlists, signals[..., :hops]).weights
        for hops in sorted({min(hops, most_hops) for hops in _HOPS})
    ]
    chosen, chosen_ndcg = default, -1.0
    for weights in sorted([default, best, *finalists], key=lambda each: len(each.hops)):
        ndcg = measure(fitter.top_items(weights, top), holdout.held, top).ndcg
        if ndcg > chosen_ndcg * _WORTH_IT ** (len(weights.hops) - len(chosen.hops)):
            chosen, chosen_ndcg = weights, ndcg
    return chosen


class _Fitter:
    def __init__(self, holdout: Holdout, make_filter: FilterMaker, top: int, threads: int) -> None:
        self._make_filter = make_filter
        self._histories, self._held, self._threads = holdout.histories, holdout.held, threads
        self._log_degrees = np.log(np.maximum(item_counts(holdout.train), 1)).astype(np.float32)
        self._shares = 1 / ideal_gains(np.diff(holdout.held.indptr), top) / len(holdout.users)

    def top_items(self, weights: FilterWeights, length: int) -> Indices:
        model = self._make_filter(weights)
        return by_users(
            lambda users: best_first(*model.candidates(self._histories[users], length)),
            *(self._histories.shape[0], _BLOCK, self._threads),
        )[0]

    def signals(self, powers: FilterWeights, items: Indices, hops: int) -> Floats:
        model = self._make_filter(powers)
        return by_users(
            lambda users: (model.signals(self._histories[users], items[users], hops),),
            *(len(items), _BLOCK, self._threads),
        )[0]

    def fit(self, powers: FilterWeights, items: Indices, signals: Floats) -> _Trial:
        hits, hops = hits_of(items, self._held), signals.shape[2]
        useful = hits.any(axis=1)
        if not useful.any():
            return _Trial(powers, 0)
        items, hits, shares = items[useful], hits[useful], self._shares[useful]
        log_degrees = self._log_degrees[items]
        popularity = max(0.0, powers.item_power - _STEP)
        signals = signals[useful] * (items >= 0)[..., None]
        basis = _whitening(signals * np.exp(popularity * log_degrees)[..., None])
        whitened = signals @ basis

        def loss(point: Doubles) -> tuple[float, Doubles]:
            grad = np.zeros(hops + 1)
            gain = _smooth_ndcg(point, whitened, log_degrees, items, hits, shares, grad)
            return -100 * gain, -100 * grad

        start = np.r_[1, np.zeros(hops - 1), popularity]
        bounds = [(-np.inf, np.inf)] * hops + [(-1.0, 2.0)]
        found = optimize.minimize(
            loss, start, jac=True, bounds=bounds, options={"maxiter": 25, "ftol": 1e-4}
        )
        weights = basis @ found.x[:-1]
        weights /= np.abs(weights).max()
        fitted = replace(powers, hops=tuple(weights.tolist()), popularity=float(found.x[-1]))
        return _Trial(fitted, -found.fun)


def _whitening(signals: Floats) -> Doubles:
    """A triangular basis in which the hops are uncorrelated, with every user counting alike.

    The hops are nearly parallel, which would slow the ascent. The first is left as it is.
    """
    scaled = signals.astype(np.float64)
    scaled /= np.abs(scaled[..., :1]).max(axis=1, keepdims=True) + 1e-30
    flat = scaled.reshape(-1, signals.shape[2])
    moments = flat.T @ flat
    # Without a ridge, weights could cancel beyond what float32 scores can hold.
    moments += np.diag(moments.diagonal() * 1e-7 + 1e-12)
    basis: Doubles = np.linalg.inv(np.linalg.cholesky(moments)).T
    basis /= basis[0, 0]
    return basis


@kernel
def _smooth_ndcg(
    point: Doubles,
    signals: Doubles,
    log_degrees: Floats,
    items: Indices,
    hits: NDArray[np.bool_],
    shares: Doubles,
    grad: Doubles,
) -> float:
    """NDCG where a hit's rank is a sum of smooth steps. Its gradient is added to `grad`."""
    users, length, hops = signals.shape
    scores, boosts = np.empty(length), np.empty(length)
    slopes, by_score = np.empty(length), np.empty(length)
    gain = 0.0
    for user in range(users):
        total, squares, count = 0.0, 0.0, 0
        for at in range(length):
            score = 0.0
            for hop in range(hops):
                score += point[hop] * signals[user, at, hop]
            boosts[at] = np.exp(point[hops] * log_degrees[user, at])
            scores[at], by_score[at] = score * boosts[at], 0.0
            total, squares = total + scores[at], squares + scores[at] ** 2
            count += items[user, at] >= 0
        mean = total / count
        variance = max(squares / count - mean**2, 1e-60)
        scale, by_spread = _SHARPNESS / np.sqrt(variance), 0.0
        for hit in range(length):
            if not hits[user, hit]:
                continue
            rank = 0.5
            for at in range(length):
                # An algebraic step, since an exponential would take most of the time.
                gap = (scores[at] - scores[hit]) * scale * 0.5
                inverse = 1 / np.sqrt(1 + gap * gap)
                present = 1.0 if items[user, at] >= 0 else 0.0
                rank += present * 0.5 * (1 + gap * inverse)
                slopes[at] = present * 0.25 * scale * inverse**3
            log = np.log2(1 + rank)
            gain += shares[user] / log
            by_rank = -shares[user] / (log**2 * (1 + rank) * np.log(2))
            pulled = 0.0
            for at in range(length):
                by_score[at] += by_rank * slopes[at]
                pulled += by_rank * slopes[at]
                by_spread -= by_rank * slopes[at] * (scores[at] - scores[hit])
            by_score[hit] -= pulled
        for at in range(length):
            slope = by_score[at] + by_spread * (scores[at] - mean) / (count * variance)
            for hop in range(hops):
                grad[hop] += slope * boosts[at] * signals[user, at, hop]
            grad[hops] += slope * scores[at] * log_degrees[user, at]
    return gain
