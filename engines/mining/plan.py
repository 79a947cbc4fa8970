"""A search plan: nested loops that bind pattern vertices, around a polynomial in set sizes.

A plan is data. The cost model prices it, `explain` prints it, and two generators make it code.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graphmill.engines.mining.pattern import Pattern

Levels = tuple[int, ...]
NO_LABEL = -1


@dataclass(frozen=True, order=True)
class CandidateSet:
    """The graph vertices that may match a pattern vertex, given those bound at earlier levels."""

    adjacent: Levels = ()
    non_adjacent: Levels = ()
    above: Levels = ()  # bounds from the symmetry order
    below: Levels = ()
    label: int = NO_LABEL  # labelled as this pattern vertex is

    @property
    def level(self) -> int:
        """The level from which the set is known."""
        return max(self.adjacent + self.non_adjacent + self.above + self.below)

    @property
    def is_row(self) -> bool:
        return self.is_range and not self.bounded

    @property
    def bounded(self) -> bool:
        return bool(self.above or self.below)

    @property
    def is_range(self) -> bool:
        """A contiguous part of one adjacency list."""
        return len(self.adjacent) == 1 and not self.non_adjacent and self.label == NO_LABEL

    def prefix(self, level: int) -> "CandidateSet":
        """The superset that the levels up to this one describe."""
        parts = (self.adjacent, self.non_adjacent, self.above, self.below)
        adjacent, non_adjacent, above, below = (tuple(i for i in p if i <= level) for p in parts)
        return CandidateSet(adjacent, non_adjacent, above, below, self.label)

    @property
    def hoisted(self) -> "CandidateSet":
        """The superset that can be built as soon as the last row is known."""
        return self.prefix(self.adjacent[-1])

    @property
    def parent(self) -> "CandidateSet":
        """The superset that leaves the last row out."""
        return self.prefix(self.adjacent[-2])

    @property
    def universe(self) -> "CandidateSet":
        """The superset that has only the first row."""
        return self.prefix(self.adjacent[0])


class Factor(NamedTuple):
    """The number of a set's unbound members, less a constant."""

    cset: CandidateSet
    offset: int = 0
    weight: int = 0  # each member's count gets this times the rest of the product


@dataclass(frozen=True, order=True)
class Product:
    coefficient: int
    factors: tuple[Factor, ...]
    weights: tuple[int, ...] = ()  # each bound vertex gets its weight times the product


