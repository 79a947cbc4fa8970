"""Candidate plans for a pattern: matching orders, symmetry orders and counting formulas."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product
from math import factorial, prod

from graphmill.engines.mining.directions import Direction, meet, reverse
from graphmill.engines.mining.pattern import Pattern, Permutation, automorphisms
from graphmill.engines.mining.plan import (
    CandidateSet,
    Factor,
    Product,
    SearchPlan,
    Table,
    label_slot,
)

Partition = list[list[int]]
Pairs = frozenset[tuple[int, int]]
TableLoops = tuple[tuple[int, Table], ...]


@dataclass(frozen=True)
class PlanOption:
    """Embeddings of a pattern = `scale` × the plan's sum − the embeddings of each of `overlaps`."""

    plan: SearchPlan
    scale: int
    overlaps: tuple[Pattern, ...] = ()
    order: Permutation = ()  # of an enumeration: the pattern vertex at each level


def enumerations(
    pattern: Pattern, *, induced: bool = False, listing: bool = False
) -> Iterator[PlanOption]:
    """Plans that visit each match once, and count or list the last vertex."""
    depth = pattern.size if listing else max(pattern.size - 1, 2)
    for order, symmetry_order, symmetries in _orders_with_symmetry(pattern):
        ordered = pattern.reordered(order)
        sets = [_candidate_set(ordered, v, symmetry_order, induced) for v in range(pattern.size)]
        last = tuple(Factor(cset, 0, sum(ordered.weights[depth:])) for cset in sets[depth:])
        products = (Product(1, last, ordered.weights[:depth]),)
        plan = SearchPlan(
            ordered, tuple(sets[:depth]), products, symmetry_order, induced, listing=listing
        )
        yield PlanOption(plan, symmetries, order=order)


def _orders_with_symmetry(pattern: Pattern) -> Iterator[tuple[Permutation, Pairs, int]]:
    """Each matching order with a symmetry order, and the number of automorphisms it breaks."""
    vertices = range(pattern.size)
    if pattern.is_clique and pattern.is_plain:
        # Ascending is the orientation by degree, and a clique's group is too large to list.
        yield tuple(vertices), frozenset(combinations(vertices, 2)), factorial(pattern.size)
        return
    for order in _matching_orders(pattern, vertices, greedy=True):
        group = automorphisms(pattern.reordered(order))
        for symmetry_order in _symmetry_orders(group, pattern.rooted):
            yield order, symmetry_order, len(group)


def decompositions(pattern: Pattern, *, tables: bool) -> Iterator[PlanOption]:
    """Plans that loop over a vertex cover, and count the other vertices, the tails, by formula.

    Tails are not adjacent, so their choices multiply, but two may land on one vertex. Those
    overlaps are removed in place by inclusion-exclusion, or counted apart as smaller patterns.
    """
    for tails in _independent_sets(pattern):
        cover = [vertex for vertex in range(pattern.size) if vertex not in tails]
        for order in _matching_orders(pattern, cover, greedy=False):
            ordered = pattern.reordered([*order, *tails])
            table_loops = _table_loops(ordered, len(cover))
            if table_loops is not None and (tables or not table_loops):
                yield from _formulas(ordered, len(cover), table_loops)


def _independent_sets(pattern: Pattern) -> list[tuple[int, ...]]:
    """The maximal independent sets that leave at least two loops, up to automorphism."""
    found: list[tuple[int, ...]] = []
    for size in range(pattern.size - 2, 0, -1):
        for tails in combinations(range(1 if pattern.rooted else 0, pattern.size), size):
            if any(b in pattern.neighbours[a] for a, b in combinations(tails, 2)):
                continue
            images = [{g[tail] for tail in tails} for g in automorphisms(pattern)]
            if not any(image.issubset(other) for image in images for other in found):
                found.append(tails)
    return found


