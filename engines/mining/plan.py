"""A plan: nested loops that bind pattern vertices, and a sum of products of set sizes inside them.

A plan is data. The cost model prices it, `explain` prints it, and two generators make it code.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graphmill.engines.mining.pattern import Pattern

Levels = tuple[int, ...]
NO_LABEL = -1


@dataclass(frozen=True, order=True)
class Where:
    """A set of graph vertices, described by the vertices bound at some levels."""

    joined: Levels = ()  # adjacent to these
    apart: Levels = ()  # not adjacent to these
    above: Levels = ()
    below: Levels = ()
    label: int = NO_LABEL  # labelled as this pattern vertex is

    @property
    def ready(self) -> int:
        """The level from which the set is known."""
        return max(self.joined + self.apart + self.above + self.below)

    @property
    def is_row(self) -> bool:
        return self.is_range and not self.bounded

    @property
    def bounded(self) -> bool:
        return bool(self.above or self.below)

    @property
    def is_range(self) -> bool:
        """A stretch of one row."""
        return len(self.joined) == 1 and not self.apart and self.label == NO_LABEL

    def known_at(self, level: int) -> "Where":
        """The superset that the levels up to this one describe."""
        parts = (self.joined, self.apart, self.above, self.below)
        joined, apart, above, below = (tuple(i for i in part if i <= level) for part in parts)
        return Where(joined, apart, above, below, self.label)

    @property
    def hoisted(self) -> "Where":
        """The superset that can be built as soon as the last row is known."""
        return self.known_at(self.joined[-1])

    @property
    def parent(self) -> "Where":
        """The superset that leaves the last row out."""
        return self.known_at(self.joined[-2])

    @property
    def universe(self) -> "Where":
        """The superset that has only the first row."""
        return self.known_at(self.joined[0])


class Factor(NamedTuple):
    """The number of a set's unbound members, less a constant."""

    where: Where
    less: int = 0
    weight: int = 0  # each member is credited this times the rest of the product


@dataclass(frozen=True, order=True)
class Product:
    coefficient: int
    factors: tuple[Factor, ...]
    weights: tuple[int, ...] = ()  # each bound vertex is credited its own times the product


@dataclass(frozen=True)
class Membership:
    """A bound vertex lies in a set if these pairs of levels are adjacent, and these ascend."""

    adjacent: tuple[tuple[int, int], ...]
    ascending: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Plan:
    """How to search for `pattern`, whose vertices are numbered in matching order.

    The first vertices each get a loop, and the rest are counted by `products`. A table gives, for
    every vertex, its number of neighbours in a set: it answers the sizes in `tabled`, and a loop
    with no earlier neighbour runs over the entries of its table in `reached`. A mask table gives
    those neighbours themselves, as bits: a set in `masked` is the AND of a few of its entries.
    """

    pattern: Pattern
    loops: tuple[Where, ...]
    products: tuple[Product, ...]
    ascending: frozenset[tuple[int, int]]  # symmetry breaking, transitively closed
    induced: bool = False
    reached: tuple[tuple[int, Where], ...] = ()
    tabled: frozenset[Where] = frozenset()
    masked: frozenset[Where] = frozenset()
    local: bool = False  # all sets are bitmaps over the first vertex's neighbours
    wide: bool = False  # a product may pass 64 bits
    listing: bool = False

    @property
    def per_vertex(self) -> bool:
        return bool(self.pattern.weights)

    @property
    def depth(self) -> int:
        return len(self.loops)

    @cached_property
    def sizes(self) -> tuple[Where, ...]:
        return tuple(
            sorted({factor.where for product in self.products for factor in product.factors})
        )

    @cached_property
    def needed(self) -> frozenset[Where]:
        """The sets in every product: where one is empty, there is nothing to count."""
        sets = [frozenset(f.where for f in product.factors) for product in self.products]
        return frozenset.intersection(*sets)

    @cached_property
    def tables(self) -> tuple[Where, ...]:
        return tuple(sorted({w.parent for w in self.tabled} | {w for _, w in self.reached}))

    @cached_property
    def masks(self) -> tuple[Where, ...]:
        return tuple(sorted({where.universe for where in self.masked}))

    @property
    def upward(self) -> bool:
        """Every other vertex exceeds the first, so only its higher neighbours matter."""
        return all((0, vertex) in self.ascending for vertex in range(1, self.pattern.size))

    @property
    def oriented(self) -> bool:
        """The other vertices are an ascending clique, so rows need only their higher part."""
        steps = range(1, self.pattern.size - 1)
        return self.pattern.is_clique and all((v, v + 1) in self.ascending for v in steps)

    def label_of(self, vertex: int) -> int:
        return label_slot(self.pattern, vertex)

    def tightest(self, where: Where) -> Where:
        """The same set, without the bounds that its other bounds imply."""
        order = self.ascending
        above = tuple(i for i in where.above if not any((i, j) in order for j in where.above))
        below = tuple(i for i in where.below if not any((j, i) in order for j in where.below))
        return replace(where, above=above, below=below)

    def members(self, where: Where, depth: int) -> dict[int, Membership]:
        """The levels before `depth` whose vertex may lie in the set, and what decides it."""
        found = {}
        for level in range(depth):
            row = self.pattern.neighbours[level]
            adjacent = [(min(level, i), max(level, i)) for i in where.joined if i not in row]
            ascending = [(i, level) for i in where.above] + [(level, i) for i in where.below]
            impossible = (
                level in where.joined
                or where.label not in (NO_LABEL, self.label_of(level))
                or any(i in row for i in where.apart)
                or (self.induced and adjacent)
                or any(a == b or (b, a) in self.ascending for a, b in ascending)
            )
            if not impossible:
                undecided = tuple(pair for pair in ascending if pair not in self.ascending)
                found[level] = Membership(tuple(adjacent), undecided)
        return found

    @cached_property
    def stored(self) -> tuple[Where, ...]:
        """The sets that a search by marks keeps as lists: each built once, as early as can be."""
        late = [w for w in self.sizes if w != w.hoisted and w not in self.masked]
        sets = {w.hoisted for w in (*self.loops, *late, *self.tables, *self.masks) if w.joined}
        return tuple(sorted(w for w in sets if not w.is_range))

    @cached_property
    def scanned(self) -> frozenset[Where]:
        """The sets that no table answers."""
        return frozenset({*self.stored, *self.sizes} - self.masked - (self.tabled - {*self.stored}))

    @cached_property
    def marked(self) -> frozenset[int]:
        """The levels whose neighbours a search by marks flags, to test adjacency in one load."""
        levels = {i for w in self.scanned for i in w.joined[:-1] + w.apart}
        levels.update(i for w in self.loops for i in w.apart)
        for where in self.sizes:
            for member in self.members(where, self.depth).values():
                levels.update(first for first, _ in member.adjacent)
        return frozenset(levels)

    @cached_property
    def chained(self) -> tuple[Where, ...]:
        """The sets that a search by intersection keeps: each narrows its parent by one row."""
        sets: set[Where] = set()
        for where in (*self.loops[1:], *self.sizes):
            sets.update(where.known_at(level) for level in where.joined[1:])
        counted = {w for w in self.sizes if w == w.hoisted}
        reused = {w.parent for w in sets} | {w.hoisted for w in self.loops[1:]}
        reused |= {w.hoisted for w in self.sizes if w not in counted}
        return tuple(sorted(sets - (counted - reused)))


def label_slot(pattern: Pattern, vertex: int) -> int:
    """The first pattern vertex with the same label, so that equal sets compare equal."""
    return pattern.labels.index(pattern.labels[vertex]) if pattern.labels else NO_LABEL
