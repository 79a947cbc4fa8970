"""The table of `features` as one matrix, for training and for scoring."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats
from graphmill.tasks.data.features.table import Column, FeatureTable
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context


@dataclass(frozen=True)
class Inputs:
    graph: StoredGraph
    columns: list[Column]
    # A row for each vertex. A column's `shift` is subtracted before it is rounded to float32.
    matrix: Floats
    shift: NDArray[np.float64]

    @cached_property
    def typical_rows(self) -> NDArray[np.intp]:
        """The vertices on an edge. The others come and go with the node table."""
        linked = np.flatnonzero(self.graph.degrees())
        return linked if len(linked) else np.arange(self.graph.vertices)


def read_inputs(context: Context, shift: NDArray[np.float64] | None = None) -> Inputs:
    """`shift` is a saved model's."""
    graph, table = context.graph, FeatureTable.of(context.inputs["features"])
    context.cluster.require_memory(
        f"{context.stage}: {len(table.names):,} features of {graph.vertices:,} vertices",
        4 * len(table.names) * graph.vertices,
        "lower --hops, or load fewer edges",
        libraries="arrow",
        driver=True,
    )
    shift = _centres(table) if shift is None else shift
    with np.errstate(over="ignore"):
        matrix = table.matrix(shift=shift)
    # XGBoost refuses infinities, which a float64 column can round to.
    largest = np.finfo(np.float32).max
    return Inputs(graph, table.described, matrix.clip(-largest, largest, out=matrix), shift)


def _centres(table: FeatureTable) -> NDArray[np.float64]:
    """A float64 column, such as a timestamp, would lose its detail if it were not centred."""
    centres = dict.fromkeys(table.names, 0.0)
    if table.exact:
        _, block = next(iter(table.blocks(table.exact)))
        for name, column in zip(table.exact, block.T, strict=True):
            if len(known := np.sort(column[~np.isnan(column)])):
                centres[name] = known[len(known) // 2]
    return np.array(list(centres.values()))
