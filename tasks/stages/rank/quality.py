"""How good the kept list is. This is the only code of rank's that reads the test labels."""

from typing import Any

import numpy as np

from graphmill.engines.gnn.labels import class_scores
from graphmill.engines.gnn.ranking import average_precision
from graphmill.engines.ranking.selection import LogOdds
from graphmill.tasks.data.predictions import ranking_metrics, ranking_quality
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.report import MODELS
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Finding, Table
from graphmill.tasks.stages.rank.sage import FittedSage
from graphmill.tasks.stages.rank.targets import Targets


def measure(
    context: Context,
    model: Ranker,
    targets: Targets,
    log_odds: LogOdds,
    baseline: LogOdds,
    sage: FittedSage | None,
) -> tuple[dict[str, Any], list[Finding]]:
    truth, held_out = targets.is_positive, {"test": targets.test, "val": targets.val}
    tested = truth[targets.test]
    if not tested.any():
        lack = "has no positive" if len(tested) else "is empty"
        context.warn(f"the test split {lack}, and validation's figures flatter the model it chose")
    ks = context.options.top_k
    found = {split: ranking_metrics(log_odds[m], truth[m], ks) for split, m in held_out.items()}
    metrics = {f"{split}_{key}": value for split in found for key, value in found[split].items()}
    for prefix, members in (("", targets.test), ("val_", targets.val)):
        precision = average_precision(baseline[members], truth[members])
        metrics[f"{prefix}baseline_average_precision"] = precision
    metrics |= _as_classifier(targets, log_odds) | _of_training(sage)
    note = f"The test split has {tested.sum():,} positives among {len(tested):,} vertices."
    quality = ranking_quality(f"Finding {model.positive_name}", found, note)
    return metrics, [quality, _comparison(model, metrics["val_baseline_average_precision"])]


def _as_classifier(targets: Targets, log_odds: LogOdds) -> dict[str, Any]:
    """A vertex is predicted positive if its score is above a half."""
    truth, predicted = targets.is_positive.astype(np.intp), (log_odds > 0).astype(np.intp)
    splits = {"test": targets.test, "val": targets.val, "train": targets.train}
    metrics = {
        f"{split}_accuracy": np.mean(truth[members] == predicted[members])
        if members.any()
        else None
        for split, members in splits.items()
    }
    f1 = class_scores(truth[targets.test], predicted[targets.test], 2)["f1"]
    return metrics | {"test_macro_f1": np.nanmean(f1) if targets.test.any() else None, "classes": 2}


def _of_training(sage: FittedSage | None) -> dict[str, int | None]:
    return {
        "layers": sage.shape.layers if sage else None,
        "epochs": len(sage.progress.history) if sage else None,
        "best_epoch": sage.progress.best_epoch if sage else None,
        "ranks": sage.ranks if sage else None,
        "resumed_from_epoch": sage.resumed_from if sage else None,
    }


def _comparison(model: Ranker, baseline: float) -> Table:
    description = model.description
    rows = [
        (MODELS[name], precision, "kept" if name == description.model else "")
        for name, precision in description.candidates.items()
    ]
    own = "trees on your own columns" if description.features["given"] else "chance"
    note = "" if description.features["given"] else "The graph has no columns of your own."
    return Table(
        "The models that were tried",
        ["model", "validation average precision", ""],
        [*rows, (own, baseline, "baseline")],
        note,
    )