def _matching_orders(
    pattern: Pattern, vertices: Iterable[int], *, greedy: bool
) -> Iterator[Permutation]:
    """Orders that stay connected if they can. Greedy ones take a best-connected vertex next."""
    members = frozenset(vertices)

    def extend(order: Permutation, group: Sequence[Permutation]) -> Iterator[Permutation]:
        links = {v: len(pattern.neighbours[v].intersection(order)) for v in members - set(order)}
        if not links:
            yield order
            return
        min_links = max(links.values()) if greedy else min(max(links.values()), 1)
        for vertex in sorted(links):
            if links[vertex] >= min_links and all(g[vertex] >= vertex for g in group):
                yield from extend((*order, vertex), [g for g in group if g[vertex] == vertex])

    group = [g for g in automorphisms(pattern) if {g[v] for v in members} == members]
    return extend((0,) if pattern.rooted else (), group)


def _symmetry_orders(group: Iterable[Permutation], rooted: bool) -> list[Pairs]:
    """Partial orders that exactly one of each set of automorphic embeddings obeys.

    Each vertex in turn is made the least (or the greatest) of its orbit, and then held fixed.
    A root is above all others.
    """
    remaining = list(group)
    pairs = set()
    for vertex in range(len(remaining[0])):
        pairs |= {(vertex, g[vertex]) for g in remaining if g[vertex] != vertex}
        remaining = [g for g in remaining if g[vertex] == vertex]
    root = frozenset((vertex, 0) for vertex in range(1, len(remaining[0])) if rooted)
    return [root | pairs, root | {(b, a) for a, b in pairs}] if pairs else [root]


def _candidate_set(
    pattern: Pattern, vertex: int, symmetry_order: Pairs, induced: bool
) -> CandidateSet:
    earlier, row = range(vertex), pattern.neighbours[vertex]
    cset = CandidateSet(
        tuple(i for i in earlier if i in row),
        tuple(i for i in earlier if induced and i not in row),
        tuple(i for i in earlier if (i, vertex) in symmetry_order),
        tuple(i for i in earlier if (vertex, i) in symmetry_order),
        label_slot(pattern, vertex),
    )
    if not pattern.directed:
        return cset
    return cset.in_rows({i: pattern.rows[i][vertex] for i in cset.adjacent})


def _tail_rows(pattern: Pattern, tails: Sequence[int]) -> dict[int, Direction]:
    """The rows that hold a vertex which stands for all these tails."""
    levels = frozenset[int]().union(*(pattern.neighbours[tail] for tail in tails))
    return {i: meet(pattern.rows[i][t] for t in tails if t in pattern.rows[i]) for i in levels}


def _can_coincide(pattern: Pattern, tails: Sequence[int]) -> bool:
    if len({pattern.label(tail) for tail in tails}) > 1:
        return False
    return not pattern.directed or all(_tail_rows(pattern, tails).values())


def _tail_set(pattern: Pattern, tails: Sequence[int]) -> CandidateSet:
    below, label = (0,) if pattern.rooted else (), label_slot(pattern, tails[0])
    if pattern.directed:
        return CandidateSet(below=below, label=label).in_rows(_tail_rows(pattern, tails))
    adjacent = frozenset[int]().union(*(pattern.neighbours[tail] for tail in tails))
    return CandidateSet(tuple(sorted(adjacent)), below=below, label=label)


def _table_loops(pattern: Pattern, depth: int) -> TableLoops | None:
    """For each loop with no earlier neighbour, the table of a tail that leads to it."""
    found = []
    for level in range(1, depth):
        row = pattern.rows[level]
        if min(row) > level:
            tables = [
                Table(_tail_set(pattern, [tail]).prefix(level - 1), reverse(row[tail]))
                for tail in row
                if tail >= depth
            ]
            best = max(tables, key=lambda table: (len(table.members.adjacent), table), default=None)
            if best is None or not best.members.adjacent:
                return None
            found.append((level, best))
    return tuple(found)


def _partitions(items: Sequence[int]) -> Iterator[Partition]:
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [[items[0]], *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], [items[0], *block], *rest[i + 1 :]]


