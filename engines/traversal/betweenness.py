"""Betweenness, as NetworkX gives it with `normalized=False`.

It is a sum over sources, so batches of them can run anywhere: `pick_sources`, then
`Dependencies.of` for each batch, and `scale` on the total.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.threads import on_threads
from graphmill.engines.traversal import brandes
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import (
    check_distances,
    check_vertex,
    checked_weights,
    without_weights,
)
from graphmill.engines.traversal.level_sync import LevelSyncBrandes
from graphmill.engines.traversal.scheduling import useful_threads
from graphmill.engines.traversal.spmv import Blocking

# A thread with its own source is about as fast as this many threads on one shared source.
SHARING_PENALTY = 2
# The limit on the total workspace of threads that have a source each.
WORKSPACE_BYTES = 4 << 30


class Dependencies:
    """Brandes' dependencies on one graph. `sources` is the number over all batches."""

    def __init__(
        self,
        graph: Graph,
        sources: int,
        plan: BlockingPlan | None = None,
        *,
        weighted: bool = False,
    ) -> None:
        plan = plan or BlockingPlan()
        if weighted:
            check_lengths(graph)
        self._graph = graph if weighted else without_weights(graph)
        fitting = WORKSPACE_BYTES // max(brandes.workspace_bytes(graph), 1)
        self._threads = max(1, min(plan.threads, sources, fitting))
        self._level_sync: LevelSyncBrandes | None = None
        if not weighted:
            self._graph.transpose()
            idle = useful_threads(plan.threads, graph.arcs // 16) > SHARING_PENALTY * self._threads
            if idle or plan.blocking not in ("auto", "none"):
                self._level_sync = LevelSyncBrandes(self._graph, sources, plan)
        self.blocking: Blocking = self._level_sync.blocking if self._level_sync else "none"
        # It takes this many sources to keep the threads busy.
        self.batch = 1 if self._level_sync else self._threads

    def of(self, sources: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each vertex, the shares of shortest paths from these sources that pass through it."""
        graph = self._graph
        for source in (sources.min(), sources.max()) if len(sources) else ():
            check_vertex(graph, source)
        if self._level_sync:
            return self._level_sync.dependencies(sources)
        run = brandes.by_hops if graph.weights is None else brandes.by_weight
        threads = useful_threads(min(self._threads, len(sources)), len(sources) * graph.arcs)
        # Sources are assigned statically, so that the sums round the same on every run.
        total, *others = on_threads(lambda t: run(graph, sources[t::threads].copy()), threads)
        for other in others:
            total += other
        return total


def check_lengths(graph: Graph) -> None:
    """An edge of length zero would allow endlessly many shortest paths."""
    check_distances(graph, checked_weights(graph, "weighted betweenness", positive=True))


def pick_sources(vertices: int, samples: int | None = None, seed: int = 0) -> NDArray[np.int64]:
    """Every vertex, or a sample without repeats."""
    if samples is None or samples >= vertices:
        return np.arange(vertices, dtype=np.int64)
    if samples < 1:
        raise Refusal(f"betweenness needs at least 1 sample, not {samples}")
    return np.sort(np.random.default_rng(seed).choice(vertices, samples, replace=False))


def scale(total: NDArray[np.float64], sources: int, *, directed: bool) -> NDArray[np.float64]:
    """Betweenness from summed dependencies. For a sample it is an unbiased estimate."""
    if not np.isfinite(total).all():
        raise Refusal(
            "betweenness overflowed: two vertices have more than 1e590 shortest paths between them"
        )
    # An undirected path is met from both of its ends.
    return total * (len(total) / max(sources, 1) / (1 if directed else 2))
