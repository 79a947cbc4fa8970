"""Patterns: small connected graphs, with or without arrows, their names and their symmetries."""

import csv
import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, combinations, groupby, permutations, product
from typing import NamedTuple

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.directions import (
    ANY,
    OUT,
    Direction,
    arrow,
    exact,
    meet,
    needs_arc_out,
    reverse,
    within_component,
)

MAX_VERTICES = 7
_MAX_FAMILY = 500

Edge = tuple[int, int]
Permutation = tuple[int, ...]


class Arc(NamedTuple):
    """One item of a pattern as it is written: `tail->head`, or `tail-head` if not directed."""

    tail: int
    head: int
    directed: bool = True


@dataclass(frozen=True, order=True)
class Pattern:
    """A graph on 0 … size-1, whose labels are codes.

    Weights ask for counts per vertex: each embedding adds them to the vertices that it uses.
    `directions` has one for each edge, seen from its first end, or none if there is no arrow.
    In a rooted pattern, vertex 0 must map to the highest-ranked vertex of the match.
    """

    size: int
    edges: tuple[Edge, ...]
    labels: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()
    directions: tuple[Direction, ...] = ()
    rooted: bool = False

    @classmethod
    def of(
        cls, edges: Iterable[Sequence[int]], labels: Iterable[int] = (), weights: Iterable[int] = ()
    ) -> "Pattern":
        pairs = sorted({(min(edge), max(edge)) for edge in edges})
        return cls(max(b for _, b in pairs) + 1, tuple(pairs), tuple(labels), tuple(weights))

    @classmethod
    def of_links(cls, links: Iterable[tuple[int, int, Direction]]) -> "Pattern":
        """From edges with their directions. A pair that is given twice must satisfy both."""
        found: dict[Edge, Direction] = {}
        for a, b, direction in links:
            edge, forward = ((a, b), direction) if a < b else ((b, a), reverse(direction))
            found[edge] = meet((found[edge], forward)) if edge in found else forward
        edges = tuple(sorted(found))
        directions = () if set(found.values()) == {ANY} else tuple(map(found.__getitem__, edges))
        return cls(max(b for _, b in edges) + 1, edges, directions=directions)

    @classmethod
    def of_arcs(cls, arcs: Iterable[Arc]) -> "Pattern":
        return cls.of_links((tail, head, OUT if directed else ANY) for tail, head, directed in arcs)

    @property
    def directed(self) -> bool:
        return bool(self.directions)

    @property
    def is_plain(self) -> bool:
        """Only its edges tell its vertices apart."""
        return not (self.labels or self.directions or self.rooted)

    @property
    def links(self) -> list[tuple[int, int, Direction]]:
        directions = self.directions or (ANY,) * len(self.edges)
        return [(a, b, direction) for (a, b), direction in zip(self.edges, directions, strict=True)]

    @cached_property
    def rows(self) -> tuple[Mapping[int, Direction], ...]:
        """Each vertex's neighbours, with the direction of the edge as that vertex sees it."""
        rows: list[dict[int, Direction]] = [{} for _ in range(self.size)]
        for a, b, direction in self.links:
            rows[a][b], rows[b][a] = direction, reverse(direction)
        return tuple(rows)

    @property
    def arcs(self) -> list[Edge]:
        """The arrows, as (tail, head). A mutual pair is two, and an edge without an arrow none."""
        pairs = ((a, b) for a, row in enumerate(self.rows) for b in row if needs_arc_out(row[b]))
        return sorted(pairs)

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
    def is_cycle(self) -> bool:
        return all(len(row) == 2 for row in self.neighbours)

    @property
    def fan_direction(self) -> Direction | None:
        """Of a star whose edges all look alike from its centre, their direction."""
        directions = set(max(self.rows, key=len).values())
        return directions.pop() if self.is_star and len(directions) == 1 else None

    @property
    def is_connected(self) -> bool:
        visited = frontier = frozenset([0])
        while frontier:
            frontier = frontier.union(*(self.neighbours[vertex] for vertex in frontier)) - visited
            visited |= frontier
        return len(visited) == self.size

    def label(self, vertex: int) -> int | None:
        return self.labels[vertex] if self.labels else None

    def mapped(self, image: Sequence[int]) -> "Pattern":
        """Vertex v becomes `image[v]`. Vertices with one image merge, and their weights add."""
        labels = dict(zip(image, self.labels, strict=False))
        weights = [0] * (max(image) + 1) if self.weights else []
        for vertex, weight in enumerate(self.weights):
            weights[image[vertex]] += weight
        codes = tuple(labels[vertex] for vertex in sorted(labels))
        if self.directed:
            shape = Pattern.of_links((image[a], image[b], way) for a, b, way in self.links)
        else:
            shape = Pattern.of((image[a], image[b]) for a, b in self.edges)
        return Pattern(
            shape.size, shape.edges, codes, tuple(weights), shape.directions, self.rooted
        )

    def reordered(self, order: Sequence[int]) -> "Pattern":
        """Vertex `order[i]` becomes i."""
        return self.mapped([order.index(vertex) for vertex in range(self.size)])

    def weighted(self) -> "Pattern":
        return replace(self, weights=(1,) * self.size)

    def with_edges(self, extra: Iterable[Edge]) -> "Pattern":
        """With further edges, which have no arrows."""
        shape = Pattern.of_links([*self.links, *((a, b, ANY) for a, b in extra)])
        return replace(self, edges=shape.edges, directions=shape.directions)

    def with_exact_arrows(self) -> "Pattern":
        """As an induced match reads the arrows: where one is written, the opposite is absent."""
        return replace(self, directions=tuple(map(exact, self.directions)))

    def within_components(self) -> "Pattern":
        """The same matches: the ends of an edge on a directed cycle lie in one strong component."""
        if not self.directed:
            return self
        reached = [{b for b in row if needs_arc_out(row[b])} for row in self.rows]
        for middle, row in product(range(self.size), reached):
            if middle in row:
                row |= reached[middle]
        directions = (
            within_component(direction) if b in reached[a] and a in reached[b] else direction
            for a, b, direction in self.links
        )
        return replace(self, directions=tuple(directions))

    def __str__(self) -> str:
        if not self.directed:
            return ",".join(f"{a}-{b}" for a, b in self.edges)
        plain = [f"{a}-{b}" for a, b, direction in self.links if arrow(direction) == "-"]
        return ",".join([*(f"{a}->{b}" for a, b in self.arcs), *plain])


