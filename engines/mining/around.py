"""The matches that hold some chosen vertices, found by searching outwards from those alone."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.mining.job import chunk_roots
from graphmill.engines.mining.listing import Block, list_matches, plan_listing
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import on_stoppable_threads


def matches_around(
    graph: Graph,
    patterns: Mapping[str, Pattern],
    vertices: Sequence[int],
    *,
    labels: NDArray[np.int32] | None = None,
    induced: bool = False,
    limit: int | None = None,
) -> dict[str, Block]:
    """Each pattern's matches that hold at least one of the vertices, each once, up to `limit`.

    A match is a row of vertices in the pattern's order. Every call ranks the graph, in linear time,
    so ask for all patterns and vertices at once.
    """
    if not len(vertices):
        return {name: np.empty((0, p.size), np.uint32) for name, p in patterns.items()}
    directed = any(pattern.directed for pattern in patterns.values())
    ranked = RankedGraph.of(graph, labels, directed=directed, around=vertices)
    roots = chunk_roots(ranked.vertices, ranked.around, 0, 1)

    def search(pattern: Pattern) -> Block:
        blocks = [np.empty((0, pattern.size), np.uint32)]
        listing = plan_listing(ranked, pattern, induced=induced)
        list_matches(listing, ranked, roots, blocks.append, limit=limit)
        return np.concatenate(blocks)

    return on_stoppable_threads(lambda _: {name: search(p) for name, p in patterns.items()})[0]
