"""SpMV with no blocking: each vertex pulls along its in-arcs."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.intrinsics import U, times_weight
from graphmill.engines.traversal.scheduling import CHUNK_VERTICES, TaskCounter, chunks, run_tasks
from graphmill.engines.traversal.spmv import Blocking, RankUpdate, Values, apply_sums

PREFETCH_ARCS = 64


class PlainPull:
    blocking: Blocking = "none"

    def __init__(self, graph: Graph, threads: int) -> None:
        self._transpose = graph.transpose()
        self._bounds = chunks(self._transpose)
        self._sums = np.empty((threads, CHUNK_VERTICES), np.float64)
        self.block_vertices = graph.vertices
        self.tasks = len(self._bounds) - 1

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        threads, graph = len(self._sums), self._transpose
        csr = graph.offsets, graph.targets, graph.weights
        run_tasks(_pull_rows, threads, self._bounds, *csr, values, out, update, scratch=self._sums)


@kernel
def _pull_rows(
    next_task: TaskCounter,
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

    The end of a row is a branch that the processor cannot predict. This way there is only one, and
    none at all among rows shorter than four.
    """
    # Beyond this arc, reading ahead would leave the array.
    safe = len(sources) - PREFETCH_ARCS - 4
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(bounds) - 1:
            break
        first, count = bounds[task], bounds[task + 1] - bounds[task]
        for i in range(count):
            arc, end = offsets[U(first + i)], offsets[U(first + i + 1)]
            total = 0.0
            if end > safe:
                for k in range(arc, end):
                    total += times_weight(values[sources[U(k)]], weights, k)
            else:
                while arc + 4 <= end:
                    four = -0.0
                    for k in range(4):
                        prefetch(values, sources[U(arc + k + PREFETCH_ARCS)])
                        four += times_weight(values[sources[U(arc + k)]], weights, arc + k)
                    total += four
                    arc += 4
                for k in range(3):
                    prefetch(values, sources[U(arc + k + PREFETCH_ARCS)])
                    term = times_weight(values[sources[U(arc + k)]], weights, arc + k)
                    total += term * _TAIL[U(end - arc), k]
            sums[i] = total
        apply_sums(sums, first, count, task, out, update)


# Row r keeps the first r terms.
_TAIL = np.tri(4, 4, -1)
