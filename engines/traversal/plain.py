"""The product with no blocking: each vertex pulls along its in-arcs."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.dealing import CHUNK_VERTICES, Tickets, chunks, deal
from graphmill.engines.traversal.instructions import U, weigh
from graphmill.engines.traversal.product import Blocking, RankUpdate, Values, deliver

PREFETCH_ARCS = 64


class PlainPull:
    blocking: Blocking = "none"
    nbytes = 0

    def __init__(self, graph: Graph, threads: int) -> None:
        self._inward = graph.transpose()
        self._bounds = chunks(self._inward)
        self._sums = np.empty((threads, CHUNK_VERTICES), np.float64)
        self.block_vertices = graph.vertices
        self.tasks = len(self._bounds) - 1

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        inward = self._inward
        arrays = self._bounds, inward.offsets, inward.targets, inward.weights
        deal(_pull, len(self._sums), *arrays, values, out, update, scratch=self._sums)


@kernel
def _pull(
    tickets: Tickets,
    bounds: NDArray[np.int64],
    offsets: NDArray[np.int64],
    sources: NDArray[np.uint32],
    weights: NDArray[np.float64] | None,
    values: Values,
    out: Values,
    update: RankUpdate | None,
    sums: NDArray[np.float64],
) -> None:
    """Arcs go four at a time, and a row's last three are masked instead of looped over.

    The end of a row is a branch that the processor cannot guess. This way there is only one, and
    none at all among rows shorter than four.
    """
    # Beyond this arc, reading ahead would leave the array.
    safe = len(sources) - PREFETCH_ARCS - 4
    while True:
        task = fetch_add(tickets, 0, 1)
        if task >= len(bounds) - 1:
            break
        first, count = bounds[task], bounds[task + 1] - bounds[task]
        for i in range(count):
            arc, end = offsets[U(first + i)], offsets[U(first + i + 1)]
            total = 0.0
            if end > safe:
                for k in range(arc, end):
                    total += weigh(values[sources[U(k)]], weights, k)
            else:
                while arc + 4 <= end:
                    four = -0.0
                    for k in range(4):
                        prefetch(values, sources[U(arc + k + PREFETCH_ARCS)])
                        four += weigh(values[sources[U(arc + k)]], weights, arc + k)
                    total += four
                    arc += 4
                for k in range(3):
                    prefetch(values, sources[U(arc + k + PREFETCH_ARCS)])
                    term = weigh(values[sources[U(arc + k)]], weights, arc + k)
                    total += term * _TAIL[U(end - arc), k]
            sums[i] = total
        deliver(sums, first, count, task, out, update)


# Row r keeps the first r terms.
_TAIL = np.tri(4, 4, -1)
