"""Brandes' algorithm with one source per thread.

A vertex's *coefficient* is (1 + dependency) / paths. Its dependency is then its paths times the
sum of its successors' coefficients, so the backward pass only adds.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.traversal.bfs import prefetch_row
from graphmill.engines.traversal.checks import bad_weight
from graphmill.engines.traversal.dijkstra import Heap, dijkstra
from graphmill.engines.traversal.intrinsics import U

# Only ratios of path counts matter. Counting in this unit doubles the exponent that they can reach,
# which a grid needs: its counts pass 1e308 at about 500 by 500.
ONE_PATH = 2.0**-960


def workspace_bytes(graph: Graph) -> int:
    """The most that one thread needs."""
    return 8 * graph.edges + 48 * graph.vertices


def by_hops(graph: Graph, sources: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each vertex's dependencies, summed over the sources."""
    vertices, transpose = graph.vertices, graph.transpose()
    rows = graph.offsets, graph.targets, transpose.offsets, transpose.targets
    # The branch-free loops write one place past the end, so the arrays have a spare one.
    queue, dag_arcs = np.empty(vertices + 1, np.uint32), np.empty((graph.edges + 1, 2), np.uint32)
    levels = np.empty((vertices + 2, 2), np.int64)
    unseen, counts = np.ones(vertices, np.uint8), np.zeros((vertices, 2))
    scores = np.zeros(vertices)
    _by_hops(sources, *rows, unseen, queue, dag_arcs, levels, counts, scores)
    return scores


def by_weight(graph: Graph, sources: NDArray[np.int64]) -> NDArray[np.float64]:
    """The same where weights are lengths. Paths tie when their float64 sums are equal."""
    assert graph.weights is not None
    vertices = graph.vertices
    distances, order = np.full(vertices, np.inf), np.empty(vertices, np.uint32)
    paths, coefficients, scores = np.zeros(vertices), np.zeros(vertices), np.zeros(vertices)
    rows = graph.offsets, graph.targets, graph.weights
    heap = Heap.empty(vertices)
    farthest = _by_weight(sources, *rows, heap, distances, order, paths, coefficients, scores)
    # An edge that adds nothing to a distance is as good as one of length zero.
    if farthest + float(graph.weights.min(initial=np.inf)) == farthest:
        reason = (
            f"it is lost in rounding beside a distance of {farthest:g}, so weighted betweenness "
            "cannot tell which paths are shortest; narrow the range of the weights"
        )
        raise bad_weight(graph, int(graph.weights.argmin()), reason)
    return scores


@kernel
def _by_hops(
    sources: NDArray[np.int64],
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    in_offsets: NDArray[np.int64],
    in_sources: NDArray[np.uint32],
    unseen: NDArray[np.uint8],
    queue: NDArray[np.uint32],
    dag_arcs: NDArray[np.uint32],
    levels: NDArray[np.int64],
    counts: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> None:
    """Each level first lists its arcs of the shortest-path DAG, by push or pull, as is cheaper.

    That step reads only a byte per arc. Paths and coefficients then move along the DAG alone, in
    flat loops whose cache misses overlap. `counts[v]` holds both for v, in one cache line.
    `levels[d]` holds where level d starts in the queue, and where its arcs start in `dag_arcs`.
    """
    vertices, ends, cells = len(unseen), dag_arcs.reshape(-1), counts.reshape(-1)
    for source in sources:
        queue[0], unseen[source], cells[2 * source] = source, 0, ONE_PATH
        head, tail, depth, dag_size, unexplored = 0, 1, 0, 0, len(targets)
        while head < tail:
            levels[depth, 0], levels[depth, 1] = head, dag_size
            depth += 1
            first, arcs = dag_size, 0
            for place in range(head, tail):
                vertex = queue[U(place)]
                arcs += offsets[vertex + 1] - offsets[vertex]
                unexplored -= in_offsets[vertex + 1] - in_offsets[vertex]
            if arcs <= unexplored + vertices:
                for place in range(head, tail):
                    prefetch_row(offsets, targets, queue, place, tail)
                    vertex = queue[U(place)]
                    for arc in range(offsets[vertex], offsets[vertex + 1]):
                        target = targets[U(arc)]
                        ends[U(2 * dag_size)], ends[U(2 * dag_size + 1)] = vertex, target
                        dag_size += unseen[target]
            else:
                # The free end of the queue lists the candidates.
                end = tail
                for v in range(vertices):
                    queue[U(end)] = v
                    end += unseen[v] & (in_offsets[v + 1] > in_offsets[v])
                for place in range(tail, end):
                    prefetch_row(in_offsets, in_sources, queue, place, end)
                    target = queue[U(place)]
                    for arc in range(in_offsets[target], in_offsets[target + 1]):
                        vertex = in_sources[U(arc)]
                        ends[U(2 * dag_size)], ends[U(2 * dag_size + 1)] = vertex, target
                        dag_size += 1 - unseen[vertex]
            head = tail
            for dag_arc in range(first, dag_size):
                vertex, target = ends[U(2 * dag_arc)], ends[U(2 * dag_arc + 1)]
                cells[U(2 * target)] += cells[U(2 * vertex)]
                queue[U(tail)] = target
                tail += unseen[target]
                unseen[target] = 0
        levels[depth, 0], levels[depth, 1] = tail, dag_size
        for level in range(depth - 1, 0, -1):
            for dag_arc in range(levels[level, 1], levels[level + 1, 1]):
                cells[U(2 * ends[U(2 * dag_arc)] + 1)] += cells[U(2 * ends[U(2 * dag_arc + 1)] + 1)]
            for place in range(levels[level, 0], levels[level + 1, 0]):
                vertex = queue[U(place)]
                paths, successor_sum = cells[U(2 * vertex)], cells[U(2 * vertex + 1)]
                scores[vertex] += paths * successor_sum
                cells[U(2 * vertex + 1)] = successor_sum + 1 / paths
        if len(sources) > 1:
            for place in range(tail):
                vertex = queue[place]
                unseen[vertex] = 1
                cells[U(2 * vertex)] = cells[U(2 * vertex + 1)] = 0.0


@kernel
def _by_weight(
    sources: NDArray[np.int64],
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.float64],
    heap: Heap,
    distances: NDArray[np.float64],
    order: NDArray[np.uint32],
    paths: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> float:
    """Returns the longest distance found."""
    farthest = 0.0
    for source in sources:
        paths[source] = ONE_PATH
        reached = dijkstra(offsets, targets, weights, source, heap, distances, order, paths)
        farthest = max(farthest, distances[order[U(reached - 1)]])
        for place in range(reached - 1, 0, -1):
            vertex = order[U(place)]
            distance, successor_sum = distances[vertex], 0.0
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                target = targets[U(arc)]
                is_successor = distance + weights[U(arc)] == distances[target]
                successor_sum += coefficients[target] * is_successor
            scores[vertex] += paths[vertex] * successor_sum
            coefficients[vertex] = successor_sum + 1 / paths[vertex]
        for place in range(reached):
            distances[order[place]], coefficients[order[place]] = np.inf, 0.0
    return farthest
