"""The table of `features` as the models' input: one matrix if it fits, and else read as needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import to_numpy, whole
from graphmill.tasks.data.features.table import Column, FeatureTable
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.ranker.stored import Floats, StoredFeatures
from graphmill.tasks.runtime.context import Context

_CENTRE_OF = 1 << 15


@dataclass(frozen=True)
class Inputs:
    graph: StoredGraph
    columns: list[Column]
    stored: StoredFeatures
    # A row for each vertex, unless that would pass the `room`.
    matrix: Floats | None
    room: int

    @property
    def shift(self) -> NDArray[np.float64]:
        return self.stored.shift

    @property
    def own(self) -> list[int]:
        """The places of the node table's columns."""
        return [at for at, column in enumerate(self.columns) if column.own]

    def rows(self, vertices: NDArray[Any], columns: Sequence[int] | None = None) -> Floats:
        if self.matrix is None:
            return self.stored.only(columns).take(vertices)
        rows = self.matrix.take(vertices, axis=0)
        return rows if columns is None else rows.take(columns, axis=1)

    def blocks(self, columns: Sequence[int] | None = None) -> Iterator[Floats]:
        """Every vertex's row, in order."""
        if self.matrix is None:
            yield from self.stored.only(columns).blocks(None, self.room)
        else:
            yield self.matrix if columns is None else self.matrix.take(columns, axis=1)

    @cached_property
    def typical_rows(self) -> NDArray[np.intp]:
        """The vertices on an edge. The others come and go with the node table."""
        linked = np.flatnonzero(self.graph.degrees())
        return linked if len(linked) else np.arange(self.graph.vertices)


def read_inputs(context: Context, beside: int, shift: NDArray[np.float64] | None = None) -> Inputs:
    """`beside` is the bytes that the models need beside the matrix. `shift` is a saved model's."""
    graph, table = context.graph, FeatureTable.of(context.inputs["features"])
    shift = _centres(table) if shift is None else shift
    stored = StoredFeatures(table.table("features"), table.names, shift)
    room, matrix = context.cluster.room("torch", driver=True), None
    what = f"{context.stage}: the table of {len(table.names):,} features"
    need = 4 * len(table.names) * graph.vertices + beside
    if not context.must_divide(what, need, "torch", driver=True):
        matrix, filled = np.empty((graph.vertices, len(table.names)), np.float32), 0
        for block in stored.blocks(None, room):
            matrix[filled : filled + len(block)] = block
            filled += len(block)
    return Inputs(graph, table.described, stored, matrix, room)


def _centres(table: FeatureTable) -> NDArray[np.float64]:
    """A float64 column, such as a timestamp, would lose its detail if it were not centred."""
    centres = dict.fromkeys(table.names, 0.0)
    for name in table.exact:
        column = to_numpy(whole(table.table("features").read(range(_CENTRE_OF), [name])[name]))
        if len(known := np.sort(column[~np.isnan(column)])):
            centres[name] = known[len(known) // 2]
    return np.array(list(centres.values()))
