"""Checking the weights a row group at a time, with the refusals of the whole path."""

from typing import NamedTuple

import numpy as np

from graphmill.engines.traversal import checks
from graphmill.storage.readers.buffers import first_true, to_numpy
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse.job import TraversalJob


class WeightSpan(NamedTuple):
    """The least weight above 0, the greatest, and the row of the first edge with that."""

    lightest: float
    heaviest: float
    heaviest_row: int
    first_unusable_row: int | None


def check_weights(context: Context, job: TraversalJob) -> WeightSpan | None:
    """Their span, if any of the algorithms reads them."""
    loaded, settings = job.loaded, job.settings
    as_lengths = "sssp" in settings.algorithms and loaded.weighted
    if settings.weighted and not loaded.weighted:
        raise checks.no_weights("--weighted")
    if not (settings.weighted or as_lengths) or not loaded.edges:
        return None
    groups = [group.rows for group in loaded.table("edges").groups]
    spans = [
        span for _, found in context.cluster.pool().map(_spans, groups, loaded) for span in found
    ]
    if bad := [span.first_unusable_row for span in spans if span.first_unusable_row is not None]:
        reason = checks.needs_usable("sssp" if as_lengths else "--weighted")
        raise _bad_edge(loaded, min(bad), reason)
    top = min(spans, key=lambda span: (-span.heaviest, span.heaviest_row))
    if as_lengths and top.heaviest * loaded.vertices == np.inf:
        raise _bad_edge(loaded, top.heaviest_row, checks.COULD_OVERFLOW)
    return top._replace(lightest=min(span.lightest for span in spans))


def _spans(rows: range, loaded: StoredGraph) -> list[WeightSpan]:
    spans, at = [], rows.start
    for batch in loaded.table("edges").batches(rows, ["weight"]):
        weights = to_numpy(batch["weight"])
        bad, top = first_true(~((weights >= 0) & (weights < np.inf))), int(weights.argmax())
        lightest = float(weights.min(initial=np.inf, where=weights > 0))
        unusable = None if bad is None else at + bad
        spans.append(WeightSpan(lightest, float(weights[top]), at + top, unusable))
        at += len(weights)
    return spans


def _bad_edge(loaded: StoredGraph, row: int, reason: str) -> checks.BadWeight:
    (edge,) = loaded.table("edges").take([row], ["src", "dst", "weight"]).to_pylist()
    return checks.BadWeight(reason, **edge)
