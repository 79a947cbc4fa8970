"""Score the table of `features` with a model of rank's."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.engines.ranking.quantiles import evenly_spaced
from graphmill.storage.models import SavedRanker
from graphmill.tasks.data.labels import read_labels
from graphmill.tasks.data.ranker.inputs import Inputs, read_inputs
from graphmill.tasks.data.ranker.labels import known_positives
from graphmill.tasks.data.ranker.memory import (
    list_bytes,
    no_room_for_sage,
    sage_bytes,
    why_sage_cannot_run,
)
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.results import write_results
from graphmill.tasks.data.ranker.scoring import score
from graphmill.tasks.data.recipe import doubts
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table, cell_text
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.predict.evaluation import against_labels, positives_of

# The Kolmogorov-Smirnov distance at which a feature has moved far.
_FAR = 0.3
# Over the root of the number of rows, a distance that chance gives one feature in a million.
_BY_CHANCE = 2.7
# Many vertices share their largest neighbour's degree, say, and its daily wobble is no drift.
_SLACK = 0.1
_NAMED, _SHOWN = 3, 20


def run(context: Context, saved: SavedRanker) -> Result:
    graph, model = context.graph, Ranker.read(saved)
    for warning in doubts(model.description, graph):
        context.warn(warning)
    need = list_bytes(graph)
    if sage := model.description.sage:
        if reason := why_sage_cannot_run(context, len(sage.columns)):
            raise no_room_for_sage("predict", reason)
        need += sage_bytes(graph, len(sage.columns))
    with context.timed("prepare"):
        inputs = read_inputs(context, need, model.shift)
    with context.timed("kernel"):
        log_odds = score(context, model, inputs)
    if not np.isfinite(log_odds).all():
        raise InputError(f"{saved.name}: gives scores that are not finite, so it is damaged")
    given = {"label": pa.nulls(graph.vertices, model.classes.type)}
    given["split"] = pa.nulls(graph.vertices, pa.string())
    known = np.zeros(graph.vertices, np.bool_)
    if "labels" in graph.tables:
        table = graph.read("labels")
        given |= dict(zip(table.column_names, table.columns, strict=True))
    if graph.labelled:
        labelling = read_labels(graph, context.settings.seed)
        known = known_positives(labelling, positives_of(labelling, model.description))
    metrics, shown = write_results(context, model, inputs, log_odds, given, known)
    if graph.labelled:
        measured, tables = against_labels(context, model.description, labelling, log_odds)
        metrics, shown = metrics | measured, [*shown, *tables]
    moved = list(_moved_features(model, inputs))
    if moved:
        shown.append(_drift(context, moved, len(inputs.columns)))
    metrics |= {"vertices": graph.vertices, "classes": 2, "drifted": [row[0] for row in moved]}
    return Result(metrics, shown)


def _moved_features(model: Ranker, inputs: Inputs) -> Iterator[tuple[str, float, float, float]]:
    """The name, distance and medians of each. Causes come first: those of the vertex itself."""
    rows = inputs.typical_rows
    slack = [0 if column.own else _SLACK for column in inputs.columns]
    distances, medians = model.quantiles.compare(inputs.rows(evenly_spaced(rows)), slack)
    then, now = model.quantiles.medians + inputs.shift, medians + inputs.shift
    moved = np.flatnonzero(distances > max(_FAR, _BY_CHANCE / math.sqrt(len(rows))))
    for at in sorted(moved, key=lambda at: (inputs.columns[at].hops, -distances[at])):
        yield inputs.columns[at].name, float(distances[at]), float(then[at]), float(now[at])


def _drift(context: Context, moved: list[tuple[str, float, float, float]], columns: int) -> Table:
    examples = "; ".join(
        f"{name!r} had a median of {cell_text(then)} and has {cell_text(now)}"
        for name, _, then, now in moved[:_NAMED]
    )
    context.warn(
        f"feature drift: the distribution of {len(moved):,} of {columns:,} features has moved far "
        f"from training's ({examples}); check the input, or train again"
    )
    return Table(
        "Features that have moved since training",
        ["feature", "distance", "median in training", "median now"],
        moved[:_SHOWN],
        "The distance is the largest gap between the two cumulative distributions, from 0 to 1.",
        headline=False,
    )
