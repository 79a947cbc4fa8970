"""The tables and findings that a model of rank's gives, in training and on a later graph."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from graphmill.engines.gnn.records import Scores
from graphmill.engines.ranking.selection import Flags, LogOdds
from graphmill.tasks.data.predictions import Predictions
from graphmill.tasks.data.ranker import SHOWN_SUSPECTS, TREES_FILE
from graphmill.tasks.data.ranker.inputs import Inputs
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.reasons import Reasons, what_they_explain
from graphmill.tasks.data.ranker.rings import write_rings
from graphmill.tasks.data.ranker.workers import driver_threads
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Finding, Table, counted

_FEATURES = 12
# Over the whole list contributions cancel out, so the leading features are those of its top.
_TOP_SHARE = 0.1
# How many rows give a feature's typical value.
_TYPICAL_OF = 10_000


def write_results(
    context: Context,
    model: Ranker,
    inputs: Inputs,
    log_odds: LogOdds,
    given: Mapping[str, Any],
    known: Flags,
) -> tuple[dict[str, Any], list[Finding]]:
    """`given` holds the columns `label` and `split`."""
    description, threads = model.description, driver_threads(context)
    scores = Scores(2, len(log_odds))
    scores.log_odds = log_odds
    scores.by_class[description.positive] = expit(log_odds)
    scores.by_class[1 - description.positive] = expit(-log_odds)
    predictions = Predictions(
        context.graph,
        model.classes,
        scores,
        {**given, "known": known},
        description.positive,
        description.sides,
        bool(description.features["given"]),
    )
    predictions.write(context.draft)
    tried = description.candidates
    candidates = {"model": list(tried), "val_average_precision": list(tried.values())}
    context.draft.write("candidates", pa.table(candidates))

    listed = predictions.listed()
    places = np.flatnonzero(~known[listed])[:SHOWN_SUSPECTS]
    with context.timed("reasons"):
        reasons = Reasons.of(model, inputs, listed[: context.settings.rank.reasons], threads)
        suspects = Reasons.of(model, inputs, listed[places], threads)
    context.draft.write("reasons", reasons.table())
    typical, chances = _medians(inputs, listed), expit(log_odds)
    _write_explainer(context, model, inputs, typical)
    with context.timed("rings"):
        ring_of, strongest = write_rings(context, chances, listed, known, threads)
    names, words = context.graph.vertex_names(listed[places]), suspects.words(typical)
    rows: list[list[Cell]] = [
        [int(place) + 1, name, float(chances[vertex]), *texts, ring_of.get(vertex)]
        for place, vertex, name, texts in zip(
            places, listed[places].tolist(), names, words, strict=True
        )
    ]
    left_out = f"{counted(int(known.sum()), 'known positive')} left out. " if known.any() else ""
    new = Table(
        f"New suspects: most likely to be {model.positive_name}",
        ["rank", "id", "score", "first reason", "second reason", "third reason", "ring"],
        rows,
        f"{left_out}{what_they_explain(description)} The tables `ranking` and `reasons` go on.",
        topic="suspects",
    )
    metrics = {
        "model": description.model,
        "positive": model.positive_name,
        "trees_share": description.trees_share,
        "ranked": len(listed),
        "known": int(known.sum()),
        "rings": len(set(ring_of.values())),
        "reasons_base": reasons.base,
        "reasons_explain": what_they_explain(description),
    }
    top = min(len(reasons.vertices), math.ceil(len(listed) * _TOP_SHARE))
    shown: list[Finding] = [new, *strongest]
    if known[first := listed[:SHOWN_SUSPECTS]].any():
        shown.append(_top(context.graph.vertex_names(first), chances[first], known[first]))
    return metrics, [*shown, *([_leading_features(reasons, top)] if top else [])]


def _top(names: list[str], scores: NDArray[np.float64], known: Flags) -> Table:
    facts = enumerate(zip(names, scores.tolist(), known.tolist(), strict=True), 1)
    rows = [(rank, name, score, "yes" if k else "no") for rank, (name, score, k) in facts]
    columns = ["rank", "id", "score", "known"]
    return Table(f"The first {len(rows)}", columns, rows, headline=False, topic="top")


def _write_explainer(
    context: Context, model: Ranker, inputs: Inputs, typical: NDArray[np.float64]
) -> None:
    """What a case needs to put reasons in words, and to work out those that are not stored."""
    columns = {
        "feature": [column.name for column in inputs.columns],
        "description": [column.description for column in inputs.columns],
        "typical": typical,
        "shift": inputs.shift,
    }
    context.draft.write("reason_features", pa.table(columns))
    context.draft.attach(TREES_FILE, model.trees)


def _medians(inputs: Inputs, listed: NDArray[np.intp]) -> NDArray[np.float64]:
    sample = np.sort(inputs.rows(listed[:: len(listed) // _TYPICAL_OF + 1]), axis=0)
    # NaN sorts last, and stays the answer for a column that has nothing else.
    middle = (~np.isnan(sample)).sum(axis=0) // 2
    return np.asarray(sample[middle, np.arange(sample.shape[1])] + inputs.shift)


def _leading_features(reasons: Reasons, top: int) -> Table:
    means, columns = reasons.contributions[:top].mean(axis=0), reasons.inputs.columns
    return Table(
        f"What raises the first {top:,}",
        ["feature", "meaning", "mean contribution"],
        [
            [columns[at].name, columns[at].description, float(means[at])]
            for at in np.argsort(-means, kind="stable")[:_FEATURES]
            if means[at] > 0
        ],
        headline=False,
    )
