"""Partition the graph, and measure the result."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import StageFailed
from graphmill.configs.partition import PartitionSettings
from graphmill.engines.gnn.labels import TRAIN
from graphmill.engines.partition import (
    ChildDied,
    count_cut_edges,
    imbalance,
    metis_parts,
    multilevel_parts,
    part_sizes,
    random_parts,
    stream_parts,
)
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.data.positives import training_labels
from graphmill.tasks.data.saved_partition import restore_parts
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.partition.method import NAMES, choose_method

_SHOWN_PARTS = 32
_WRITTEN_ROWS = 1 << 20
_SLOW_METIS_EDGES = 5_000_000
# Its part, whether it trains, and its votes or its place in a random order.
_VERTEX_BYTES = 14
_ON_WHOLE_GRAPH = {"metis": metis_parts, "multilevel": multilevel_parts}
_LESS_MEMORY = "use --method stream, which never holds the edges"


def run(context: Context) -> Result:
    loaded, parts = context.graph, context.settings.partition.parts
    # The default shrinks to fit a tiny graph. Any other number is made, or refused.
    if loaded.vertices < parts == PartitionSettings().parts:
        parts = max(1, loaded.vertices)
        context.note(f"the graph has too few vertices for the default parts, so it gets {parts}")
    what, need = (
        f"partition: a graph of {loaded.vertices:,} vertices",
        _VERTEX_BYTES * loaded.vertices,
    )
    context.cluster.require_memory(what, need, "load fewer vertices", driver=True)
    training = np.zeros(loaded.vertices, np.bool_)
    if "labels" in loaded.tables and context.plan.labels:
        # Train gives the warnings about its labels.
        training = training_labels(context, quiet=True).labels.splits == TRAIN
    assignment = _assign(context, parts, training)
    _write_parts(context, assignment)

    cut = count_cut_edges(loaded.edge_batches(), assignment, parts)
    metrics = {
        "parts": parts,
        "edge_cut": cut.sum() / 2 / max(loaded.edges, 1),
        "imbalance": imbalance(assignment, parts),
        "training_imbalance": imbalance(assignment[training], parts),
    }
    sizes, train_sizes = (part_sizes(a, parts) for a in (assignment, assignment[training]))
    table = findings.Table(
        "Parts",
        ["part", "vertices", "training vertices", "cut edges"],
        np.stack([np.arange(parts), sizes, train_sizes, cut], axis=1)[:_SHOWN_PARTS].tolist(),
        f"{metrics['edge_cut']:.1%} of the edges are cut."
        + (f" The first {_SHOWN_PARTS} of {parts:,} parts." if parts > _SHOWN_PARTS else ""),
        headline=False,
    )
    return Result(metrics, [table])


def _write_parts(context: Context, assignment: NDArray[np.int32]) -> None:
    def rows(start: int, stop: int) -> pa.Table:
        parts = to_arrow(assignment[start:stop])
        return context.graph.with_ids({"part": parts}, range(start, start + len(parts)))

    with context.draft.writer("parts", rows(0, 0).schema) as writer:
        for start in range(0, len(assignment), _WRITTEN_ROWS):
            writer.write_table(rows(start, start + _WRITTEN_ROWS))


def _assign(context: Context, parts: int, training: NDArray[np.bool_]) -> NDArray[np.int32]:
    loaded, (method, obstacle) = context.graph, choose_method(context)
    if (model := context.plan.model) and (saved := restore_parts(model, loaded, parts)) is not None:
        return saved
    if obstacle:
        context.warn(f"{obstacle}, so the parts come from --method {method}, which cuts more edges")
    if method in _ON_WHOLE_GRAPH and 1 < parts < len(training):
        return _on_whole_graph(context, method, parts, training)
    with context.timed("kernel"):
        if method == "stream":
            return stream_parts(loaded.edge_batches(backwards=True), parts, training)
        return random_parts(parts, training, context.settings.seed)


def _on_whole_graph(
    context: Context, method: str, parts: int, training: NDArray[np.bool_]
) -> NDArray[np.int32]:
    with context.timed("prepare"):
        graph = context.graph.csr(undirected=True, threads=context.cluster.own_threads)
    context.note(f"{NAMES[method]} is cutting {graph.edges:,} edges into {parts:,} parts")
    if method == "metis" and graph.edges > _SLOW_METIS_EDGES:
        context.note("--method multilevel would take a fraction of the time, for a similar cut")
    try:
        with context.timed("kernel"):
            return _ON_WHOLE_GRAPH[method](graph, parts, training, context.settings.seed)
    except ChildDied as error:
        raise StageFailed(
            f"METIS failed on {graph.edges:,} edges, most likely for lack of memory ({error}); "
            f"{_LESS_MEMORY}"
        ) from None
