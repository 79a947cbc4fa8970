"""Core numbers, by peeling the undirected graph one degree at a time.

The threads share each level as in PKC (Kabir and Madduri, IPDPSW 2017): each finds the level's
vertices in its own share, and goes on with whichever neighbours it is the one to bring down.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.handoff import barrier
from graphmill.engines.jit import fetch_add, inlined, kernel
from graphmill.engines.threads import on_threads
from graphmill.engines.traversal.bfs import prefetch_row
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import useful_threads

_AT_ONCE = 256


def cores(graph: Graph, threads: int = 1) -> NDArray[np.int32]:
    """For each vertex, the largest k such that it lies in a subgraph of minimum degree k."""
    graph = graph.undirected()
    degrees, threads = graph.degrees.astype(np.int32), useful_threads(threads, graph.arcs // 16)
    shares = [np.arange(t, graph.vertices, threads, dtype=np.uint32) for t in range(threads)]
    # Only the pages that a queue reaches are ever touched.
    queues = [np.empty(graph.vertices + 1, np.uint32) for _ in shares]
    lists = np.empty((threads, _AT_ONCE), np.uint32)
    shared = graph.offsets, graph.targets, degrees, np.zeros(1, np.int64), np.zeros(1, np.int64)
    on_threads(lambda t: _peel(threads, *shared, shares[t], queues[t], lists[t]), threads)
    return degrees


@kernel
def _peel(
    threads: int,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    degrees: NDArray[np.int32],
    arrivals: NDArray[np.int64],
    peeled: NDArray[np.int64],
    remaining: NDArray[np.uint32],
    queue: NDArray[np.uint32],
    above: NDArray[np.uint32],
) -> None:
    """A degree never stays below the current k, so it ends as the core number.

    A vertex is scanned once for each k up to its own, which is linear in the arcs overall.
    """
    count, k = len(remaining), 0
    while peeled[0] < len(degrees):
        kept = tail = 0
        for i in range(count):
            vertex = remaining[i]
            remaining[U(kept)] = queue[U(tail)] = vertex
            kept += degrees[vertex] > k
            tail += degrees[vertex] == k
        barrier(arrivals, threads)
        head = 0
        while head < tail:
            prefetch_row(offsets, targets, queue, head, tail)
            vertex = queue[U(head)]
            head += 1
            start, end = offsets[vertex], offsets[vertex + 1]
            if threads > 1:
                tail = _lower_shared(targets, start, end, k, degrees, queue, tail, above)
                continue
            for arc in range(start, end):
                target = targets[U(arc)]
                degree = degrees[target]
                degrees[target] = degree - (degree > k)
                queue[U(tail)] = target
                tail += degree == k + 1
        fetch_add(peeled, 0, tail)
        barrier(arrivals, threads)
        count, k = kept, k + 1


@inlined
def _lower_shared(
    targets: NDArray[np.uint32],
    start: int,
    end: int,
    k: int,
    degrees: NDArray[np.int32],
    queue: NDArray[np.uint32],
    tail: int,
    above: NDArray[np.uint32],
) -> int:
    """An atomic operation waits for its cache line, so plain loads fetch many of them first."""
    for first in range(start, end, _AT_ONCE):
        found = 0
        for arc in range(first, min(first + _AT_ONCE, end)):
            above[U(found)] = targets[U(arc)]
            found += degrees[targets[U(arc)]] > k
        for i in range(found):
            degree = fetch_add(degrees, above[i], -1)
            queue[U(tail)] = above[i]
            tail += degree == k + 1
            if degree <= k:
                fetch_add(degrees, above[i], 1)
    return tail