def _colour(pattern: Pattern, vertex: int) -> tuple[int, ...]:
    directions = sorted(pattern.rows[vertex].values()) if pattern.directed else []
    is_root = pattern.rooted and vertex == 0
    return (not is_root, pattern.label(vertex) or 0, -len(pattern.neighbours[vertex]), *directions)


def _colour_orders(pattern: Pattern) -> Iterator[Permutation]:
    """The vertex orders that ascend in a colouring that is invariant under isomorphism."""
    vertices = range(pattern.size)
    colours = [_colour(pattern, vertex) for vertex in vertices]
    refined = [(colours[v], sorted(colours[u] for u in pattern.neighbours[v])) for v in vertices]
    cells = groupby(sorted(vertices, key=refined.__getitem__), refined.__getitem__)
    for choice in product(*(permutations(cell) for _, cell in cells)):
        yield tuple(chain.from_iterable(choice))


def canonical(pattern: Pattern) -> Pattern:
    """The canonical form, which is equal for isomorphic patterns."""
    if pattern.is_clique and not (pattern.directed or pattern.rooted):
        return pattern.reordered(sorted(range(pattern.size), key=lambda v: pattern.label(v) or 0))
    return min(map(pattern.reordered, _colour_orders(pattern)))


@cache
def automorphisms(pattern: Pattern) -> tuple[Permutation, ...]:
    """The permutations that keep the edges, their directions, the labels and the root."""
    orders = list(_colour_orders(pattern))
    places = [orders[0].index(vertex) for vertex in range(pattern.size)]
    images = (tuple(order[place] for place in places) for order in orders)
    rows, links = pattern.rows, pattern.links
    return tuple(g for g in images if all(rows[g[a]].get(g[b]) == way for a, b, way in links))


def rootings(pattern: Pattern) -> list[tuple[Pattern, Permutation]]:
    """The pattern rooted at one vertex of each orbit, and which vertex each of its own was.

    Every match is a match of exactly one of them.
    """
    vertices, group = range(pattern.size), automorphisms(pattern)
    roots = [vertex for vertex in vertices if all(g[vertex] >= vertex for g in group)]
    orders = [(root, *(vertex for vertex in vertices if vertex != root)) for root in roots]
    return [(replace(pattern.reordered(order), rooted=True), order) for order in orders]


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
_FAMILIES = {
    "K-clique": (clique, 2),
    "K-cycle": (cycle, 3),
    "K-path": (path, 2),
    "K-star": (star, 1),
}
# These are arcs and not patterns, because their order matters to a search in time order.
_DIRECTED_NAMED = {
    "feed-forward": [Arc(0, 1), Arc(1, 2), Arc(0, 2)],
    "bi-fan": [Arc(0, 2), Arc(0, 3), Arc(1, 2), Arc(1, 3)],
    "scatter-gather": [Arc(0, 1), Arc(0, 2), Arc(1, 3), Arc(2, 3)],
}
_DIRECTED_FAMILIES: dict[str, tuple[Callable[[int], list[Arc]], int]] = {
    "directed-K-cycle": (lambda k: [Arc(v, (v + 1) % k) for v in range(k)], 2),
    "K-fan-in": (lambda k: [Arc(leaf + 1, 0) for leaf in range(k)], 1),
    "K-fan-out": (lambda k: [Arc(0, leaf + 1) for leaf in range(k)], 1),
}
_NAMES = (*_NAMED, *_FAMILIES, *_DIRECTED_NAMED, *_DIRECTED_FAMILIES)
_SYNTAX = (
    f"give one of {', '.join(_NAMES)}, edges such as 0-1,1-2,2-0, or arcs such as 0->1,1->2,2->0"
)


