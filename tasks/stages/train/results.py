"""How well the model did: predictions, scores by class, and the learning curves."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import SPLITS, TEST, TRAIN, VAL, class_counts, scores_from_counts
from graphmill.engines.gnn.records import Epoch, Progress
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.predictions import ranking_quality, sliced_ranking_metrics
from graphmill.tasks.data.score_files import StoredScores
from graphmill.tasks.data.sliced_predictions import SlicedPredictions
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.context import Context

_CONVERGED_WITHIN = 0.01
_SHOWN_CLASSES = 40
_CHART_POINTS = 500
_HISTORY = pa.schema(
    [("epoch", pa.int32())]
    + [(name, pa.float64()) for name in ("loss", "val_loss", "val_accuracy", "seconds")]
    + [("val_average_precision", pa.float64())]
)


def write_results(
    context: Context, scored: StoredScores, progress: Progress, labelling: Labelling
) -> tuple[dict[str, Any], list[findings.Finding]]:
    counts = _counts_by_split(context, scored, labelling)
    top = SlicedPredictions(
        context.graph,
        labelling.classes,
        scored,
        labelling.columns,
        labelling.positive,
        labelling.sides,
        bool(context.graph.features),
    ).write(context.draft)
    history = pa.Table.from_pylist([asdict(epoch) for epoch in progress.history], _HISTORY)
    if labelling.positive is None:
        history = history.drop_columns("val_average_precision")
    context.draft.write("history", history)

    # Classes are scored on the split that is furthest from training.
    role = max(r for r in (TRAIN, VAL, TEST) if counts[r].any())
    scores = scores_from_counts(counts[role])
    table = pa.table(
        {"class": labelling.classes}
        | {name: pa.array(values, mask=np.isnan(values)) for name, values in scores.items()}
    )
    context.draft.write("classes", table)
    metrics = {
        **{f"{SPLITS[r]}_accuracy": _accuracy(counts[r]) for r in (TEST, VAL, TRAIN)},
        "test_macro_f1": np.nanmean(scores["f1"]) if role == TEST else None,
        "classes": len(labelling.classes),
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
        f"{scores['support'].max() / scores['support'].sum():.1%}."
        + (f" The {len(rows)} largest of {len(table):,}." if len(rows) < len(table) else ""),
        units=dict.fromkeys(["precision", "recall", "F1"], "share"),
    )
    if labelling.positive is None:
        return metrics, [shown, *_curves(progress.history)]
    ranked, quality = _ranking(context, scored, labelling, counts[TEST, 1])
    tables = [quality, *top, replace(shown, headline=False)]
    return metrics | ranked, [*tables, *_curves(progress.history)]


def _counts_by_split(
    context: Context, scored: StoredScores, labelling: Labelling
) -> NDArray[np.int64]:
    """`class_counts` for each split."""
    classes = len(labelling.classes)
    counts = np.zeros((len(SPLITS), 3, classes), np.int64)
    for vertices, scores in scored:
        # Training sees only what labelled vertices depend on, so its loss may have stayed finite.
        if (row := scores.first_overflow()) is not None:
            raise InputError(
                f"train: the scores of vertex {context.graph.vertex_name(vertices[row])} "
                "overflowed; lower --learning-rate, or scale the features with --scaling standard"
            )
        labels, predicted = labelling.labels[vertices.start : vertices.stop], scores.predicted()
        for role, own in enumerate(counts):
            own += class_counts(labels.of_split(role), predicted[labels.splits == role], classes)
    return counts


def _accuracy(counts: NDArray[np.int64]) -> float | None:
    correct, vertices, _ = counts.sum(axis=1).tolist()
    return correct / vertices if vertices else None


def _ranking(
    context: Context, scored: StoredScores, labelling: Labelling, tested: NDArray[np.int64]
) -> tuple[dict[str, Any], findings.Table]:
    """`tested` counts the test split's vertices by class."""
    assert labelling.positive is not None
    name, ks = labelling.names[labelling.positive], context.settings.train.top_k

    def slices(role: int) -> Iterator[tuple[NDArray[np.float64], NDArray[np.bool_]]]:
        for vertices, log_odds in scored.log_odds():
            labels = labelling.labels[vertices.start : vertices.stop]
            yield log_odds[labels.splits == role], labels.of_split(role) == labelling.positive

    found = {
        SPLITS[role]: sliced_ranking_metrics(partial(slices, role), ks) for role in (TEST, VAL)
    }
    metrics = {f"{split}_{key}": value for split in found for key, value in found[split].items()}
    positives = tested[labelling.positive]
    note = f"The test split has {positives:,} positives among {tested.sum():,} vertices."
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
