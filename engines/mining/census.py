"""The classes of directed graphs on 3 and 4 vertices, and patterns as sums over them.

A small digraph's code has two bits for each pair of vertices, its dyad. A census tallies, for each
class, the subgraphs that have exactly its dyads on its edges, whatever lies on its other pairs.
Every unlabelled pattern of that size, induced or not, is a signed sum of those tallies.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product
from math import prod

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.directions import DYADS, allows
from graphmill.engines.mining.pattern import Arc, Pattern, parse_pattern, shape_name

CENSUS_SIZES = (3, 4)
TRIAD_CLASSES = 13

# Davis and Leinhardt's codes: the numbers of mutual, one-way and empty pairs, and a letter.
_TRIADS = {
    "021D": "0->1,0->2",
    "021U": "1->0,2->0",
    "021C": "0->1,1->2",
    "111D": "0<->1,2->1",
    "111U": "0<->1,1->2",
    "030T": "0->1,1->2,0->2",
    "030C": "0->1,1->2,2->0",
    "201": "0<->1,0<->2",
    "120D": "0->1,0->2,1<->2",
    "120U": "1->0,2->0,1<->2",
    "120C": "0->1,1->2,0<->2",
    "210": "0->1,1<->2,0<->2",
    "300": "0<->1,1<->2,0<->2",
}


@dataclass(frozen=True, eq=False)
class DigraphClasses:
    patterns: tuple[Pattern, ...]  # the connected classes, sparsest first
    symmetries: tuple[int, ...]
    class_of: NDArray[np.int64]  # for each code; -1 if it is disconnected


@cache
def digraph_classes(size: int) -> DigraphClasses:
    pairs = list(combinations(range(size), 2))
    codes = np.arange(4 ** len(pairs))
    bits = {(a, b): 2 * i for i, (a, b) in enumerate(pairs)}
    bits |= {(b, a): bit + 1 for (a, b), bit in bits.items()}
    images = np.array(
        [
            sum((codes >> bit & 1) << bits[g[a], g[b]] for (a, b), bit in bits.items())
            for g in permutations(range(size))
        ]
    )
    least = images.min(axis=0)
    found = []
    for code in np.unique(least)[1:].tolist():
        members = set(images[:, code].tolist())
        arcs = min(sorted(arc for arc, bit in bits.items() if m >> bit & 1) for m in members)
        pattern = Pattern.of_arcs(Arc(*arc) for arc in arcs)
        if pattern.size == size and pattern.is_connected:
            found.append((len(arcs), arcs, code, pattern, len(images) // len(members)))
    *_, least_codes, patterns, symmetries = zip(*sorted(found), strict=True)
    index = np.full(len(codes), -1)
    index[list(least_codes)] = range(len(found))
    return DigraphClasses(patterns, symmetries, index[least])


def embeddings_by_class(pattern: Pattern, *, induced: bool) -> dict[int, int]:
    """The weight of each class's tally in the number of a pattern's embeddings."""
    classes = digraph_classes(pattern.size)
    # An induced pattern's empty pair is any pair, less one of each dyad.
    empty = [(0, 1), *((dyad, -1) for dyad in DYADS if induced)]
    choices = [
        [(dyad, 1) for dyad in DYADS if allows(pattern.rows[a][b], dyad)]
        if b in pattern.rows[a]
        else empty
        for a, b in combinations(range(pattern.size), 2)
    ]
    weights: Counter[int] = Counter()
    for choice in product(*choices):
        index = int(classes.class_of[sum(dyad << 2 * i for i, (dyad, _) in enumerate(choice))])
        weights[index] += prod(sign for _, sign in choice) * classes.symmetries[index]
    return dict(weights)


def triads() -> dict[str, Pattern]:
    """The 13 connected triads under their usual codes."""
    return {code: parse_pattern(text) for code, text in _TRIADS.items()}


def directed_motifs(size: int) -> dict[str, Pattern]:
    """Every connected digraph of this size, under its name or else its smallest list of arcs."""
    return {shape_name(p) or str(p): p for p in digraph_classes(size).patterns}
