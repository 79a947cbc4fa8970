"""The tables that training and a saved model both give: predictions, and the ranked list."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.ranking import RankCounts
from graphmill.engines.gnn.records import Scores
from graphmill.storage.outputs import Draft
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.positives import on_an_edge
from graphmill.tasks.runtime.findings import Table

SHOWN = 15
# The first of `rank_tiers` whose vertices the ranked list leaves out.
UNLISTED = 2
_NUMBERS = ("rank", "score", "log_odds")


@dataclass(frozen=True)
class Predictions:
    """A model's scores for a graph. `given` holds the user's label and split columns."""

    loaded: StoredGraph
    classes: pa.Array
    scores: Scores
    given: Mapping[str, Any]
    positive: int | None
    sides: Sequence[str] | None
    has_features: bool

    def write(self, draft: Draft) -> list[Table]:
        columns, by_class = class_columns(self.classes, self.scores), self.scores.by_class
        if self.positive is None:
            draft.write("predictions", self.loaded.with_ids(columns | dict(self.given)))
            return []
        log_odds, order = self.scores.log_odds, self._order
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(1, len(order) + 1)
        ranked = {"score": by_class[self.positive], "rank": ranks, "log_odds": log_odds}
        table = self.loaded.with_ids({**columns, **ranked, **self.given})
        draft.write("predictions", table)
        kept = [name for name in table.column_names if name not in {*columns, "rank", "log_odds"}]
        # The log-odds come last, for programs that read the list's columns by position.
        ranking = table.select(["rank", *kept, "log_odds"]).take(self.listed())
        draft.write("ranking", ranking)
        return [top_table(self.classes[self.positive].as_py(), ranking, len(ranking))]

    def listed(self) -> NDArray[np.intp]:
        """The vertices of the table `ranking`, in its order."""
        return self._order[: self.loaded.on_sides(self.sides).sum()]

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        everyone = range(self.loaded.vertices)
        tiers = rank_tiers(self.loaded, self.sides, self.has_features, everyone)
        return np.lexsort((-self.scores.log_odds, tiers))


def class_columns(classes: pa.Array, scores: Scores) -> dict[str, Any]:
    names = map(str, classes.to_pylist())
    return {
        "predicted": classes.take(scores.predicted()),
        **{f"probability_{name}": row for name, row in zip(names, scores.by_class, strict=True)},
    }


def rank_tiers(
    loaded: StoredGraph, sides: Sequence[str] | None, has_features: bool, vertices: range
) -> NDArray[np.int8]:
    """Whatever its score, a vertex ranks behind all those of a lower tier."""
    # The model has learnt nothing about a side without labels, so that side ranks last.
    tiers = np.where(loaded.on_sides(sides, vertices), np.int8(0), np.int8(UNLISTED))
    if not has_features:
        # It has no input for a vertex with neither edges nor features, so those rank next to last.
        tiers += ~on_an_edge(loaded)[vertices.start : vertices.stop]
    return tiers


def top_table(positive: object, ranking: pa.Table, listed: int) -> Table:
    """The first rows of a list of `listed` vertices."""
    rows = [
        [cell if name in _NUMBERS else _text(cell) for name, cell in row.items()]
        for row in ranking.slice(0, SHOWN).to_pylist()
    ]
    note = f"The first {len(rows)} of {listed:,}. The table `ranking` has them all."
    return Table(f"Most likely to be {positive}", ranking.column_names, rows, note)


def ranking_metrics(
    log_odds: NDArray[np.float64], positive: NDArray[np.bool_], ks: Sequence[int]
) -> dict[str, Any]:
    """`positive_share` is the average precision of chance."""
    return sliced_ranking_metrics(lambda: [(log_odds, positive)], ks)


def sliced_ranking_metrics(
    slices: Callable[[], Iterable[tuple[NDArray[np.float64], NDArray[np.bool_]]]], ks: Sequence[int]
) -> dict[str, Any]:
    """`ranking_metrics` from two passes over its first two arguments, in slices."""
    counts = RankCounts(np.concatenate([log_odds[positive] for log_odds, positive in slices()]))
    for log_odds, positive in slices():
        counts.add_negatives(log_odds[~positive])
    return {
        "average_precision": counts.average_precision(),
        "roc_auc": counts.roc_auc(),
        "precision_at_k": {
            str(k): counts.precision_at(k) for k in sorted(set(ks)) if k <= counts.total
        },
        "positive_share": counts.positives / counts.total if counts.total else None,
    }


def ranking_quality(title: str, columns: Mapping[str, Mapping[str, Any]], note: str) -> Table:
    """`ranking_metrics` side by side."""
    found = columns.values()
    ks = sorted({k for each in found for k in each["precision_at_k"]}, key=int)
    rows = [
        ["average precision", *(each["average_precision"] for each in found)],
        ["  by chance", *(each["positive_share"] for each in found)],
        ["ROC AUC", *(each["roc_auc"] for each in found)],
        *([f"precision at {int(k):,}", *(e["precision_at_k"].get(k) for e in found)] for k in ks),
    ]
    return Table(title, ["", *columns], rows, note)


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)
