"""Choose a cache-blocking scheme, and build the SpMV that uses it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from graphmill.engines.graph import Graph
from graphmill.engines.traversal import costs
from graphmill.engines.traversal.bins import Bins
from graphmill.engines.traversal.caches import CacheSizes, machine_caches
from graphmill.engines.traversal.layouts import RANGE_VERTICES, pull_layout, push_layout
from graphmill.engines.traversal.plain import PlainPull
from graphmill.engines.traversal.scheduling import useful_threads
from graphmill.engines.traversal.spmv import Blocking, SpMV
from graphmill.engines.traversal.tocab import TocabPull, TocabPush


@dataclass(frozen=True)
class BlockingPlan:
    """How to run a traversal. Nothing here changes its result beyond rounding."""

    blocking: Blocking | Literal["auto"] = "auto"
    threads: int = 1
    # By default the size follows from the caches.
    block_vertices: int | None = None
    caches: CacheSizes = field(default_factory=machine_caches)

    def resolve(self, graph: Graph, spmvs: int, dtype: DTypeLike) -> Blocking:
        """The blocking to use for about this many SpMVs."""
        if self.blocking != "auto":
            return self.blocking
        return costs.choose(graph, spmvs, np.dtype(dtype).itemsize, self.threads, self.caches)

    def build_spmv(self, graph: Graph, spmvs: int, dtype: DTypeLike) -> SpMV:
        """Build the layout, for values of `dtype`. The graph's weights count, if it has any."""
        blocking, value_bytes = self.resolve(graph, spmvs, dtype), np.dtype(dtype).itemsize
        threads = useful_threads(self.threads, graph.arcs + graph.vertices)
        if blocking == "none":
            return PlainPull(graph, threads)
        size = self.block_vertices or costs.block_vertices(
            blocking, graph.vertices, value_bytes, threads, self.caches
        )
        if blocking == "bins":
            return Bins(graph, size, dtype, threads)
        span = min(RANGE_VERTICES, max(size, graph.vertices >> 10))
        if blocking == "tocab-push":
            layout = push_layout(graph, size, range_vertices=span, threads=threads)
            return TocabPush(layout, threads)
        # The rows and their partial sums may take as much again as the CSR, and no more.
        max_rows = None if self.block_vertices else csr_bytes(graph) // (2 + value_bytes)
        layout = pull_layout(graph, size, range_vertices=span, max_rows=max_rows, threads=threads)
        return TocabPull(layout, dtype, threads)


def csr_bytes(graph: Graph) -> int:
    arrays = graph.offsets, graph.targets, graph.weights
    return sum(array.nbytes for array in arrays if array is not None)
