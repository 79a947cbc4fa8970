"""Measuring the finished lists against the edges of `--test`, which play no other part."""

from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.recommending.interactions import (
    Indices,
    Matrix,
    interactions,
    users_of,
)
from graphmill.engines.recommending.quality import Quality, hits_of, recall_and_ndcg
from graphmill.engines.recommending.shortlists import most_popular
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.recommender import held_out_settings
from graphmill.tasks.data.recommender.edges import places_in, read_interactions, side_ids
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import Settings


def load_test(context: Context) -> StoredGraph | None:
    """Call this first, so that a bad file is refused before any long work."""
    if (settings := held_out_settings(context.settings)) is None:
        return None
    ends = {end: context.graph.columns.get(end) for end in ("src", "dst")}
    try:
        return _load(context, settings.changed("load", **ends))
    except InputError as error:
        # As among a graph's own files, ends under other names are found afresh.
        with suppress(InputError):
            return _load(context, settings)
        raise InputError(f"--test: {error}") from None


def _load(context: Context, settings: Settings) -> StoredGraph:
    loaded = run_stage(
        "load", settings, Listener(), open_cluster=lambda *_: nullcontext(context.cluster)
    )
    for warning in loaded.output.manifest["warnings"]:
        context.warn(warning)
    return StoredGraph.of(loaded.output)


class Evaluation:
    """Totals over blocks of lists, for the model and for the most popular items."""

    def __init__(
        self, context: Context, test: StoredGraph | None, histories: Matrix, items: pa.Array
    ) -> None:
        self._top, self._histories = context.settings.recommend.top, histories
        self._held = interactions(np.empty(0, np.int64), np.empty(0, np.int64), histories.shape)
        # Each user's test edges, those to unknown items included.
        self._relevant = np.zeros(histories.shape[0], np.int64)
        self.test_users = 0
        if test:
            self._match(context, test, items)
        self._totals = np.zeros((2, 2, histories.shape[0]))
        self._listed = np.zeros((2, histories.shape[1]), np.bool_)

    def _match(self, context: Context, test: StoredGraph, known_items: pa.Array) -> None:
        edges = read_interactions(test)
        users = places_in(side_ids(context.graph, "src"), side_ids(test, "src"))[users_of(edges)]
        items = places_in(known_items, side_ids(test, "dst"))[edges.indices]
        self.test_users = int(np.count_nonzero(np.diff(edges.indptr)))
        self._relevant = np.bincount(users[users >= 0], minlength=len(self._relevant))
        known = (users >= 0) & (items >= 0)
        self._held = interactions(users[known], items[known], self._histories.shape)
        unreachable = {
            "are of users that the graph lacks": np.count_nonzero(users < 0),
            "are to items that the model never saw": np.count_nonzero((users >= 0) & (items < 0)),
            "are to items that the user already has": self._held.multiply(self._histories).nnz,
        }
        for reason, count in unreachable.items():
            if count:
                context.warn(f"{count:,} of {edges.nnz:,} test edges {reason}, and count as misses")

    def add(self, users: slice, lists: Indices, counts: NDArray[Any]) -> None:
        """`counts` are the items' popularity."""
        popular = most_popular(self._histories[users], counts, lists.shape[1])
        relevant = np.maximum(self._relevant[users], 1)
        for totals, listed, each in zip(self._totals, self._listed, (lists, popular), strict=True):
            totals[:, users] = recall_and_ndcg(
                hits_of(each, self._held[users]), relevant, self._top
            )
            listed[each[each >= 0]] = True

    def qualities(self) -> list[Quality]:
        """The model's, and that of the most popular items."""
        means = self._totals.sum(axis=2) / max(self.test_users, 1)
        rows = np.c_[means, self._listed.mean(axis=1)].tolist()
        return [Quality(*row) for row in rows]
