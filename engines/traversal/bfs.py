"""Direction-optimising breadth-first search (Beamer, Asanović and Patterson, SC 2012).

A small frontier pushes along its out-arcs (top-down). For a large one, the unvisited vertices pull
along their in-arcs and stop at the first hit (bottom-up). Runs of small levels stay inside one
kernel call, so a road network's thousands of levels do not each return to Python.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import compare_and_swap, fetch_add, inlined, kernel, prefetch
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import check_vertex, without_weights
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import (
    ARCS_PER_THREAD,
    TaskCounter,
    run_tasks,
    useful_threads,
)
from graphmill.engines.traversal.spmv import Blocking, SpMV

UNREACHED = -1
# Pull once the frontier has 1/ALPHA of the unexplored arcs. Push below 1/BETA of the vertices.
ALPHA = 15
BETA = 18

PREFETCH_ROWS = 16
_PULL_VERTICES = 1 << 12  # A multiple of 64, so that a task owns whole words of the bitmap.
_PUSH_VERTICES = 16


@dataclass(frozen=True, eq=False)
class BfsResult:
    """`depths` is UNREACHED where there is no path. `order` has the others, nearest first."""

    depths: NDArray[np.int32]
    order: NDArray[np.uint32]
    pulled: int  # the number of bottom-up levels


class _Level(NamedTuple):
    """The level being found. Its vertices are appended to `queue` at `end[0]`."""

    depth: int
    depths: NDArray[np.int32]
    queue: NDArray[np.uint32]
    end: NDArray[np.int64]


class Bfs:
    """Searches of one graph, which share its transpose and blocked layout."""

    def __init__(self, graph: Graph, plan: BlockingPlan | None = None) -> None:
        plan = plan or BlockingPlan()
        self._graph, self._threads = without_weights(graph), plan.threads
        self._transpose = self._graph.transpose()
        # A blocked level visits every arc, with no early stop, so `auto` never asks for one.
        self._spmv: SpMV | None = None
        if plan.blocking not in ("auto", "none"):
            self._spmv = plan.build_spmv(self._graph, 1, np.float32)
        self.blocking: Blocking = self._spmv.blocking if self._spmv else "none"

    def run(self, source: int) -> BfsResult:
        graph = self._graph
        check_vertex(graph, source)
        vertices, offsets, targets = graph.vertices, graph.offsets, graph.targets
        # The branch-free push writes one place past the queue's end.
        depths, queue = np.full(vertices, UNREACHED, np.int32), np.empty(vertices + 1, np.uint32)
        depths[source], queue[0] = 0, source
        # Bits left from earlier levels do no harm: no unseen vertex has an arc from those.
        frontier, upcoming = np.zeros((2, vertices // 64 + 1), np.uint64)
        found = np.empty((self._threads, _PULL_VERTICES), np.uint32)
        serial_arcs = 2 * ARCS_PER_THREAD if self._threads > 1 else graph.arcs + 1
        # The frontier is queue[head:tail] and has `arcs` arcs. `unexplored` bounds a pull's cost.
        head, tail, arcs = 0, 1, int(offsets[source + 1] - offsets[source])
        unexplored, pulled, keep_pulling = graph.arcs + vertices, 0, False
        while head < tail:
            pull = keep_pulling or ALPHA * arcs > unexplored
            if not pull and arcs < serial_arcs:
                head, tail, arcs, unexplored = _push_levels(
                    offsets, targets, depths, queue, head, tail, arcs, unexplored, serial_arcs
                )
                continue
            level = _Level(int(depths[queue[head]]) + 1, depths, queue, np.array([tail]))
            if not pull:
                threads = useful_threads(self._threads, arcs)
                counts = run_tasks(
                    _push, threads, offsets, targets, head, tail, level, scratch=found
                )
            elif self._spmv:
                counts = [self._pull_blocked(self._spmv, level)]
            else:
                if not keep_pulling:
                    _fill_bitmap(queue[head:tail], frontier)
                rows = offsets, self._transpose.offsets, self._transpose.targets
                threads = useful_threads(self._threads, unexplored)
                counts = run_tasks(_pull, threads, *rows, frontier, upcoming, level, scratch=found)
                frontier, upcoming = upcoming, frontier
            size = int(level.end[0]) - tail
            keep_pulling = pull and (size > tail - head or BETA * size > vertices)
            head, tail, arcs, unexplored = tail, tail + size, sum(counts), unexplored - arcs
            pulled += pull
        return BfsResult(depths, queue[:tail], pulled)

    def _pull_blocked(self, spmv: SpMV, level: _Level) -> int:
        depth, depths, queue, end = level
        hits = np.empty(len(depths), np.float32)
        spmv.multiply((depths == depth - 1).astype(np.float32), hits)
        found = np.flatnonzero((hits > 0) & (depths == UNREACHED))
        depths[found] = depth
        queue[end[0] : end[0] + len(found)] = found
        end += len(found)
        return int(self._graph.degrees[found].sum())


def bfs(graph: Graph, source: int, plan: BlockingPlan | None = None) -> NDArray[np.int32]:
    """The arcs on a shortest path from the source to each vertex, or UNREACHED."""
    return Bfs(graph, plan).run(source).depths


@inlined
def prefetch_row(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    queue: NDArray[np.uint32],
    place: int,
    end: int,
) -> None:
    """Start loading rows that come later in `queue[:end]`: first the offset, and then the arcs."""
    prefetch(offsets, queue[U(min(place + PREFETCH_ROWS, end - 1))])
    prefetch(targets, offsets[queue[U(min(place + PREFETCH_ROWS // 2, end - 1))]])


@kernel
def _push_levels(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    depths: NDArray[np.int32],
    queue: NDArray[np.uint32],
    head: int,
    tail: int,
    arcs: int,
    unexplored: int,
    serial_arcs: int,
) -> tuple[int, int, int, int]:
    """Push level after level on one thread, until one is worth a pull or more threads."""
    while head < tail and arcs < serial_arcs and ALPHA * arcs <= unexplored:
        end, depth = tail, np.uint32(depths[queue[head]] + 1)
        for place in range(head, tail):
            prefetch_row(offsets, targets, queue, place, end)
            vertex = queue[U(place)]
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                target = targets[U(arc)]
                known = depths[target]
                # No branch: unsigned, UNREACHED is the largest depth.
                depths[target] = min(np.uint32(known), depth)
                queue[U(end)] = target
                end += known < 0
        unexplored -= arcs
        head, tail, arcs = tail, end, 0
        for place in range(head, tail):
            vertex = queue[U(place)]
            prefetch(targets, offsets[vertex])
            arcs += offsets[vertex + 1] - offsets[vertex]
    return head, tail, arcs, unexplored


@kernel
def _enqueue(
    found: NDArray[np.uint32],
    count: int,
    offsets: NDArray[np.int64],
    queue: NDArray[np.uint32],
    end: NDArray[np.int64],
) -> int:
    """Move the vertices that a thread found to the shared queue. Returns their number of arcs."""
    place, arcs = fetch_add(end, 0, count), 0
    for i in range(count):
        vertex = found[i]
        queue[U(place + i)] = vertex
        arcs += offsets[vertex + 1] - offsets[vertex]
    return arcs


@kernel
def _push(
    next_task: TaskCounter,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    head: int,
    tail: int,
    level: _Level,
    found: NDArray[np.uint32],
) -> int:
    depth, depths, queue, end = level
    count, arcs = np.int64(0), 0
    while True:
        first = head + fetch_add(next_task, 0, _PUSH_VERTICES)
        if first >= tail:
            break
        for place in range(first, min(first + _PUSH_VERTICES, tail)):
            prefetch_row(offsets, targets, queue, place, tail)
            vertex = queue[U(place)]
            last = offsets[vertex + 1] - 1
            for arc in range(offsets[vertex], last + 1):
                prefetch(depths, targets[U(min(arc + PREFETCH_ROWS, last))])
                target = targets[U(arc)]
                if depths[target] < 0 and compare_and_swap(depths, target, UNREACHED, depth):
                    found[U(count)] = target
                    count += 1
                    if count == len(found):
                        arcs += _enqueue(found, int(count), offsets, queue, end)
                        count = np.int64(0)
    return arcs + _enqueue(found, int(count), offsets, queue, end)


@kernel
def _fill_bitmap(vertices: NDArray[np.uint32], bits: NDArray[np.uint64]) -> None:
    for vertex in vertices:
        bits[vertex >> 6] |= U(1) << U(vertex & 63)


@kernel
def _pull(
    next_task: TaskCounter,
    out_offsets: NDArray[np.int64],
    offsets: NDArray[np.int64],
    sources: NDArray[np.uint32],
    frontier: NDArray[np.uint64],
    upcoming: NDArray[np.uint64],
    level: _Level,
    found: NDArray[np.uint32],
) -> int:
    depth, depths, queue, end = level
    arcs = 0
    while True:
        first = fetch_add(next_task, 0, _PULL_VERTICES)
        if first >= len(depths):
            break
        # Listing the candidates first takes no branch, and shows which rows to prefetch.
        unseen = 0
        for v in range(first, min(first + _PULL_VERTICES, len(depths))):
            found[U(unseen)] = v
            unseen += (depths[U(v)] < 0) & (offsets[U(v + 1)] > offsets[U(v)])
        count = np.int64(0)
        for i in range(unseen):
            prefetch(sources, offsets[found[U(min(i + PREFETCH_ROWS, unseen - 1))]])
            vertex = found[i]
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                source = sources[U(arc)]
                if frontier[U(source >> 6)] >> U(source & 63) & U(1):
                    depths[vertex] = depth
                    upcoming[U(vertex >> 6)] |= U(1) << U(vertex & 63)
                    found[U(count)] = vertex
                    count += 1
                    break
        arcs += _enqueue(found, int(count), out_offsets, queue, end)
    return arcs
