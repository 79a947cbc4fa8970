"""How a graph's edges fall within and between its communities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.traversal.intrinsics import U

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Quality:
    modularity: float
    # For each vertex: the weight of its edges, of those inside its community, how many of the
    # edges are inside, and how many other communities it has a neighbour in.
    strengths: Floats
    inside: Floats
    inside_degrees: NDArray[np.int64]
    others: NDArray[np.int64]
    # The number of edges between each two of the first communities.
    links: NDArray[np.int64]


def measure(
    graph: Graph, communities: NDArray[np.int32], resolution: float = 1.0, first: int = 0
) -> Quality:
    """Of an undirected graph. Weights are scaled to at most 1, so that no sum overflows."""
    weights = np.empty(0) if graph.weights is None else graph.weights
    largest = weights.max(initial=0.0) or 1.0
    strengths, inside = np.zeros((2, graph.vertices))
    inside_degrees, others = np.zeros((2, graph.vertices), np.int64)
    links = np.zeros((first, first), np.int64)
    sums = (strengths, inside, inside_degrees, others, links)
    _add_up(graph.offsets, graph.targets, weights, largest, communities, *sums)
    total = strengths.sum() or 1.0
    expected = ((np.bincount(communities, strengths) / total) ** 2).sum()
    return Quality(float(inside.sum() / total - resolution * expected), *sums)


@kernel
def _add_up(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: Floats,
    largest: float,
    communities: NDArray[np.int32],
    strengths: Floats,
    inside: Floats,
    inside_degrees: NDArray[np.int64],
    others: NDArray[np.int64],
    links: NDArray[np.int64],
) -> None:
    last_seen_from = np.full(len(communities), -1, np.int32)
    for vertex in range(len(communities)):
        own, within, without, degree = communities[vertex], 0.0, 0.0, 0
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            other = communities[targets[U(arc)]]
            weight = weights[U(arc)] / largest if len(weights) else 1.0
            if other == own:
                within, degree = within + weight, degree + 1
                continue
            without += weight
            others[vertex] += last_seen_from[other] != vertex
            last_seen_from[other] = vertex
            if max(own, other) < len(links):
                links[own, other] += 1
        strengths[vertex], inside[vertex], inside_degrees[vertex] = within + without, within, degree
