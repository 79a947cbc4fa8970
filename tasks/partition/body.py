"""Partition the graph, and measure the result."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.labels import TRAIN
from graphmill.engines.partition import imbalance, metis_parts, random_parts, stream_parts
from graphmill.storage.models import SavedModel
from graphmill.tasks import findings
from graphmill.tasks.context import Context
from graphmill.tasks.partition.remembered import recall
from graphmill.tasks.stage import Result
from graphmill.tasks.tables import edge_batches, read_graph, with_ids
from graphmill.tasks.train.labels import read_labels

_SHOWN_PARTS = 32


def run(context: Context) -> Result:
    loaded, parts = context.inputs["load"], context.settings.partition.parts
    training = np.zeros(loaded.metrics["vertices"], np.bool_)
    if "labels" in loaded.tables and not context.settings.predict.is_on:
        training = read_labels(loaded, context.settings.seed).labels.roles == TRAIN
    assignment = _assign(context, training)
    context.draft.write("parts", with_ids(loaded, {"part": assignment}))

    cut = np.zeros(parts, np.int64)
    for src, dst in edge_batches(loaded):
        tails, heads = assignment[src], assignment[dst]
        for ends in (tails, heads):
            cut += np.bincount(ends[tails != heads], minlength=parts)
    metrics = {
        "parts": parts,
        "edge_cut": cut.sum() / 2 / max(loaded.metrics["edges"], 1),
        "imbalance": imbalance(assignment, parts),
        "training_imbalance": imbalance(assignment[training], parts),
    }
    sizes, learners = (np.bincount(a, minlength=parts) for a in (assignment, assignment[training]))
    table = findings.Table(
        "Parts",
        ["part", "vertices", "training vertices", "cut edges"],
        np.stack([np.arange(parts), sizes, learners, cut], axis=1)[:_SHOWN_PARTS].tolist(),
        f"{metrics['edge_cut']:.1%} of the edges are cut."
        + (f" The first {_SHOWN_PARTS} of {parts:,} parts." if parts > _SHOWN_PARTS else ""),
        headline=False,
    )
    return Result(metrics, [table])


def _assign(context: Context, training: NDArray[np.bool_]) -> NDArray[np.int32]:
    loaded, settings = context.inputs["load"], context.settings.partition
    seed = context.settings.seed
    for source in context.sources.get("model", ()):
        if (known := recall(SavedModel.at(source.url), loaded, settings.parts)) is not None:
            return known
    if settings.method == "metis" and 1 < settings.parts < len(training):
        with context.timed("prepare"):
            graph = read_graph(loaded, undirected=True)
        context.note(f"METIS is cutting {graph.edges:,} edges into {settings.parts:,} parts")
        with context.timed("kernel"):
            return metis_parts(graph, settings.parts, training, seed)
    with context.timed("kernel"):
        if settings.method == "stream":
            return stream_parts(edge_batches(loaded, backwards=True), settings.parts, training)
        return random_parts(settings.parts, training, seed)
