"""A search plan: nested loops that bind pattern vertices, around a polynomial in set sizes.

A plan is data. The cost model prices it, `explain` prints it, and two generators make it code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graphmill.engines.mining.directions import ANY, Direction, meet, reverse
from graphmill.engines.mining.pattern import Pattern

Levels = tuple[int, ...]
NO_LABEL = -1


class Row(NamedTuple):
    """The neighbours, in one direction, of the vertex at a level."""

    level: int
    direction: Direction = ANY


class Table(NamedTuple):
    """For every vertex, the members of a set that have it as a neighbour in this direction."""

    members: "CandidateSet"
    direction: Direction = ANY


@dataclass(frozen=True, order=True)
class CandidateSet:
    """The graph vertices that may match a pattern vertex, given those bound at earlier levels."""

    adjacent: Levels = ()
    non_adjacent: Levels = ()
    above: Levels = ()  # bounds from the symmetry order
    below: Levels = ()
    label: int = NO_LABEL  # labelled as this pattern vertex is
    directions: tuple[Direction, ...] = ()  # as each level in `adjacent` sees it; none if all ANY

    def in_rows(self, rows: Mapping[int, Direction]) -> "CandidateSet":
        """The set with these rows in place of its own."""
        adjacent = tuple(sorted(rows))
        directions = tuple(rows[i] for i in adjacent) if set(rows.values()) - {ANY} else ()
        return CandidateSet(
            adjacent, self.non_adjacent, self.above, self.below, self.label, directions
        )

    @property
    def rows(self) -> list[Row]:
        return list(map(Row, self.adjacent, self.directions or (ANY,) * len(self.adjacent)))

    @property
    def direction(self) -> Direction:
        """That of the last row."""
        return self.directions[-1] if self.directions else ANY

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
        directions = self.directions[: len(adjacent)]
        directions = directions if directions.count(ANY) < len(directions) else ()
        return CandidateSet(adjacent, non_adjacent, above, below, self.label, directions)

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

    @property
    def table(self) -> Table:
        """The table whose entry for the last row's vertex is this set's size."""
        return Table(self.parent, reverse(self.direction))

    def mask_table(self, row: Row) -> Table:
        """The table whose entry for a later row's vertex is that row, within the universe."""
        return Table(self.universe, reverse(row.direction))

    @property
    def later_non_edges(self) -> list[Row]:
        """The rows that the set avoids and its universe does not."""
        return [Row(level) for level in self.non_adjacent if level > self.adjacent[0]]

    @property
    def mask_tables(self) -> set[Table]:
        return set(map(self.mask_table, self.rows[1:] + self.later_non_edges))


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
    """A bound vertex lies in a set if each of these rows holds a later level, and these ascend."""

    adjacent_pairs: tuple[tuple[Row, int], ...]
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
    table_loops: tuple[tuple[int, Table], ...] = ()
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
    def tables(self) -> tuple[Table, ...]:
        return tuple(sorted({s.table for s in self.tabled} | {t for _, t in self.table_loops}))

    @cached_property
    def masks(self) -> tuple[Table, ...]:
        return tuple(sorted({table for cset in self.masked for table in cset.mask_tables}))

    @cached_property
    def directions(self) -> tuple[Direction, ...]:
        """The directions, other than ANY, whose rows a kernel reads, in the order of first use.

        Source names them by place, so plans that differ only in their directions share a kernel.
        """
        used = [d for cset in (*self.loops, *self.counted_sets) for d in cset.directions]
        used += [part.direction for part in self.tables + self.masks + self.marked_rows]
        return tuple(direction for direction in dict.fromkeys(used) if direction != ANY)

    @cached_property
    def spread_directions(self) -> tuple[Direction, ...]:
        """The directions, other than ANY, in which a whole row's vertices all get one count."""
        whole = {s.direction for s in self.counted_sets if s.is_row and self.per_vertex}
        return tuple(direction for direction in self.directions if direction in whole)

    @property
    def root_is_lowest(self) -> bool:
        """Every other vertex exceeds the first, so only its higher neighbours matter."""
        return all((0, vertex) in self.symmetry_order for vertex in range(1, self.pattern.size))

    @property
    def oriented(self) -> bool:
        """The other vertices are an ascending clique, so rows need only their higher part."""
        steps = range(1, self.pattern.size - 1)
        return self.pattern.is_clique and all((v, v + 1) in self.symmetry_order for v in steps)

    @property
    def min_root_degree(self) -> int:
        """The fewest neighbours with which a root can add anything to the sum."""
        in_loops = sum(0 in cset.adjacent for cset in self.loops)
        return in_loops + any(0 in cset.adjacent for cset in self.required_sets)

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
            known = {i: reverse(way) for i, way in self.pattern.rows[level].items()}
            open_rows = [
                (i, way)
                for i, way in cset.rows
                if i not in known or meet((known[i], way)) != known[i]
            ]
            adjacent = [
                (Row(i, way), level) if i < level else (Row(level, reverse(way)), i)
                for i, way in open_rows
            ]
            ordered = [(i, level) for i in cset.above] + [(level, i) for i in cset.below]
            impossible = (
                level in cset.adjacent
                or cset.label not in (NO_LABEL, self.label_of(level))
                or any(i in row for i in cset.non_adjacent)
                or (self.induced and any(i not in row for i, _ in open_rows))
                or any(not meet((known.get(i, ANY), way)) for i, way in open_rows)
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
        members = [table.members for table in self.tables + self.masks]
        sets = {s.hoisted for s in (*self.loops, *late, *members) if s.adjacent}
        return tuple(sorted(s for s in sets if not s.is_range))

    @cached_property
    def scanned(self) -> frozenset[CandidateSet]:
        """The sets that no table answers."""
        sets = {*self.cpu_buffers, *self.counted_sets}
        return frozenset(sets - self.masked - (self.tabled - set(self.cpu_buffers)))

    @cached_property
    def marked_rows(self) -> tuple[Row, ...]:
        """The rows whose vertices the list search marks, to test adjacency in one load."""
        rows = {row for s in self.scanned for row in s.rows[:-1]}
        rows.update(Row(i) for s in (*self.scanned, *self.loops) for i in s.non_adjacent)
        for cset in self.counted_sets:
            for member in self.bound_members(cset, self.depth).values():
                rows.update(first for first, _ in member.adjacent_pairs)
        return tuple(sorted(rows))

    def mark_bit(self, row: Row) -> int:
        return self.marked_rows.index(row) if self.pattern.directed else row.level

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
