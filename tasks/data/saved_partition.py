"""The partition saved in a model file. Scores depend a little on it, so the same graph reuses it.

Isolated vertices come and go with the node table, so they are ignored in recognising the graph.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.models import SavedModel
from graphmill.tasks.data.degrees import total_degrees
from graphmill.tasks.data.graph import StoredGraph

_HASHED_ROWS = 1 << 20


def graph_checksum(loaded: StoredGraph) -> str:
    """Of the degrees in id order. A false match is harmless, because any partition is valid."""
    degrees, digest = total_degrees(loaded), hashlib.sha256()
    for start in range(0, len(degrees), _HASHED_ROWS):
        some = degrees[start : start + _HASHED_ROWS]
        digest.update(some[some > 0].astype("<i8").tobytes())
    return digest.hexdigest()


def parts_to_save(loaded: StoredGraph, assignment: NDArray[Any]) -> NDArray[Any]:
    """The parts of the vertices that have edges, and then of the others."""
    connected = total_degrees(loaded) > 0
    return np.concatenate([assignment[connected], assignment[~connected]])


def restore_parts(model: SavedModel, loaded: StoredGraph, parts: int) -> NDArray[np.int32] | None:
    trained = model.description.graph
    if trained is None or trained.checksum != graph_checksum(loaded):
        return None
    connected, kept = total_degrees(loaded) > 0, np.resize(model.tensor("parts"), loaded.vertices)
    assignment = np.empty(loaded.vertices, np.int32)
    assignment[connected], assignment[~connected] = np.split(kept, [np.count_nonzero(connected)])
    return assignment if np.array_equal(np.unique(kept), np.arange(parts)) else None
