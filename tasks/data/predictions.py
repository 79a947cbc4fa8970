"""The tables that training and a saved model both give: predictions, and the ranked list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.ranking import average_precision, precision_at, roc_auc
from graphmill.engines.gnn.records import Scores
from graphmill.storage.outputs import Draft
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.findings import Table

_SHOWN = 15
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
        names, by_class = map(str, self.classes.to_pylist()), self.scores.by_class
        columns = {
            "predicted": self.classes.take(by_class.argmax(axis=0)),
            **{f"probability_{n}": row for n, row in zip(names, by_class, strict=True)},
        }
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
        return [self._top(ranking)]

    def listed(self) -> NDArray[np.intp]:
        """The vertices of the table `ranking`, in its order."""
        return self._order[: self.loaded.on_sides(self.sides).sum()]

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        # The model has learnt nothing about a side without labels, so that side ranks last.
        rankable = self.loaded.on_sides(self.sides)
        # It has no input for a vertex with neither edges nor features, so those rank next to last.
        no_input = np.zeros_like(rankable) if self.has_features else self.loaded.degrees() == 0
        return np.lexsort((-self.scores.log_odds, no_input, ~rankable))

    def _top(self, ranking: pa.Table) -> Table:
        assert self.positive is not None
        rows = [
            [cell if name in _NUMBERS else _text(cell) for name, cell in row.items()]
            for row in ranking.slice(0, _SHOWN).to_pylist()
        ]
        title = f"Most likely to be {self.classes[self.positive].as_py()}"
        note = f"The first {len(rows)} of {len(ranking):,}. The table `ranking` has them all."
        return Table(title, ranking.column_names, rows, note)


def ranking_metrics(
    log_odds: NDArray[np.float64], positive: NDArray[np.bool_], ks: Sequence[int]
) -> dict[str, Any]:
    """`positive_share` is the average precision of chance."""
    precisions = {str(k): precision_at(log_odds, positive, k) for k in sorted(set(ks))}
    return {
        "average_precision": average_precision(log_odds, positive),
        "roc_auc": roc_auc(log_odds, positive),
        "precision_at_k": {k: share for k, share in precisions.items() if share is not None},
        "positive_share": positive.mean() if len(positive) else None,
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
