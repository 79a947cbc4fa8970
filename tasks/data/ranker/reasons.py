"""Why a vertex ranks where it does: the trees' SHAP values, as a table and in words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats
from graphmill.engines.ranking.trees import shap_values
from graphmill.storage.models import RankerDescription
from graphmill.tasks.data.ranker.inputs import Inputs
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.wording import reason_in_words
from graphmill.tasks.runtime.findings import percent

_IN_WORDS = 3


@dataclass(frozen=True)
class Reasons:
    """A row for each of `vertices`, and a column for each feature."""

    inputs: Inputs
    vertices: NDArray[np.intp]
    values: NDArray[np.float64]
    contributions: Floats
    # The log-odds to which a vertex's contributions are added.
    base: float

    @classmethod
    def of(cls, model: Ranker, inputs: Inputs, vertices: NDArray[np.intp], threads: int) -> Self:
        # The base value is the same for every row, so any one gives it if none is asked for.
        rows = inputs.rows(vertices if len(vertices) else np.zeros(1, np.intp))
        found, share = shap_values(model.trees, rows, threads), model.description.trees_share or 1
        base = share * (float(found[0, -1]) + model.description.trees_offset)
        values = rows[: len(vertices)] + inputs.shift
        return cls(inputs, vertices, values, share * found[: len(vertices), :-1], base)

    def table(self) -> pa.Table:
        """Each vertex's features, from the one that most raises its score. Zeros are left out."""
        order = np.argsort(-self.contributions, axis=1, kind="stable")
        rows, places = np.nonzero(np.take_along_axis(self.contributions, order, axis=1))
        features = order[rows, places]
        names = pa.array([column.name for column in self.inputs.columns], pa.string())
        values = self.values[rows, features]
        table = self.inputs.graph.ids_at(self.vertices).take(rows)
        table = table.append_column("feature", names.take(features))
        table = table.append_column("value", pa.array(values, mask=np.isnan(values)))
        return table.append_column("contribution", pa.array(self.contributions[rows, features]))

    def words(self, typical: NDArray[np.float64]) -> list[list[str]]:
        """For each vertex, the few features that most raise its score, beside `typical` values."""

        def said(feature: int, value: float, contribution: float) -> str:
            what = self.inputs.columns[feature].description
            return f"{reason_in_words(what, value, typical[feature])} ({contribution:+.2f})"

        found = []
        for values, contributions in zip(self.values, self.contributions, strict=True):
            first = np.argsort(-contributions, kind="stable")[:_IN_WORDS].tolist()
            texts = [
                said(at, values[at], contributions[at]) for at in first if contributions[at] > 0
            ]
            found.append(texts + [""] * (_IN_WORDS - len(texts)))
        return found


def what_they_explain(description: RankerDescription) -> str:
    if description.model == "trees":
        return "The reasons are the trees' SHAP values, in log-odds."
    if description.model == "blend":
        return (
            "The reasons are SHAP values, in log-odds, and explain only the trees' share of the "
            f"blend, which is {description.trees_share:.0%}."
        )
    return (
        "GraphSAGE has no SHAP values, so the reasons are those of trees fitted to its log-odds, "
        f"which explain {percent(max(description.fidelity or 0, 0))} of their variance."
    )
