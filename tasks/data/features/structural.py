"""Features that come from the graph alone. None may depend on a label.

They come a column at a time, so that the driver need not hold them all.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.data.degrees import count_ends, total_degrees
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.stage import resolved

Columns = Iterator[tuple[str, NDArray[Any]]]


def structural_features(context: Context) -> Columns:
    """Those of the edges, and then those that the plan's stages offer."""
    graph = context.graph
    yield from _counts(graph)
    if graph.weighted:
        yield from _weight_totals(graph)
    if graph.bipartite:
        yield "is_dst", graph.on_sides(["dst"]).astype(np.int64)
    if context.plan.model:
        # A saved model takes only the features that it knows, so a missing one needs no warning.
        context = replace(context, listener=Listener(), warnings=[])
    for stage, offer in context.plan.features.offers.items():
        if reason := context.skipped.get(stage):
            context.warn(f"the structural features lack those from {stage}: {reason}")
            continue
        yield from offered_columns(context, stage, offer)


def offered_columns(context: Context, stage: str, offer: FeatureOffer) -> Columns:
    output, ids = context.inputs[stage], context.graph.ids(range(0)).column_names
    names = [name for name in output.table(offer.table).schema.names if name not in ids]
    if offer.columns is None:
        for name in names:
            yield name, output.read(offer.table, [name])[name].to_numpy()
    else:
        table = output.read(offer.table, names).select(names)
        columns = dict(resolved(offer.columns)(table, context))
        del table
        for name in list(columns):
            yield name, np.asarray(columns.pop(name))


def _counts(graph: StoredGraph) -> Columns:
    """Distinct neighbours, and edges with their repeats."""
    degrees = {"": total_degrees(graph)}
    if graph.directed:
        out = count_ends(graph, ends=["src"])
        degrees = {"out_": out, "in_": degrees[""] - out}
    for way, degree in degrees.items():
        yield f"{way}degree", degree.astype(np.int64)
    counted = graph.table("edge_counts").schema.names if "edge_counts" in graph.tables else []
    for name in dict.fromkeys([*(f"{way}edge_count" for way in degrees), *counted]):
        if name in counted:
            yield name, graph.read("edge_counts", [name])[name].to_numpy()
        else:
            yield name, degrees[name.removesuffix("edge_count")].astype(np.int64)


def _weight_totals(graph: StoredGraph) -> Columns:
    totals = np.zeros((2, graph.vertices))
    # A total that overflows is refused later, and only if the model takes it.
    with np.errstate(over="ignore", invalid="ignore"):
        for *ends, weights in graph.edge_batches(("src", "dst", "weight")):
            for row, end in zip(totals, ends, strict=True):
                np.add.at(row, end, weights)
        if not graph.directed:
            totals[0] += totals[1]
    names = ["out_weight_total", "in_weight_total"] if graph.directed else ["weight_total"]
    yield from zip(names, totals, strict=False)
