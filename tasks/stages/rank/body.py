"""Train each model, keep the best on the validation split, and write its list and its file."""

from dataclasses import dataclass

import numpy as np

from graphmill.engines.ranking import trees
from graphmill.engines.ranking.quantiles import Quantiles, evenly_spaced
from graphmill.engines.ranking.selection import LogOdds, beats_chance, best_share, blended
from graphmill.storage.models import RankerDescription
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data import MODEL_FILE
from graphmill.tasks.data.features.table import FeatureTable
from graphmill.tasks.data.predictions import ranking_metrics
from graphmill.tasks.data.ranker.inputs import Inputs, read_inputs
from graphmill.tasks.data.ranker.memory import (
    list_bytes,
    no_room_for_sage,
    sage_bytes,
    sage_columns,
    why_sage_is_left_out,
)
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.report import MODELS
from graphmill.tasks.data.ranker.results import write_results
from graphmill.tasks.data.ranker.workers import driver_threads
from graphmill.tasks.data.recipe import training_graph
from graphmill.tasks.data.saved_partition import graph_checksum
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.rank import quality
from graphmill.tasks.stages.rank.boosting import FittedTrees, fit_trees, require_room_for_trees
from graphmill.tasks.stages.rank.sage import FittedSage, fit_sage
from graphmill.tasks.stages.rank.targets import Targets, read_targets

# Surrogate trees learn from this many of the highest scores, and as many again of the rest.
_SURROGATE_ROWS = 20_000


@dataclass(frozen=True)
class Candidate:
    trees_share: float
    log_odds: LogOdds
    val_average_precision: float


@explain_gpu_oom("rank")
def run(context: Context) -> Result:
    targets = read_targets(context.graph, context.settings, context.warn)
    models = _models(context)
    with context.timed("prepare"):
        inputs = read_inputs(context, _models_bytes(context, models, targets))
        quantiles = Quantiles.fit(inputs.rows(evenly_spaced(inputs.typical_rows)))
    _warn_of_giveaway(context, inputs, targets)
    boosted = sage = None
    with context.timed("kernel"):
        baseline = _baseline(context, inputs, targets)
        if "trees" in models:
            boosted = fit_trees(context, "trees", inputs, targets)
        if "sage" in models:
            sage = fit_sage(context, inputs, quantiles, targets)
    tried = _candidates(boosted, sage, targets)
    # A tie goes to the first, which is the simplest.
    name = max(tried, key=lambda name: tried[name].val_average_precision)
    _warn_of_chance(context, tried, name, targets)
    model = _kept_model(context, inputs, quantiles, targets, tried, name, boosted, sage)
    with (context.draft.folder / MODEL_FILE).open("wb") as sink:
        model.write(sink)

    log_odds = tried[name].log_odds
    metrics, found = write_results(context, model, inputs, log_odds, targets.given, targets.known)
    measured, shown = quality.measure(context, model, targets, log_odds, baseline, sage)
    fitted = [each for each in (boosted, sage) if each]
    metrics |= measured | {
        "model_file": context.draft.reference(MODEL_FILE),
        "columns": len(inputs.columns),
        "own_columns": len(inputs.own),
        "restarts": sum(each.restarts for each in fitted),
    }
    device = "gpu" if any(each.gpu for each in fitted) else "cpu"
    # What to act on has a topic, and comes before the model's figures.
    return Result(metrics, sorted([*shown, *found], key=lambda each: not each.topic), device)


def _models(context: Context) -> list[str]:
    """Those that were asked for, without GraphSAGE if it cannot fit."""
    asked: list[str] = context.options.models
    if not (reason := why_sage_is_left_out(context)):
        return asked
    if "trees" not in asked:
        raise no_room_for_sage("rank", reason)
    context.warn(f"{reason}, so only the trees are tried")
    return ["trees"]


def _models_bytes(context: Context, models: list[str], targets: Targets) -> int:
    """The most that the models need at once. Trees that cannot fit are refused here."""
    needs = []
    if "trees" in models:
        columns = len(FeatureTable.of(context.inputs["features"]).names)
        needs.append(require_room_for_trees(context, columns, targets))
    if "sage" in models:
        needs.append(sage_bytes(context.graph, len(sage_columns(context))))
    return list_bytes(context.graph) + max(needs)


def _warn_of_giveaway(context: Context, inputs: Inputs, targets: Targets) -> None:
    """Vertices that a node table leaves out get zeros, which mark them as the negatives."""
    labelled = np.asarray(targets.given["label"].is_valid())
    unlabelled, positives = targets.train & ~labelled, targets.train & targets.is_positive
    if not (inputs.own and unlabelled.any()):
        return
    zeros = -inputs.shift[inputs.own].astype(np.float32)
    has_values = np.concatenate(
        [((block < zeros) | (block > zeros)).any(axis=1) for block in inputs.blocks(inputs.own)]
    )
    if has_values[positives].any() and not has_values[unlabelled].any():
        context.warn(
            "only labelled vertices have values in the node table's columns, so the models learn "
            "who is listed and the figures flatter them; leave those out with --features none"
        )


