"""How well the model did: predictions, scores by class, and the learning curves."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import SPLITS, TEST, TRAIN, VAL, accuracy, class_scores
from graphmill.engines.gnn.records import Epoch, Progress, Scores
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.predictions import Predictions, ranking_metrics, ranking_quality
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.train.job import RankReport

_CONVERGED_WITHIN = 0.01
_SHOWN_CLASSES = 40
_CHART_POINTS = 500
_HISTORY = pa.schema(
    [("epoch", pa.int32())]
    + [(name, pa.float64()) for name in ("loss", "val_loss", "val_accuracy", "seconds")]
    + [("val_average_precision", pa.float64())]
)


def write_results(
    context: Context, reports: Sequence[RankReport], labelling: Labelling
) -> tuple[dict[str, Any], list[findings.Finding]]:
    labels, progress, names = labelling.labels, reports[0].progress, labelling.names
    scored = _gathered(context, reports, labelling)
    predicted = scored.by_class.argmax(axis=0)
    given = {"label": labelling.given, "split": labelling.split}
    top = Predictions(
        context.graph,
        labelling.classes,
        scored,
        given,
        labelling.positive,
        labelling.sides,
        bool(context.graph.features),
    ).write(context.draft)
    history = pa.Table.from_pylist([asdict(epoch) for epoch in progress.history], _HISTORY)
    if labelling.positive is None:
        history = history.drop_columns("val_average_precision")
    context.draft.write("history", history)

    # Classes are scored on the split that is furthest from training.
    role = max(r for r in (TRAIN, VAL, TEST) if (labels.splits == r).any())
    chosen = labels.splits == role
    scores = class_scores(labels.classes[chosen], predicted[chosen], len(names))
    table = pa.table(
        {"class": labelling.classes}
        | {name: pa.array(values, mask=np.isnan(values)) for name, values in scores.items()}
    )
    context.draft.write("classes", table)
    metrics = {
        **{f"{SPLITS[r]}_accuracy": accuracy(labels, predicted, r) for r in (TEST, VAL, TRAIN)},
        "test_macro_f1": np.nanmean(scores["f1"]) if role == TEST else None,
        "classes": len(names),
        "epochs": len(history),
        "best_epoch": progress.best_epoch,
        "epochs_to_converge": _converged(progress),
    }
    largest = table.sort_by([("support", "descending")]) if len(table) > _SHOWN_CLASSES else table
    rows = [list(row.values()) for row in largest.slice(0, _SHOWN_CLASSES).to_pylist()]
    shown = findings.Table(
        f"Classes on the {SPLITS[role]} split",
        ["class", "precision", "recall", "F1", "vertices"],
        [[str(label), *rest] for label, *rest in rows],
        f"Accuracy {metrics[f'{SPLITS[role]}_accuracy']:.1%}, with the weights of epoch "
        f"{progress.best_epoch} of {len(history)}. Always guessing the largest class would give "
        f"{scores['support'].max() / chosen.sum():.1%}."
        + (f" The {len(rows)} largest of {len(table):,}." if len(rows) < len(table) else ""),
        units=dict.fromkeys(["precision", "recall", "F1"], "share"),
    )
    if labelling.positive is None:
        return metrics, [shown, *_curves(progress.history)]
    ranked, quality = _ranking(context, scored.log_odds, labelling)
    tables = [quality, *top, replace(shown, headline=False)]
    return metrics | ranked, [*tables, *_curves(progress.history)]


def _gathered(context: Context, reports: Sequence[RankReport], labelling: Labelling) -> Scores:
    scores = Scores(len(labelling.names), len(labelling.labels.classes))
    for report in reports:
        for part in report.scores:
            scores.add(part)
    # Training sees only what labelled vertices depend on, so its loss may have stayed finite.
    if (vertex := scores.first_overflow()) is not None:
        raise InputError(
            f"train: the scores of vertex {context.graph.vertex_name(vertex)} "
            "overflowed; lower --learning-rate, or scale the features with --scaling standard"
        )
    return scores


def _ranking(
    context: Context, log_odds: NDArray[np.float64], labelling: Labelling
) -> tuple[dict[str, Any], findings.Table]:
    assert labelling.positive is not None
    labels, name, ks = (
        labelling.labels,
        labelling.names[labelling.positive],
        context.settings.train.top_k,
    )
    is_positive = labels.classes == labelling.positive
    members = {SPLITS[role]: labels.splits == role for role in (TEST, VAL)}
    found = {
        split: ranking_metrics(log_odds[m], is_positive[m], ks) for split, m in members.items()
    }
    metrics = {f"{split}_{key}": value for split in found for key, value in found[split].items()}
    tested = is_positive[members["test"]]
    note = f"The test split has {tested.sum():,} positives among {len(tested):,} vertices."
    return metrics | {"positive": name}, ranking_quality(f"Finding {name}", found, note)


def _converged(progress: Progress) -> int | None:
    """The first epoch whose validation score is within a point of the best."""
    best = progress.history[progress.best_epoch - 1].val_score
    if best is None:
        return None
    validated = ((e.epoch, e.val_score) for e in progress.history if e.val_score is not None)
    return next(epoch for epoch, score in validated if score >= best - _CONVERGED_WITHIN)


def _curves(history: Sequence[Epoch]) -> Iterator[findings.Chart]:
    def series(**fields: str) -> dict[str, tuple[list[float], list[float]]]:
        lines = {}
        for name, field in fields.items():
            known = [epoch for epoch in history if getattr(epoch, field) is not None]
            if known := known[:: len(known) // _CHART_POINTS + 1]:
                lines[name] = [float(e.epoch) for e in known], [getattr(e, field) for e in known]
        return lines

    losses = series(training="loss", validation="val_loss")
    yield findings.Chart("Loss", "epoch", "cross-entropy", losses)
    for name in ("average precision", "accuracy"):
        if scores := series(validation=f"val_{name.replace(' ', '_')}"):
            yield findings.Chart(f"Validation {name}", "epoch", name, scores, units={name: "share"})
            return
