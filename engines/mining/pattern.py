"""Patterns: small connected graphs, their names and their symmetries."""

import csv
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, combinations, groupby, permutations, product

from graphmill.engines.errors import Refusal

MAX_VERTICES = 7
_MAX_FAMILY = 500

Edge = tuple[int, int]
Permutation = tuple[int, ...]


@dataclass(frozen=True, order=True)
class Pattern:
    """A graph on 0 … size-1, whose labels are codes.

    Weights ask for counts per vertex: each embedding adds them to the vertices that it uses.
    """

    size: int
    edges: tuple[Edge, ...]
    labels: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, edges: Iterable[Sequence[int]], labels: Iterable[int] = (), weights: Iterable[int] = ()
    ) -> "Pattern":
        pairs = sorted({(min(edge), max(edge)) for edge in edges})
        return cls(max(b for _, b in pairs) + 1, tuple(pairs), tuple(labels), tuple(weights))

    @cached_property
    def neighbours(self) -> tuple[frozenset[int], ...]:
        rows: list[set[int]] = [set() for _ in range(self.size)]
        for a, b in self.edges:
            rows[a].add(b)
            rows[b].add(a)
        return tuple(map(frozenset, rows))

    @property
    def missing_edges(self) -> list[Edge]:
        return [(a, b) for a, b in combinations(range(self.size), 2) if b not in self.neighbours[a]]

    @property
    def is_clique(self) -> bool:
        return 2 * len(self.edges) == self.size * (self.size - 1)

    @property
    def is_star(self) -> bool:
        return len(self.edges) == self.size - 1 == max(map(len, self.neighbours))

    @property
    def is_connected(self) -> bool:
        visited = frozenset([0])
        for _ in range(self.size):
            visited = visited.union(*(self.neighbours[vertex] for vertex in visited))
        return len(visited) == self.size

    def label(self, vertex: int) -> int | None:
        return self.labels[vertex] if self.labels else None

    def mapped(self, image: Sequence[int]) -> "Pattern":
        """Vertex v becomes `image[v]`. Vertices with one image merge, and their weights add."""
        labels = dict(zip(image, self.labels, strict=False))
        weights = [0] * (max(image) + 1) if self.weights else []
        for vertex, weight in enumerate(self.weights):
            weights[image[vertex]] += weight
        edges = ((image[a], image[b]) for a, b in self.edges)
        return Pattern.of(edges, (labels[vertex] for vertex in sorted(labels)), weights)

    def reordered(self, order: Sequence[int]) -> "Pattern":
        """Vertex `order[i]` becomes i."""
        return self.mapped([order.index(vertex) for vertex in range(self.size)])

    def weighted(self) -> "Pattern":
        return replace(self, weights=(1,) * self.size)

    def __str__(self) -> str:
        return ",".join(f"{a}-{b}" for a, b in self.edges)


def _colour_orders(pattern: Pattern) -> Iterator[Permutation]:
    """The vertex orders that ascend in a colouring that is invariant under isomorphism."""
    vertices = range(pattern.size)
    colours = [(pattern.label(v) or 0, -len(pattern.neighbours[v])) for v in vertices]
    refined = [(colours[v], sorted(colours[u] for u in pattern.neighbours[v])) for v in vertices]
    cells = groupby(sorted(vertices, key=refined.__getitem__), refined.__getitem__)
    for choice in product(*(permutations(cell) for _, cell in cells)):
        yield tuple(chain.from_iterable(choice))


def canonical(pattern: Pattern) -> Pattern:
    """The canonical form, which is equal for isomorphic patterns."""
    if pattern.is_clique:
        return pattern.reordered(sorted(range(pattern.size), key=lambda v: pattern.label(v) or 0))
    return min(map(pattern.reordered, _colour_orders(pattern)))


@cache
def automorphisms(pattern: Pattern) -> tuple[Permutation, ...]:
    """The permutations that keep the edges and the labels."""
    orders = list(_colour_orders(pattern))
    places = [orders[0].index(vertex) for vertex in range(pattern.size)]
    images = (tuple(order[place] for place in places) for order in orders)
    rows = pattern.neighbours
    return tuple(g for g in images if all(g[b] in rows[g[a]] for a, b in pattern.edges))


def clique(size: int) -> Pattern:
    return Pattern.of(combinations(range(size), 2))


def cycle(size: int) -> Pattern:
    return Pattern.of((vertex, (vertex + 1) % size) for vertex in range(size))


def path(size: int) -> Pattern:
    return Pattern.of((vertex, vertex + 1) for vertex in range(size - 1))


def star(leaves: int) -> Pattern:
    return Pattern.of((0, leaf + 1) for leaf in range(leaves))


