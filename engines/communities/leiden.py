"""The Leiden algorithm for modularity (Traag, Waltman and van Eck, 2019).

An iteration climbs a hierarchy. At each level it moves vertices between communities, refines each
community into connected subcommunities, and makes those the next level's vertices, which start in
their old communities. Refinement here takes the best merge, where the paper draws one at random;
the seed sets the order of the vertices.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.communities.level import (
    Labels,
    Level,
    Scratch,
    aggregate,
    first_level,
    renumber,
)
from graphmill.engines.communities.moving import move_locally
from graphmill.engines.communities.refining import refine, split_disconnected
from graphmill.engines.graph import Graph
from graphmill.engines.stopping import on_stoppable_threads
from graphmill.engines.traversal.scheduling import useful_threads

# Vertices are visited in shuffled runs, so that their rows are read from memory together.
_RUNS, _LONGEST_RUN = 4096, 64
# A small graph's result varies more with the seed, and further iterations cost it little.
_ARCS_OF_ALL_ITERATIONS, _MAX_ITERATIONS = 2_000_000, 20


def default_iterations(graph: Graph) -> int:
    return min(max(2, _ARCS_OF_ALL_ITERATIONS // max(graph.arcs, 1)), _MAX_ITERATIONS)


def leiden(
    graph: Graph,
    resolution: float = 1.0,
    *,
    iterations: int | None = None,
    seed: int = 0,
    threads: int = 1,
    advance: Callable[[int], object] = lambda _: None,
) -> NDArray[np.int32]:
    """Each vertex's community, numbered by falling size. The graph must be undirected.

    Any weights count, and must be finite and not negative. `advance(1)` follows each iteration.
    """
    labels = np.arange(graph.vertices, dtype=np.uint32)
    if graph.arcs:
        level, rng = first_level(graph), np.random.default_rng(seed)
        scratch = Scratch.of(graph.vertices, useful_threads(threads, graph.arcs))
        penalty = resolution / level.strengths.sum()
        for _ in range(iterations or default_iterations(graph)):
            iterate = partial(_iterate, level, labels, penalty, rng, scratch)
            (labels,) = on_stoppable_threads(iterate)
            advance(1)
    return _by_falling_size(labels)


def connected(graph: Graph, labels: NDArray[np.integer]) -> NDArray[np.int32]:
    """Another method's communities, split where they are not connected, and numbered as ours."""
    return _by_falling_size(split_disconnected(first_level(graph), labels.astype(np.uint32)))


def _iterate(
    level: Level, labels: Labels, penalty: float, rng: np.random.Generator, scratch: Scratch, _: int
) -> Labels:
    parents = []
    while True:
        vertices, order = len(labels), _shuffled(len(labels), rng)
        move_locally(level, labels, renumber(labels), order, penalty, scratch)
        refined = refine(level, labels, renumber(labels), order, penalty, scratch)
        if (count := renumber(refined)) == vertices:
            break
        parents.append(refined)
        level, above = aggregate(level, refined, count, scratch), np.empty(count, np.uint32)
        above[refined] = labels
        labels = above
    labels = split_disconnected(level, labels)
    for parent in reversed(parents):
        labels = labels[parent]
    return labels


def _shuffled(vertices: int, rng: np.random.Generator) -> Labels:
    run = min(vertices // _RUNS + 1, _LONGEST_RUN)
    firsts = rng.permutation(np.arange(0, vertices, run, dtype=np.uint32))
    order = (firsts[:, None] + np.arange(run, dtype=np.uint32)).ravel()
    return np.compress(order < vertices, order)


def _by_falling_size(labels: Labels) -> NDArray[np.int32]:
    """Of equal communities, the one with the first vertex comes first."""
    sizes = np.bincount(labels, minlength=renumber(labels))
    numbers = np.empty(len(sizes), np.int32)
    numbers[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    return numbers[labels]
