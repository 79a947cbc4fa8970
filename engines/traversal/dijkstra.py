"""Shortest paths by weight: Dijkstra's algorithm on a 4-ary heap, where delta-stepping fails."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel, prefetch
from graphmill.engines.traversal.bfs import UNREACHED, bfs
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import check_distances, check_vertex, checked_weights
from graphmill.engines.traversal.delta_stepping import delta_stepping
from graphmill.engines.traversal.intrinsics import U

_SETTLED = 0xFFFFFFFF


class Heap(NamedTuple):
    """The vertices that are reached and not yet settled. `places` finds one by its number.

    Unused keys are infinite, so a node's four children are compared without counting them.
    """

    keys: NDArray[np.float64]
    members: NDArray[np.uint32]
    places: NDArray[np.uint32]

    @classmethod
    def empty(cls, vertices: int) -> "Heap":
        members, places = np.empty((2, vertices), np.uint32)
        return cls(np.full(vertices + 4, np.inf), members, places)


def sssp(graph: Graph, source: int, threads: int = 1) -> NDArray[np.float64]:
    """Each vertex's distance from the source, or infinity. Unweighted arcs have length 1."""
    if graph.weights is None:
        depths = bfs(graph, source, BlockingPlan(threads=threads))
        return np.where(depths == UNREACHED, np.inf, depths)
    weights = checked_weights(graph, "sssp")
    check_distances(graph, weights)
    check_vertex(graph, source)
    if (found := delta_stepping(graph, int(source), threads)) is not None:
        return found
    distances, order = np.full(graph.vertices, np.inf), np.empty(graph.vertices, np.uint32)
    heap = Heap.empty(graph.vertices)
    dijkstra(graph.offsets, graph.targets, weights, int(source), heap, distances, order, None)
    return distances


@kernel
def dijkstra(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.float64],
    source: int,
    heap: Heap,
    distances: NDArray[np.float64],
    order: NDArray[np.uint32],
    paths: NDArray[np.float64] | None,
) -> int:
    """Fill `distances`, which start infinite, and `order`. Returns the number of vertices reached.

    With `paths`, also count shortest paths, in units of `paths[source]`.
    """
    keys, members, places = heap
    distances[source] = keys[0] = 0.0
    members[0] = source
    size, settled = 1, 0
    while size:
        vertex, distance = members[0], keys[0]
        order[U(settled)] = vertex
        settled += 1
        size -= 1
        key, moved = keys[U(size)], members[U(size)]
        keys[U(size)] = np.inf
        place = 0
        while 4 * place + 1 < size:
            child = 4 * place + 1
            left = child + (keys[U(child + 1)] < keys[U(child)])
            right = child + 2 + (keys[U(child + 3)] < keys[U(child + 2)])
            child = left + (right - left) * (keys[U(right)] < keys[U(left)])
            if keys[U(child)] >= key:
                break
            keys[U(place)], members[U(place)] = keys[U(child)], members[U(child)]
            places[members[U(place)]] = place
            place = child
        if size:
            keys[U(place)], members[U(place)], places[moved] = key, moved, place
            prefetch(targets, offsets[members[0]])
            prefetch(weights, offsets[members[0]])
        places[vertex] = _SETTLED
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            target, key = targets[U(arc)], distance + weights[U(arc)]
            known = distances[target]
            if key < known:
                distances[target] = key
                if paths is not None:
                    paths[target] = paths[vertex]
                place = size if known == np.inf else places[target]
                size += known == np.inf
                while place and keys[U((place - 1) >> 2)] > key:
                    parent = (place - 1) >> 2
                    keys[U(place)], members[U(place)] = keys[U(parent)], members[U(parent)]
                    places[members[U(place)]] = place
                    place = parent
                keys[U(place)], members[U(place)], places[target] = key, target, place
            elif paths is not None and key == known and places[target] != _SETTLED:
                paths[target] += paths[vertex]
    return settled
