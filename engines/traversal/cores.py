"""Core numbers, by peeling the undirected graph one degree at a time.

Each thread owns a range of the vertices. In a round it follows the peeled vertices' arcs into that
range alone, so no degree is shared and none needs an atomic operation.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.handoff import barrier
from graphmill.engines.jit import inlined, kernel
from graphmill.engines.threads import in_lockstep
from graphmill.engines.traversal.bfs import prefetch_row
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import useful_threads

# Every thread visits every row, which pays only if it finds this many arcs in it on average.
_ARCS_PER_VISIT = 6
_LINE = 16


def cores(graph: Graph, threads: int = 1) -> NDArray[np.int32]:
    """For each vertex, the largest k such that it lies in a subgraph of minimum degree k."""
    graph = graph.undirected()
    degrees, vertices = graph.degrees.astype(np.int32), graph.vertices
    most = graph.arcs // (_ARCS_PER_VISIT * max(int(np.count_nonzero(degrees)), 1))
    threads = useful_threads(min(threads, most), graph.arcs // 16)
    cuts = np.r_[
        np.searchsorted(graph.offsets, np.arange(threads) * graph.arcs // threads), vertices
    ]
    # Thread t's peeled vertices follow one another from `cuts[t] + t`, which leaves each a spare.
    peeled, tails = np.empty(vertices + threads, np.uint32), np.zeros((2, threads, _LINE), np.int64)
    shared = graph.offsets, graph.targets, cuts, degrees, peeled, tails, np.zeros(1, np.int64)
    heads = [cuts[:-1] + np.arange(threads) for _ in range(threads)]
    remaining = np.split(np.arange(vertices, dtype=np.uint32), cuts[1:-1])
    in_lockstep(lambda t: _peel(t, *shared, heads[t], remaining[t]), threads)
    return degrees


@kernel
def _peel(
    thread: int,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    cuts: NDArray[np.int64],
    degrees: NDArray[np.int32],
    peeled: NDArray[np.uint32],
    tails: NDArray[np.int64],
    arrivals: NDArray[np.int64],
    heads: NDArray[np.int64],
    remaining: NDArray[np.uint32],
) -> None:
    """A degree never falls below the current k, so it ends as the core number.

    A vertex is scanned once for each k up to its own, which is linear in the arcs overall.
    """
    threads, low, high = len(heads), cuts[thread], cuts[thread + 1]
    count, tail, left, k, turn = len(remaining), heads[thread], len(degrees), 0, 0
    while left:
        kept = 0
        for i in range(count):
            vertex = remaining[i]
            remaining[U(kept)] = peeled[U(tail)] = vertex
            kept += degrees[vertex] > k
            tail += degrees[vertex] == k
        found = 1
        while found:
            # Two sets of tails take turns, so that one barrier serves a round.
            found, turn = 0, 1 - turn
            tails[turn, thread, 0] = tail
            barrier(arrivals, threads)
            for owner in range(threads):
                last = tails[turn, owner, 0]
                for head in range(heads[owner], last):
                    prefetch_row(offsets, targets, peeled, head, last)
                    start, end = offsets[peeled[U(head)]], offsets[peeled[U(head)] + 1]
                    if thread > 0:
                        start = _first_from(targets, start, end, low)
                    if thread < threads - 1:
                        end = _first_from(targets, start, end, high)
                    for arc in range(start, end):
                        target = targets[U(arc)]
                        degree = degrees[target]
                        degrees[target] = degree - (degree > k)
                        peeled[U(tail)] = target
                        tail += degree == k + 1
                found, heads[owner] = found + last - heads[owner], last
            left -= found
        count, k = kept, k + 1


@inlined
def _first_from(targets: NDArray[np.uint32], start: int, end: int, vertex: int) -> int:
    """The first of a row's arcs whose target is at least this vertex."""
    length = end - start
    while length > 1:
        half = length >> 1
        start += half * (targets[U(start + half - 1)] < vertex)
        length -= half
    if length:
        start += targets[U(start)] < vertex
    return start
