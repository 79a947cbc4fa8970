"""Tuning how the models are served, and measuring each, on the validation users."""

from dataclasses import dataclass, replace

from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.interactions import (
    Floats,
    Holdout,
    Indices,
    half_lives,
    item_counts,
)
from graphmill.engines.recommending.models import EmbeddingMaker
from graphmill.engines.recommending.pieces import Arrays, by_users
from graphmill.engines.recommending.quality import Quality, measure
from graphmill.engines.recommending.recommender import Recommender, blended
from graphmill.engines.recommending.shortlists import best_first, most_popular

_POPULARITIES = (0.5, 0.25, 0.75, 0.0, 1.0, 1.25, -0.25)
_SHARES = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)


@dataclass(frozen=True)
class Validation:
    """Models given to it must have been fitted on `holdout.train` alone."""

    holdout: Holdout
    top: int
    block: int
    threads: int

    def popular(self) -> Quality:
        lists = most_popular(self.holdout.histories, item_counts(self.holdout.train), self.top)
        return measure(lists, self.holdout.held, self.top)

    def quality(self, model: Recommender) -> Quality:
        """Of one of the two models alone."""
        return self._measure(*self._candidates(model, self.top))

    def tune_embedding(self, make_model: EmbeddingMaker, temperature: float) -> EmbeddingWeights:
        """Each half-life makes a long shortlist, which each popularity then sorts."""
        counts, ndcgs = item_counts(self.holdout.train), {}
        for half_life in half_lives(self.holdout.train):
            start = EmbeddingWeights(temperature, half_life=half_life)
            model = Recommender(counts, embedding=make_model(start))
            items, scores = self._candidates(model, self.top + 100)
            for popularity in _POPULARITIES:
                weights = replace(start, popularity=popularity)
                shift = weights.bias(counts) - start.bias(counts)
                ndcgs[weights] = self._measure(items, scores + shift[items]).ndcg
        return max(ndcgs, key=ndcgs.__getitem__)

    def tune_blend(self, model: Recommender) -> tuple[float, Quality]:
        """The filter's best share, and the blend's quality with it."""
        items, filtered, embedded = self._candidates(model, self.top)
        tried = [
            (share, self._measure(items, blended(items, filtered, embedded, share)))
            for share in _SHARES
        ]
        return max(tried, key=lambda each: each[1].ndcg)

    def _candidates(self, model: Recommender, top: int) -> Arrays:
        histories = self.holdout.histories
        return by_users(
            lambda users: model.candidates(histories[users], top),
            *(histories.shape[0], self.block, self.threads),
        )

    def _measure(self, items: Indices, scores: Floats) -> Quality:
        return measure(best_first(items, scores)[0], self.holdout.held, self.top)
