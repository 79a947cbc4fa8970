"""Features that come from the graph alone. None may depend on a label."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.stage import resolved

Columns = dict[str, NDArray[Any]]


def structural_features(context: Context) -> Columns:
    """Those of the edges, and then those that the plan's stages offer."""
    graph = context.graph
    columns = _from_edges(graph)
    if graph.bipartite:
        columns["is_dst"] = graph.on_sides(["dst"]).astype(np.int64)
    if context.plan.model:
        # A saved model takes only the features that it knows, so a missing one needs no warning.
        context = replace(context, listener=Listener(), warnings=[])
    for stage, offer in context.plan.features.offers.items():
        if reason := context.skipped.get(stage):
            context.warn(f"the structural features lack those from {stage}: {reason}")
            continue
        columns |= offered_columns(context, stage, offer)
    return columns


def offered_columns(context: Context, stage: str, offer: FeatureOffer) -> Columns:
    table = context.inputs[stage].read(offer.table).drop_columns(context.graph.ids().column_names)
    if offer.columns is None:
        return {name: table[name].to_numpy() for name in table.column_names}
    return dict(resolved(offer.columns)(table, context))


def _from_edges(graph: StoredGraph) -> Columns:
    """Distinct neighbours, edges with their repeats, and the sum of the stored weights."""

    def named(name: str, by_end: NDArray[Any]) -> Columns:
        if graph.directed:
            return {f"out_{name}": by_end[0], f"in_{name}": by_end[1]}
        return {name: by_end.sum(axis=0)}

    columns = named("degree", graph.degrees_by_end()) | named("edge_count", graph.degrees_by_end())
    if "edge_counts" in graph.tables:
        counted = graph.read("edge_counts")
        columns |= {name: counted[name].to_numpy() for name in counted.column_names}
    if not graph.weighted:
        return columns
    totals = np.zeros((2, graph.vertices))
    # A total that overflows is refused later, and only if the model takes it.
    with np.errstate(over="ignore", invalid="ignore"):
        for *ends, weights in graph.edge_batches(("src", "dst", "weight")):
            for row, end in zip(totals, ends, strict=True):
                np.add.at(row, end, weights)
        return columns | named("weight_total", totals)
