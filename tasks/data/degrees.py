"""Counting each vertex's edges or events in four bytes a vertex."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import to_numpy
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph


def count_ends(
    graph: StoredGraph, table: str = "edges", ends: Sequence[str] = ("src", "dst")
) -> NDArray[np.int32]:
    """How often each vertex is one of these ends of the table's rows."""
    counts = np.zeros(graph.vertices, np.int32)
    for batch in graph.table(table).batches(columns=ends):
        for column in batch.columns:
            np.add.at(counts, to_numpy(column), np.int32(1))
    return counts


@held
def total_degrees(graph: StoredGraph) -> NDArray[np.int32]:
    """Each vertex's edges in either direction. Callers share the array, so it is read-only."""
    degrees = count_ends(graph)
    degrees.flags.writeable = False
    return degrees
