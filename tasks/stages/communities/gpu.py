"""Leiden by cuGraph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.communities import leiden, quality
from graphmill.engines.graph import Graph
from graphmill.tasks.cluster.gpu.comparison import Mismatch
from graphmill.tasks.cluster.gpu.cugraph_calls import DeviceGraph

# The check allows for another method's chance.
_LEAST_SHARE = 0.95


def by_cugraph(graph: Graph, resolution: float, seed: int, client: Any = None) -> NDArray[np.int32]:
    """cuGraph does not promise connected communities, so any others are split."""
    labels = np.zeros(graph.vertices, np.int64)
    if graph.arcs:
        weights = np.ones(graph.arcs) if graph.weights is None else graph.weights
        on_gpu = DeviceGraph(graph, client, weights / weights.max())
        rows, _ = on_gpu.call("leiden", resolution=resolution, random_state=seed)
        labels = on_gpu.values(rows, "partition", 0)
    return leiden.connected(graph, labels)


def check() -> None:
    rng = np.random.default_rng(0)
    src = rng.integers(400, size=2400)
    # Groups of 20, which nine edges in ten stay within.
    firsts = np.where(rng.random(len(src)) < 0.9, src // 20 * 20, src // 2)
    graph = Graph.from_edges(405, src, firsts + rng.integers(20, size=len(src)))
    found, expected = (
        quality.measure(graph, each).modularity
        for each in (by_cugraph(graph, 1.0, 0), leiden.leiden(graph))
    )
    if found < _LEAST_SHARE * expected:
        raise Mismatch(f"the modularity is {found:.3f}, and {expected:.3f} on the CPU")