def _baseline(context: Context, inputs: Inputs, targets: Targets) -> LogOdds:
    """The same trees on the user's own columns. With none, every vertex ties."""
    if not inputs.own:
        return np.zeros(context.graph.vertices)
    return fit_trees(context, "baseline", inputs, targets, inputs.own).log_odds


def _candidates(
    boosted: FittedTrees | None, sage: FittedSage | None, targets: Targets
) -> dict[str, Candidate]:
    val, truth = targets.val, targets.is_positive[targets.val]
    scored = {"trees": (1.0, boosted.log_odds)} if boosted else {}
    if sage:
        scored["sage"] = 0.0, sage.log_odds
    if boosted and sage:
        share = best_share(boosted.log_odds[val], sage.log_odds[val], truth)
        scored["blend"] = share, blended(boosted.log_odds, sage.log_odds, share)
    tried = {}
    for name, (share, log_odds) in scored.items():
        # Summed as the metrics are, so that the kept model's two figures are equal.
        precision = ranking_metrics(log_odds[val], truth, ())["average_precision"]
        tried[name] = Candidate(share, log_odds, precision or 0.0)
    return tried


def _warn_of_chance(
    context: Context, tried: dict[str, Candidate], kept: str, targets: Targets
) -> None:
    truth = targets.is_positive[targets.val]
    for name, candidate in tried.items():
        if name in (kept, "trees", "sage") and not beats_chance(
            candidate.log_odds[targets.val], truth
        ):
            upshot = "; do not act on this list" if name == kept else ""
            context.warn(
                f"{MODELS[name]} learnt nothing that can be told from chance: the validation "
                f"average precision is {candidate.val_average_precision:.3f}, with a positive "
                f"share of {truth.mean():.3f} ({truth.sum():,} of {len(truth):,}){upshot}"
            )


def _kept_model(
    context: Context,
    inputs: Inputs,
    quantiles: Quantiles,
    targets: Targets,
    tried: dict[str, Candidate],
    name: str,
    boosted: FittedTrees | None,
    sage: FittedSage | None,
) -> Ranker:
    graph, settings, kept = context.graph, context.settings, tried[name]
    sage = sage if kept.trees_share < 1 else None
    if boosted and kept.trees_share:
        explained, offset, fidelity = boosted.trees, boosted.offset, None
    else:
        (explained, fidelity), offset = _surrogate(context, inputs, targets, kept.log_odds), 0.0
    description = RankerDescription.model_validate(
        {
            "model": name,
            "trees_share": kept.trees_share,
            "fidelity": fidelity,
            "sage": sage.shape if sage else None,
            "trees_offset": offset,
            "sage_offset": sage.offset if sage else 0.0,
            "candidates": {each: tried[each].val_average_precision for each in tried},
            "classes": targets.classes.to_pylist(),
            "positive": targets.positive,
            "unlabelled": settings.rank.unlabelled,
            "sides": targets.sides,
            "features": {
                "given": graph.features,
                "structural": [column.name for column in inputs.columns if not column.own],
            },
            "graph": training_graph(graph, settings.load, graph_checksum(graph)),
            "seed": settings.seed,
            "recipe": FeatureTable.of(context.inputs["features"]).recipe(context.plan),
        }
    )
    weights = sage.weights if sage else None
    return Ranker(description, targets.classes, inputs.shift, quantiles, explained, weights)


def _surrogate(
    context: Context, inputs: Inputs, targets: Targets, log_odds: LogOdds
) -> tuple[bytes, float]:
    """Trees that imitate the scores, and the share of the variance that they explain."""
    seed, threads = context.settings.seed, driver_threads(context)
    ranked = np.flatnonzero(context.graph.on_sides(targets.sides))
    highest, rest = np.split(
        ranked[np.argsort(-log_odds[ranked], kind="stable")], [_SURROGATE_ROWS]
    )
    rows = np.r_[highest, rest[:: len(rest) // _SURROGATE_ROWS + 1]]
    features, wanted = inputs.rows(rows), log_odds[rows]
    fitted = trees.fit_surrogate(trees.Examples(features, wanted), seed, threads)
    missed = np.mean((trees.margins(fitted, features, threads) - wanted) ** 2)
    return fitted, float(1 - missed / wanted.var()) if wanted.var() else 0.0