@dataclass(frozen=True)
class Membership:
    """A bound vertex lies in a set if these pairs of levels are adjacent, and these ascend."""

    adjacent_pairs: tuple[tuple[int, int], ...]
    ascending_pairs: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class SearchPlan:
    """How to search for `pattern`, whose vertices are numbered in matching order.

    The first vertices each get a loop, and the rest are counted by `products`. A table gives every
    vertex's number of neighbours in a set. It answers the sizes in `tabled`, and a loop with no
    earlier neighbour runs over the entries of its table in `table_loops`. A mask table gives those
    neighbours themselves, as bits: a set in `masked` is the AND of a few of its entries.
    """

    pattern: Pattern
    loops: tuple[CandidateSet, ...]
    products: tuple[Product, ...]
    symmetry_order: frozenset[tuple[int, int]]  # pairs (a, b) with v_a < v_b, transitively closed
    induced: bool = False
    table_loops: tuple[tuple[int, CandidateSet], ...] = ()
    tabled: frozenset[CandidateSet] = frozenset()
    masked: frozenset[CandidateSet] = frozenset()
    local_graph: bool = False  # sets are bitmaps over the first vertex's neighbours
    int128: bool = False  # a product may pass 64 bits
    listing: bool = False

    @property
    def per_vertex(self) -> bool:
        return bool(self.pattern.weights)

    @property
    def depth(self) -> int:
        return len(self.loops)

    @cached_property
    def counted_sets(self) -> tuple[CandidateSet, ...]:
        return tuple(sorted({f.cset for product in self.products for f in product.factors}))

    @cached_property
    def required_sets(self) -> frozenset[CandidateSet]:
        """The sets in every product: where one is empty, there is nothing to count."""
        sets = [frozenset(f.cset for f in product.factors) for product in self.products]
        return frozenset.intersection(*sets)

    @cached_property
    def tables(self) -> tuple[CandidateSet, ...]:
        return tuple(sorted({s.parent for s in self.tabled} | {s for _, s in self.table_loops}))

    @cached_property
    def masks(self) -> tuple[CandidateSet, ...]:
        return tuple(sorted({cset.universe for cset in self.masked}))

    @property
    def root_is_lowest(self) -> bool:
        """Every other vertex exceeds the first, so only its higher neighbours matter."""
        return all((0, vertex) in self.symmetry_order for vertex in range(1, self.pattern.size))

    @property
    def oriented(self) -> bool:
        """The other vertices are an ascending clique, so rows need only their higher part."""
        steps = range(1, self.pattern.size - 1)
        return self.pattern.is_clique and all((v, v + 1) in self.symmetry_order for v in steps)

    def label_of(self, vertex: int) -> int:
        return label_slot(self.pattern, vertex)

    def without_implied_bounds(self, cset: CandidateSet) -> CandidateSet:
        """The same set, without the bounds that its other bounds imply."""
        order = self.symmetry_order
        above = tuple(i for i in cset.above if not any((i, j) in order for j in cset.above))
        below = tuple(i for i in cset.below if not any((j, i) in order for j in cset.below))
        return replace(cset, above=above, below=below)

    def bound_members(self, cset: CandidateSet, depth: int) -> dict[int, Membership]:
        """The levels before `depth` whose vertex may lie in the set, and what decides it."""
        found = {}
        for level in range(depth):
            row = self.pattern.neighbours[level]
            adjacent = [(min(level, i), max(level, i)) for i in cset.adjacent if i not in row]
            ordered = [(i, level) for i in cset.above] + [(level, i) for i in cset.below]
            impossible = (
                level in cset.adjacent
                or cset.label not in (NO_LABEL, self.label_of(level))
                or any(i in row for i in cset.non_adjacent)
                or (self.induced and adjacent)
                or any(a == b or (b, a) in self.symmetry_order for a, b in ordered)
            )
            if not impossible:
                undecided = tuple(pair for pair in ordered if pair not in self.symmetry_order)
                found[level] = Membership(tuple(adjacent), undecided)
        return found

    @cached_property
    def cpu_buffers(self) -> tuple[CandidateSet, ...]:
        """The sets that the CPU's list search buffers. Each is built once, as early as possible."""
        late = [s for s in self.counted_sets if s != s.hoisted and s not in self.masked]
        sets = {s.hoisted for s in (*self.loops, *late, *self.tables, *self.masks) if s.adjacent}
        return tuple(sorted(s for s in sets if not s.is_range))

    @cached_property
    def scanned(self) -> frozenset[CandidateSet]:
        """The sets that no table answers."""
        sets = {*self.cpu_buffers, *self.counted_sets}
        return frozenset(sets - self.masked - (self.tabled - set(self.cpu_buffers)))

    @cached_property
    def marked_levels(self) -> frozenset[int]:
        """The levels whose neighbours the list search marks, to test adjacency in one load."""
        levels = {i for s in self.scanned for i in s.adjacent[:-1] + s.non_adjacent}
        levels.update(i for s in self.loops for i in s.non_adjacent)
        for cset in self.counted_sets:
            for member in self.bound_members(cset, self.depth).values():
                levels.update(first for first, _ in member.adjacent_pairs)
        return frozenset(levels)

    @cached_property
    def gpu_buffers(self) -> tuple[CandidateSet, ...]:
        """The sets that the GPU buffers: each is its parent intersected with one more row."""
        sets: set[CandidateSet] = set()
        for cset in (*self.loops[1:], *self.counted_sets):
            sets.update(cset.prefix(level) for level in cset.adjacent[1:])
        counted = {s for s in self.counted_sets if s == s.hoisted}
        reused = {s.parent for s in sets} | {s.hoisted for s in self.loops[1:]}
        reused |= {s.hoisted for s in self.counted_sets if s not in counted}
        return tuple(sorted(sets - (counted - reused)))


def label_slot(pattern: Pattern, vertex: int) -> int:
    """The first pattern vertex with the same label, so that equal sets compare equal."""
    return pattern.labels.index(pattern.labels[vertex]) if pattern.labels else NO_LABEL
