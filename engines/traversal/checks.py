"""Validation of a traversal's weights and source."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph

COULD_OVERFLOW = "it could overflow a distance; scale the weights down"


class BadWeight(Refusal):
    """Carries the edge, so that a caller who knows the vertices' names can give them."""

    def __init__(self, reason: str, src: int, dst: int, weight: float) -> None:
        super().__init__(reason, src, dst, weight)
        self.reason, self.src, self.dst, self.weight = reason, src, dst, weight

    def describe(self, src: object, dst: object) -> str:
        kind = "a negative" if self.weight < 0 else "a zero" if self.weight == 0 else "an unusable"
        return f"the edge from {src} to {dst} has {kind} weight ({self.weight:g}): {self.reason}"

    def __str__(self) -> str:
        return self.describe(self.src, self.dst)


def checked_weights(graph: Graph, algorithm: str, *, positive: bool = False) -> NDArray[np.float64]:
    """The weights, which are finite and not negative, and with `positive` not zero either."""
    if graph.weights is None:
        raise no_weights(algorithm)
    least, greatest = graph.weight_range
    if not ((least > 0 if positive else least >= 0) and greatest < np.inf):
        usable = (graph.weights > 0 if positive else graph.weights >= 0) & (graph.weights < np.inf)
        raise bad_weight(graph, int(usable.argmin()), needs_usable(algorithm, positive=positive))
    return graph.weights


def no_weights(algorithm: str) -> Refusal:
    return Refusal(f"{algorithm} needs edge weights, and the graph has none: see --weight")


def needs_usable(algorithm: str, *, positive: bool = False) -> str:
    return f"{algorithm} needs finite weights {'above 0' if positive else 'of 0 or more'}"


def bad_weight(graph: Graph, arc: int, reason: str) -> BadWeight:
    assert graph.weights is not None
    src = int(np.searchsorted(graph.offsets, arc, "right")) - 1
    return BadWeight(reason, src, int(graph.targets[arc]), float(graph.weights[arc]))


def check_distances(graph: Graph, weights: NDArray[np.float64]) -> None:
    """An overflowing distance would look like an unreachable vertex."""
    if graph.weight_range[1] * graph.vertices == np.inf:
        raise bad_weight(graph, int(weights.argmax()), COULD_OVERFLOW)


def check_vertex(graph: Graph, vertex: int) -> None:
    if not 0 <= vertex < graph.vertices:
        raise Refusal(f"the source {vertex} is not one of the {graph.vertices:,} vertices")


def without_weights(graph: Graph) -> Graph:
    """The same arrays. A graph that has no weights keeps the transpose that it has built."""
    if graph.weights is None:
        return graph
    return Graph(graph.offsets, graph.targets, None, graph.directed)
