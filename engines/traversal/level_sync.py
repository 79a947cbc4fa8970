"""Level-synchronous Brandes: all threads work on one source, a level at a time.

After a BFS has found the levels, both passes are SpMVs with no test on the arcs. In the forward
pass a vertex's path count is the sum over all its in-neighbours, because those on its own level and
deeper still hold zero. The same is true of its out-neighbours' coefficients in the backward pass.
A level with a large share of the arcs uses the blocked SpMV.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.bfs import Bfs, prefetch_row
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.brandes import ONE_PATH
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import (
    ARCS_PER_THREAD,
    TaskCounter,
    run_tasks,
    useful_threads,
)
from graphmill.engines.traversal.spmv import Blocking, SpMV

BLOCKED_LEVEL_SHARE = 0.25
PREFETCH_ARCS = 32
_TASK_ROWS = 256


class _Sweep(NamedTuple):
    """`values` is by vertex, and `addends` and `sums` are by place in `order`."""

    offsets: NDArray[np.int64]
    targets: NDArray[np.uint32]
    order: NDArray[np.uint32]
    addends: NDArray[np.float64]
    values: NDArray[np.float64]
    sums: NDArray[np.float64]


class LevelSyncBrandes:
    """For a graph without weights."""

    def __init__(self, graph: Graph, sources: int, plan: BlockingPlan) -> None:
        self.blocking: Blocking = plan.resolve(graph, sources, np.float64)
        self._graph, self._threads = graph, plan.threads
        self._search = Bfs(graph, replace(plan, blocking="none"))
        self._forward: SpMV | None = None
        self._backward: SpMV | None = None
        if self.blocking != "none":
            plan = replace(plan, blocking=self.blocking)
            self._forward = self._backward = plan.build_spmv(graph, sources, np.float64)
            if graph.directed:
                self._backward = plan.build_spmv(graph.transpose(), sources, np.float64)

    def dependencies(self, sources: NDArray[np.int64]) -> NDArray[np.float64]:
        graph = self._graph
        scores = np.zeros(graph.vertices)
        for source in sources.tolist():
            levels = self._search.run(source)
            sizes = np.bincount(levels.depths + 1)[2:]
            order = levels.order[1:]
            if not len(order):
                continue
            paths, coefficients = np.zeros(graph.vertices), np.zeros(graph.vertices)
            paths[source] = ONE_PATH
            zeros = np.zeros(len(order))
            counts = self._sweep(graph.transpose(), self._forward, order, sizes, zeros, paths)
            upward = order[::-1].copy(), sizes[::-1], 1 / counts[::-1]
            successor_sums = self._sweep(graph, self._backward, *upward, coefficients)
            with np.errstate(invalid="ignore"):  # The caller reports overflow.
                scores[order] += counts * successor_sums[::-1]
        return scores

    def _sweep(
        self,
        rows: Graph,
        spmv: SpMV | None,
        order: NDArray[np.uint32],
        sizes: NDArray[np.int64],
        addends: NDArray[np.float64],
        values: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Level by level, set each value to its addend plus its row's sum. Returns the sums."""
        bounds = np.r_[0, np.cumsum(sizes)]
        arcs = np.add.reduceat(rows.degrees[order], bounds[:-1])
        blocked = (arcs >= BLOCKED_LEVEL_SHARE * rows.arcs) & (spmv is not None)
        parallel = (arcs >= 2 * ARCS_PER_THREAD) & (self._threads > 1)
        sums = np.empty(len(order))
        sweep = _Sweep(rows.offsets, rows.targets, order, addends, values, sums)
        done = 0
        for level in np.flatnonzero(blocked | parallel).tolist():
            _small_levels(sweep, bounds[done : level + 1])
            first, end = bounds[level : level + 2].tolist()
            if spmv and blocked[level]:
                all_sums = np.empty_like(values)
                spmv.multiply(values, all_sums)
                sums[first:end] = all_sums[order[first:end]]
            else:
                threads = useful_threads(self._threads, arcs[level])
                run_tasks(_large_level, threads, sweep, first, end)
            _store_values(sweep, first, end)
            done = level + 1
        _small_levels(sweep, bounds[done:])
        return sums


@kernel
def _sum_rows(sweep: _Sweep, first: int, end: int) -> None:
    offsets, targets, order, _, values, sums = sweep
    top = len(targets) - 1
    for place in range(first, end):
        prefetch_row(offsets, targets, order, place, len(order))
        vertex, total = order[U(place)], 0.0
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            # Past the row's end this often hits the next row: pulled levels are in vertex order.
            prefetch(values, targets[U(min(arc + PREFETCH_ARCS, top))])
            total += values[targets[U(arc)]]
        sums[U(place)] = total


@kernel
def _store_values(sweep: _Sweep, first: int, end: int) -> None:
    for place in range(first, end):
        sweep.values[sweep.order[U(place)]] = sweep.addends[U(place)] + sweep.sums[U(place)]


@kernel
def _small_levels(sweep: _Sweep, bounds: NDArray[np.int64]) -> None:
    for level in range(len(bounds) - 1):
        _sum_rows(sweep, bounds[level], bounds[level + 1])
        _store_values(sweep, bounds[level], bounds[level + 1])


@kernel
def _large_level(next_task: TaskCounter, sweep: _Sweep, start: int, end: int) -> None:
    # Few rows may hold a level's many arcs, so tasks shrink with it.
    step = max(1, min(_TASK_ROWS, (end - start) // _TASK_ROWS))
    while True:
        first = start + fetch_add(next_task, 0, step)
        if first >= end:
            break
        _sum_rows(sweep, first, min(first + step, end))