def _formulas(pattern: Pattern, depth: int, table_loops: TableLoops) -> Iterator[PlanOption]:
    tails = range(depth, pattern.size)
    partitions = [
        blocks
        for blocks in _partitions(tails)
        if all(_can_coincide(pattern, block) for block in blocks)
    ]
    # Twins, the tails with one set, are kept distinct by a falling factorial.
    sets = {tail: _tail_set(pattern, [tail]) for tail in tails}
    factors = []
    for cset in sorted(set(sets.values())):
        twins = [tail for tail in tails if sets[tail] == cset]
        factors += [Factor(cset, 0, _weight(pattern, twins))]
        factors += [Factor(cset, taken) for taken in range(1, len(twins))]
    overlaps = tuple(
        _merge_tails(pattern, depth, blocks)
        for blocks in partitions
        if len(blocks) < len(tails)
        and all(len({sets[tail] for tail in block}) == len(block) for block in blocks)
    )
    sums = [([Product(1, tuple(factors), pattern.weights[:depth])], overlaps)]
    if overlaps:
        terms = [_inclusion_exclusion_term(pattern, depth, blocks) for blocks in partitions]
        sums.append((terms, ()))

    own_group = {g[:depth] for g in automorphisms(pattern) if max(g[:depth]) < depth}
    # The cover alone may have more symmetry. Summing the formula over it saves loops.
    groups = [own_group]
    if not table_loops and (cover_group := _cover_automorphisms(pattern, depth)) != own_group:
        groups.append(cover_group)
    for (products, rest), group in product(sums, groups):
        images, scale = (
            ([tuple(range(depth))], len(own_group)) if group == own_group else (sorted(group), 1)
        )
        summed = _sum_over_group(products, images)
        for symmetry_order in _symmetry_orders(group, pattern.rooted):
            loops = tuple(_candidate_set(pattern, v, symmetry_order, False) for v in range(depth))
            plan = SearchPlan(pattern, loops, summed, symmetry_order, table_loops=table_loops)
            yield PlanOption(plan, scale, rest)


def _merge_tails(pattern: Pattern, depth: int, blocks: Partition) -> Pattern:
    image = {tail: depth + i for i, block in enumerate(blocks) for tail in block}
    return pattern.mapped([image.get(vertex, vertex) for vertex in range(pattern.size)])


def _weight(pattern: Pattern, tails: Sequence[int]) -> int:
    return sum(pattern.weights[tail] for tail in tails) if pattern.weights else 0


def _inclusion_exclusion_term(pattern: Pattern, depth: int, blocks: Partition) -> Product:
    sign = prod((-1) ** (len(block) - 1) * factorial(len(block) - 1) for block in blocks)
    factors = (Factor(_tail_set(pattern, block), 0, _weight(pattern, block)) for block in blocks)
    return Product(sign, tuple(factors), pattern.weights[:depth])


def _cover_automorphisms(pattern: Pattern, depth: int) -> set[Permutation]:
    links = [(a, b, direction) for a, b, direction in pattern.links if b < depth]
    return {
        g
        for g in permutations(range(depth))
        if all(pattern.rows[g[a]].get(g[b]) == direction for a, b, direction in links)
        and (g[0] == 0 or not pattern.rooted)
        and all(pattern.label(v) == pattern.label(g[v]) for v in range(depth))
    }


def _sum_over_group(products: list[Product], group: Iterable[Permutation]) -> tuple[Product, ...]:
    """Every image of the products under the group, with like terms collected."""
    collected: Counter[tuple[tuple[Factor, ...], tuple[int, ...]]] = Counter()
    for term, g in product(products, group):
        factors = sorted(
            Factor(cset.in_rows({g[i]: direction for i, direction in cset.rows}), *rest)
            for cset, *rest in term.factors
        )
        weights = tuple(term.weights[g.index(level)] for level in range(len(term.weights)))
        collected[tuple(factors), weights] += term.coefficient
    return tuple(sorted((Product(c, *key) for key, c in collected.items() if c), reverse=True))
