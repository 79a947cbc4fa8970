"""A stored graph as interactions, and matching its ids with another's."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.engines.recommending.interactions import Holdout, Matrix, hold_out, interactions
from graphmill.storage.readers.buffers import to_numpy, whole
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context

# The peak of reading the interactions and holding some out, as a lower bound.
BYTES_PER_EDGE = 50


def read_for_training(context: Context) -> tuple[Matrix, Holdout | None]:
    graph = context.graph
    context.cluster.require_memory(
        f"{context.stage}: holding {graph.edges:,} edges",
        BYTES_PER_EDGE * graph.edges * (1 if graph.bipartite else 2),
        "read fewer, with --time and --since",
        driver=True,
    )
    matrix = read_interactions(graph)
    holdout = hold_out(matrix, context.settings.seed, neighbourhoods=not graph.bipartite)
    if holdout is None:
        context.warn("there are too few edges to hold any out, so nothing is tuned or validated")
    return matrix, holdout


def read_interactions(graph: StoredGraph) -> Matrix:
    """Users × items. In a graph without sides, each vertex has itself and its neighbours."""
    if not graph.bipartite:
        src, dst = _ends(graph)
        every = np.arange(graph.vertices)
        return interactions(np.r_[src, dst, every], np.r_[dst, src, every], (len(every),) * 2)
    users, items = len(graph.side("src")), len(graph.side("dst"))
    if graph.has_events:
        events = graph.events()
        return interactions(events.src, events.dst - users, (users, items), events.time)
    src, dst = _ends(graph)
    return interactions(src, dst - users, (users, items))


def _ends(graph: StoredGraph) -> NDArray[np.int64]:
    return np.hstack([np.empty((2, 0), np.int64), *map(np.stack, graph.edge_batches())])


def side_ids(graph: StoredGraph, side: Literal["src", "dst"]) -> pa.Array:
    return whole(graph.ids(graph.side(side))["id"])


def places_in(known: pa.Array, ids: pa.Array) -> NDArray[np.int32]:
    """Where each id is among the known ones, or -1.

    Ids of different types are compared as text: one new name turns all integers into strings.
    """
    if known.type != ids.type:
        known, ids = known.cast(pa.large_string()), ids.cast(pa.large_string())
    return to_numpy(whole(pc.index_in(ids, known).fill_null(-1)))
