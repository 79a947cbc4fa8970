"""The partition saved in a model file. Scores depend a little on it, so the same graph reuses it.

Isolated vertices come and go with the node table, so they are ignored in recognising the graph.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.models import SavedModel
from graphmill.tasks.data.graph import StoredGraph


def graph_checksum(loaded: StoredGraph) -> str:
    """Of the degrees in id order. A false match is harmless, because any partition is valid."""
    degrees = loaded.degrees()
    return hashlib.sha256(degrees[degrees > 0].astype("<i8").tobytes()).hexdigest()


def parts_to_save(loaded: StoredGraph, assignment: NDArray[Any]) -> NDArray[Any]:
    """The parts of the vertices that have edges, and then of the others."""
    return assignment[np.argsort(loaded.degrees() == 0, kind="stable")]


def restore_parts(model: SavedModel, loaded: StoredGraph, parts: int) -> NDArray[np.int32] | None:
    trained = model.description.graph
    if trained is None or trained.checksum != graph_checksum(loaded):
        return None
    order, kept = np.argsort(loaded.degrees() == 0, kind="stable"), model.tensor("parts")
    assignment = np.empty(len(order), np.int32)
    assignment[order] = np.resize(kept, len(order))
    return assignment if np.array_equal(np.unique(assignment), np.arange(parts)) else None