_NAMED = {
    "wedge": path(3),
    "triangle": clique(3),
    "diamond": Pattern.of([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3)]),
    "tailed-triangle": Pattern.of([(0, 1), (1, 2), (2, 0), (2, 3)]),
    "house": Pattern.of([(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4)]),
    "pentagon": cycle(5),
}
_FAMILIES = {"clique": (clique, 2), "cycle": (cycle, 3), "path": (path, 2), "star": (star, 1)}
_SYNTAX = (
    f"give one of {', '.join(_NAMED)}, K-clique, K-cycle, K-path or K-star, "
    "or edges such as 0-1,1-2,2-0"
)


def parse_pattern(text: str, label_names: Sequence[str] = ()) -> Pattern:
    """Read a name or an edge list, and after a colon a label for each vertex.

    A label's code is its position in `label_names`.
    """
    shape, colon, labels = text.partition(":")
    try:
        pattern = _parse_shape(shape.strip().lower())
        if pattern.size > MAX_VERTICES and (colon or not (pattern.is_clique or pattern.is_star)):
            raise Refusal(
                f"it has {pattern.size} vertices, and the limit is {MAX_VERTICES} "
                "(unlabelled cliques and stars may be larger)"
            )
        if colon:
            pattern = replace(pattern, labels=_parse_labels(labels, pattern.size, label_names))
    except Refusal as cause:
        raise Refusal(f"pattern {text!r}: {cause}") from None
    return pattern


def _parse_shape(text: str) -> Pattern:
    if text in _NAMED:
        return _NAMED[text]
    if family := re.fullmatch(rf"([0-9]{{1,9}})-({'|'.join(_FAMILIES)})", text):
        build, minimum = _FAMILIES[family[2]]
        if not minimum <= int(family[1]) <= _MAX_FAMILY:
            raise Refusal(f"K in K-{family[2]} must be from {minimum} to {_MAX_FAMILY}")
        return build(int(family[1]))
    if re.search("[a-z]", text) or not text:
        size = re.match("[0-9]*", text)
        known = [*_NAMED, *(f"{(size and size[0]) or 4}-{family}" for family in _FAMILIES)]
        close = difflib.get_close_matches(text, known, 1)
        raise Refusal(f"unknown name; {f'did you mean {close[0]!r}?' if close else _SYNTAX}")
    return _parse_edges(text)


def _parse_edges(text: str) -> Pattern:
    edges = []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*([0-9]{1,9})\s*-\s*([0-9]{1,9})\s*", part)
        if not ends:
            raise Refusal(f"{part!r} is not an edge; {_SYNTAX}")
        if int(ends[1]) == int(ends[2]):
            raise Refusal(f"{part.strip()} is a loop, and patterns have none")
        edges.append((int(ends[1]), int(ends[2])))
    index = {name: i for i, name in enumerate(sorted(set(chain.from_iterable(edges))))}
    pattern = Pattern.of((index[a], index[b]) for a, b in edges)
    if not pattern.is_connected:
        raise Refusal("it is disconnected, and a pattern must be connected")
    return pattern


def _parse_labels(text: str, size: int, names: Sequence[str]) -> tuple[int, ...]:
    if not names:
        raise Refusal("it has labels and the graph has none; give a node table with --nodes")
    try:
        labels = next(csv.reader([text], skipinitialspace=True))
    except csv.Error:
        raise Refusal("its labels are not one line of comma-separated values") from None
    if len(labels) != size:
        raise Refusal(f"it has {size} vertices and {len(labels)} labels")
    for label in labels:
        if label not in names:
            known = ", ".join(map(repr, names[:10])) + (", …" if len(names) > 10 else "")
            raise Refusal(f"no vertex has the label {label!r}; the labels are {known}")
    return tuple(map(names.index, labels))


@cache
def motifs(size: int) -> dict[str, Pattern]:
    """Every connected graph of this size, sparsest first, under its name."""
    pairs = list(combinations(range(size), 2))
    subsets = (s for n in range(size - 1, len(pairs) + 1) for s in combinations(pairs, n))
    found: dict[str, Pattern] = {}
    seen = set()
    # Subsets come in ascending order, so the first of each shape is its smallest edge list.
    for pattern in (Pattern(size, edges) for edges in subsets):
        if pattern.is_connected and (form := canonical(pattern)) not in seen:
            seen.add(form)
            found[shape_name(pattern) or str(pattern)] = pattern
    return found


def shape_name(pattern: Pattern) -> str | None:
    """What the pattern is called without its labels, if it has a name."""
    return _names(pattern.size).get(canonical(Pattern(pattern.size, pattern.edges)))


@cache
def _names(size: int) -> dict[Pattern, str]:
    if size == 2:
        return {path(2): "edge"}
    names = [f"{size}-clique", f"{size}-cycle", f"{size}-path", f"{size - 1}-star", *_NAMED]
    return {canonical(_parse_shape(name)): name for name in names}
