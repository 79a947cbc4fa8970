"""Frequent subgraph mining: edge-induced, with minimum-image support.

Patterns grow breadth-first, one edge per level, and are tested in bounded blocks. No embedding is
stored: support needs only one witness for each vertex in each role, so a test takes a few bytes per
vertex whatever the number of matches.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.pattern import Pattern, automorphisms, canonical
from graphmill.engines.mining.ranked import RankedGraph

BLOCK_PATTERNS = 64
_ARCS_AT_ONCE = 1 << 22

# Takes a level's size and its blocks, and yields each pattern with its support, or 0 if too rare.
SupportTest = Callable[[int, Iterator[list[Pattern]]], Iterable[tuple[Pattern, int]]]


class PatternArrays(NamedTuple):
    """A pattern as arrays for the support kernels. Sets of its vertices are bit masks."""

    labels: NDArray[np.int32]
    neighbours: NDArray[np.int32]
    orbits: NDArray[np.int32]  # the vertices that are symmetric to each
    orders: NDArray[np.int32]  # row r: a connected matching order that starts at r

    @classmethod
    def of(cls, pattern: Pattern) -> "PatternArrays":
        vertices, rows = range(pattern.size), pattern.neighbours
        orders = []
        for root in vertices:
            order = [root]
            while rest := [vertex for vertex in vertices if vertex not in order]:
                links = {v: (len(rows[v].intersection(order)), len(rows[v])) for v in rest}
                order.append(max(rest, key=links.__getitem__))
            orders.append(order)
        orbits = [{g[vertex] for g in automorphisms(pattern)} for vertex in vertices]
        masks = [[sum(1 << v for v in members) for members in sets] for sets in (rows, orbits)]
        return cls(*(np.array(values, np.int32) for values in (pattern.labels, *masks, orders)))


def frequent_patterns(
    graph: RankedGraph, max_edges: int, support: int, test: SupportTest
) -> dict[Pattern, int]:
    """Every frequent pattern of 1 to `max_edges` edges, with its support."""
    found: dict[Pattern, int] = {}
    candidates: Iterator[Pattern] = iter(_single_edges(graph, support))
    partners: dict[int, set[int]] = {}
    for edges in range(1, max_edges + 1):
        level = dict(sorted(pair for pair in test(edges, _blocks(candidates)) if pair[1]))
        if not level:
            break
        found |= level
        if edges == 1:
            for first, second in (pattern.labels for pattern in level):
                partners.setdefault(first, set()).add(second)
                partners.setdefault(second, set()).add(first)
        candidates = _extensions(level, partners)
    return found


def _blocks(patterns: Iterator[Pattern]) -> Iterator[list[Pattern]]:
    while block := list(islice(patterns, BLOCK_PATTERNS)):
        yield block


def _single_edges(graph: RankedGraph, support: int) -> list[Pattern]:
    """The label pairs that occur, once rare labels are pruned."""
    labels = graph.labels.astype(np.int64)
    common = np.append(np.bincount(labels[labels >= 0]) >= support, False)
    pairs: set[int] = set()
    for start in range(0, len(graph.csr.targets), _ARCS_AT_ONCE):
        arcs = np.arange(start, min(start + _ARCS_AT_ONCE, len(graph.csr.targets)))
        tails = labels[np.searchsorted(graph.csr.offsets, arcs, side="right") - 1]
        heads = labels[graph.csr.targets[arcs]]
        kept = (tails <= heads) & common[tails] & common[heads]
        pairs.update(np.unique(tails[kept] * len(common) + heads[kept]).tolist())
    return [Pattern.of([(0, 1)], divmod(pair, len(common))) for pair in sorted(pairs)]


def _extensions(
    level: Mapping[Pattern, int], partners: Mapping[int, set[int]]
) -> Iterator[Pattern]:
    """The patterns of one more edge all of whose connected parts are frequent, each once."""
    for parent in level:
        edges, labels = parent.edges, parent.labels
        children = {
            canonical(Pattern.of([*edges, (vertex, parent.size)], [*labels, label]))
            for vertex in range(parent.size)
            for label in partners[labels[vertex]]
        }
        children |= {
            canonical(Pattern.of([*edges, (a, b)], labels))
            for a, b in parent.missing_edges
            if labels[b] in partners[labels[a]]
        }
        for child in sorted(children):
            # Only its least parent yields a child, so no record of the level's candidates is kept.
            if all(other >= parent and other in level for other in _parents(child)):
                yield child


def _parents(pattern: Pattern) -> Iterator[Pattern]:
    for dropped in pattern.edges:
        edges = [edge for edge in pattern.edges if edge != dropped]
        kept = sorted({vertex for edge in edges for vertex in edge})
        parent = Pattern.of(
            ([kept.index(vertex) for vertex in edge] for edge in edges),
            (pattern.labels[vertex] for vertex in kept),
        )
        if parent.is_connected:
            yield canonical(parent)