def parse_pattern(text: str, label_names: Sequence[str] = ()) -> Pattern:
    """Read a name or a list of edges and arcs, and after a colon a label for each vertex.

    A label's code is its position in `label_names`.
    """
    _, colon, labels = text.partition(":")
    pattern = Pattern.of_arcs(parse_arcs(text))
    with _naming(text):
        if not pattern.is_connected:
            raise Refusal("it is disconnected, and a pattern must be connected")
        is_simple = (pattern.is_clique and not pattern.directed) or pattern.fan_direction
        if pattern.size > MAX_VERTICES and (colon or not is_simple):
            raise Refusal(
                f"it has {pattern.size} vertices, and the limit is {MAX_VERTICES} "
                "(unlabelled cliques, stars and fans may be larger)"
            )
        if colon:
            pattern = replace(pattern, labels=_parse_labels(labels, pattern.size, label_names))
    return pattern


def parse_arcs(text: str) -> list[Arc]:
    """A pattern's arcs and edges in the order written, with repeats, on the pattern's vertices."""
    shape = text.partition(":")[0].strip().lower()
    with _naming(text):
        return _named_arcs(shape) if re.search("[a-z]", shape) or not shape else _listed_arcs(shape)


@contextmanager
def _naming(text: str) -> Iterator[None]:
    try:
        yield
    except Refusal as cause:
        raise Refusal(f"pattern {text!r}: {cause}") from None


def _named_arcs(name: str) -> list[Arc]:
    number = re.search("[0-9]{1,9}", name)
    family = name.replace(number[0], "K", 1) if number else ""
    if name in _DIRECTED_NAMED:
        return list(_DIRECTED_NAMED[name])
    if name in _NAMED:
        return [Arc(a, b, directed=False) for a, b in _NAMED[name].edges]
    if number and family in _DIRECTED_FAMILIES:
        arcs, minimum = _DIRECTED_FAMILIES[family]
        return arcs(_family_size(family, int(number[0]), minimum))
    if number and family in _FAMILIES:
        build, minimum = _FAMILIES[family]
        pattern = build(_family_size(family, int(number[0]), minimum))
        return [Arc(a, b, directed=False) for a, b in pattern.edges]
    known = [known.replace("K", number[0] if number else "4") for known in _NAMES]
    close = difflib.get_close_matches(name, known, 1)
    raise Refusal(f"unknown name; {f'did you mean {close[0]!r}?' if close else _SYNTAX}")


def _family_size(family: str, size: int, minimum: int) -> int:
    if not minimum <= size <= _MAX_FAMILY:
        raise Refusal(f"K in {family} must be from {minimum} to {_MAX_FAMILY}")
    return size


def _listed_arcs(text: str) -> list[Arc]:
    arcs = []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*([0-9]{1,9})\s*(<?->?)\s*([0-9]{1,9})\s*", part)
        if not ends:
            # An unquoted > makes the shell cut the pattern there, and redirect the output.
            hint = "put a pattern with arrows in quotes" if part.endswith("-") else _SYNTAX
            raise Refusal(f"{part!r} is not an edge; {hint}")
        first, sign, second = int(ends[1]), ends[2], int(ends[3])
        if first == second:
            raise Refusal(f"{part.strip()} is a loop, and patterns have none")
        if sign != "<-":
            arcs.append(Arc(first, second, directed=sign != "-"))
        if sign.startswith("<"):
            arcs.append(Arc(second, first))
    index = {name: i for i, name in enumerate(sorted({end for arc in arcs for end in arc[:2]}))}
    return [Arc(index[tail], index[head], directed) for tail, head, directed in arcs]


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
    shape = Pattern(pattern.size, pattern.edges, directions=pattern.directions)
    return _names(pattern.size, pattern.directed).get(canonical(shape))


@cache
def _names(size: int, directed: bool) -> dict[Pattern, str]:
    if directed:
        fans = [f"{size - 1}-fan-in", f"{size - 1}-fan-out"]
        names = [f"directed-{size}-cycle", *fans, *_DIRECTED_NAMED]
    elif size == 2:
        return {path(2): "edge"}
    else:
        names = [f"{size}-clique", f"{size}-cycle", f"{size}-path", f"{size - 1}-star", *_NAMED]
    return {canonical(Pattern.of_arcs(parse_arcs(name))): name for name in names}
