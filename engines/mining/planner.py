"""Every sensible plan for a pattern: matching orders, broken symmetries and counting formulas."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product
from math import factorial, prod

from graphmill.engines.mining.pattern import Pattern, Permutation, automorphisms
from graphmill.engines.mining.plan import Factor, Plan, Product, Where, label_slot

Partition = list[list[int]]
Pairs = frozenset[tuple[int, int]]


@dataclass(frozen=True)
class Option:
    """Embeddings of a pattern = `scale` × the plan's sum − the embeddings of each of `overlaps`."""

    plan: Plan
    scale: int
    overlaps: tuple[Pattern, ...] = ()
    order: Permutation = ()  # of an enumeration: the pattern vertex at each level


def enumerations(
    pattern: Pattern, *, induced: bool = False, listing: bool = False
) -> Iterator[Option]:
    """Plans that meet each match once, and count or list the last vertex."""
    depth = pattern.size if listing else max(pattern.size - 1, 2)
    for order, ascending, symmetries in _broken_orders(pattern):
        ordered = pattern.reordered(order)
        sets = [_candidates(ordered, v, ascending, induced) for v in range(pattern.size)]
        last = tuple(Factor(where, 0, sum(ordered.weights[depth:])) for where in sets[depth:])
        products = (Product(1, last, ordered.weights[:depth]),)
        plan = Plan(ordered, tuple(sets[:depth]), products, ascending, induced, listing=listing)
        yield Option(plan, symmetries, order=order)


def _broken_orders(pattern: Pattern) -> Iterator[tuple[Permutation, Pairs, int]]:
    """Matching orders, each with bounds on its vertices and the symmetries that they break."""
    vertices = range(pattern.size)
    if pattern.is_clique and not pattern.labels:
        # Ascending is the orientation by degree, and a clique's group is too large to list.
        yield tuple(vertices), frozenset(combinations(vertices, 2)), factorial(pattern.size)
        return
    for order in _orders(pattern, vertices, greedy=True):
        group = automorphisms(pattern.reordered(order))
        for ascending in _symmetry_orders(group):
            yield order, ascending, len(group)


def decompositions(pattern: Pattern, *, tables: bool) -> Iterator[Option]:
    """Plans that loop over a vertex cover, and count the other vertices, the tails, by formula.

    Tails are not adjacent, so their choices multiply, but two may land on one vertex. Those
    overlaps are removed in place by inclusion-exclusion, or counted apart as smaller patterns.
    """
    for tails in _independent_sets(pattern):
        cover = [vertex for vertex in range(pattern.size) if vertex not in tails]
        for order in _orders(pattern, cover, greedy=False):
            ordered = pattern.reordered([*order, *tails])
            reached = _reached(ordered, len(cover))
            if reached is not None and (tables or not reached):
                yield from _formulas(ordered, len(cover), reached)


def _independent_sets(pattern: Pattern) -> list[tuple[int, ...]]:
    """The maximal ones that leave two loops, one of each symmetric kind."""
    found: list[tuple[int, ...]] = []
    for size in range(pattern.size - 2, 0, -1):
        for tails in combinations(range(pattern.size), size):
            if any(b in pattern.neighbours[a] for a, b in combinations(tails, 2)):
                continue
            images = [{g[tail] for tail in tails} for g in automorphisms(pattern)]
            if not any(image.issubset(other) for image in images for other in found):
                found.append(tails)
    return found


def _orders(pattern: Pattern, vertices: Iterable[int], *, greedy: bool) -> Iterator[Permutation]:
    """Orders that stay connected if they can. Greedy ones take a best-connected vertex next."""
    members = frozenset(vertices)

    def extend(order: Permutation, group: Sequence[Permutation]) -> Iterator[Permutation]:
        links = {v: len(pattern.neighbours[v].intersection(order)) for v in members - set(order)}
        if not links:
            yield order
            return
        least = max(links.values()) if greedy else min(max(links.values()), 1)
        for vertex in sorted(links):
            if links[vertex] >= least and all(g[vertex] >= vertex for g in group):
                yield from extend((*order, vertex), [g for g in group if g[vertex] == vertex])

    return extend((), [g for g in automorphisms(pattern) if {g[v] for v in members} == members])


def _symmetry_orders(group: Iterable[Permutation]) -> list[Pairs]:
    """Orderings that exactly one of each symmetric set of embeddings obeys.

    Each vertex in turn is made the least (or the greatest) of its orbit, and then held fixed.
    """
    remaining = list(group)
    pairs = set()
    for vertex in range(len(remaining[0])):
        pairs |= {(vertex, g[vertex]) for g in remaining if g[vertex] != vertex}
        remaining = [g for g in remaining if g[vertex] == vertex]
    return [frozenset(pairs), frozenset((b, a) for a, b in pairs)][: 2 if pairs else 1]


def _candidates(pattern: Pattern, vertex: int, ascending: Pairs, induced: bool) -> Where:
    earlier, row = range(vertex), pattern.neighbours[vertex]
    return Where(
        tuple(i for i in earlier if i in row),
        tuple(i for i in earlier if induced and i not in row),
        tuple(i for i in earlier if (i, vertex) in ascending),
        tuple(i for i in earlier if (vertex, i) in ascending),
        label_slot(pattern, vertex),
    )


def _tail_set(pattern: Pattern, tails: Sequence[int]) -> Where:
    joined = frozenset[int]().union(*(pattern.neighbours[tail] for tail in tails))
    return Where(tuple(sorted(joined)), label=label_slot(pattern, tails[0]))


def _reached(pattern: Pattern, depth: int) -> tuple[tuple[int, Where], ...] | None:
    """For each loop with no earlier neighbour, the set of a tail that leads to it."""
    found = []
    for level in range(1, depth):
        row = pattern.neighbours[level]
        if min(row) > level:
            sets = [_tail_set(pattern, [tail]).known_at(level - 1) for tail in row if tail >= depth]
            best = max(sets, key=lambda where: (len(where.joined), where), default=Where())
            if not best.joined:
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


def _formulas(
    pattern: Pattern, depth: int, reached: tuple[tuple[int, Where], ...]
) -> Iterator[Option]:
    tails = range(depth, pattern.size)
    partitions = [
        blocks
        for blocks in _partitions(tails)
        if all(len({pattern.label(tail) for tail in block}) == 1 for block in blocks)
    ]
    # Twins, the tails with one set, are kept distinct by a falling factorial.
    sets = {tail: _tail_set(pattern, [tail]) for tail in tails}
    factors = []
    for where in sorted(set(sets.values())):
        twins = [tail for tail in tails if sets[tail] == where]
        factors += [Factor(where, 0, _weight(pattern, twins))]
        factors += [Factor(where, taken) for taken in range(1, len(twins))]
    overlaps = tuple(
        _merged(pattern, depth, blocks)
        for blocks in partitions
        if len(blocks) < len(tails)
        and all(len({sets[tail] for tail in block}) == len(block) for block in blocks)
    )
    sums = [([Product(1, tuple(factors), pattern.weights[:depth])], overlaps)]
    if overlaps:
        sums.append(([_moebius(pattern, depth, blocks) for blocks in partitions], ()))

    own = {g[:depth] for g in automorphisms(pattern) if max(g[:depth]) < depth}
    # The cover alone may have more symmetry. Summing the formula over it saves loops.
    groups = [own] if reached else [own, _cover_automorphisms(pattern, depth)]
    for (products, rest), group in product(sums, groups[: 1 + (groups[-1] != own)]):
        images, scale = ([tuple(range(depth))], len(own)) if group == own else (sorted(group), 1)
        summed = _summed(products, images)
        for ascending in _symmetry_orders(group):
            loops = tuple(_candidates(pattern, v, ascending, False) for v in range(depth))
            yield Option(Plan(pattern, loops, summed, ascending, reached=reached), scale, rest)


def _merged(pattern: Pattern, depth: int, blocks: Partition) -> Pattern:
    image = {tail: depth + i for i, block in enumerate(blocks) for tail in block}
    return pattern.mapped([image.get(vertex, vertex) for vertex in range(pattern.size)])


def _weight(pattern: Pattern, tails: Sequence[int]) -> int:
    return sum(pattern.weights[tail] for tail in tails) if pattern.weights else 0


def _moebius(pattern: Pattern, depth: int, blocks: Partition) -> Product:
    sign = prod((-1) ** (len(block) - 1) * factorial(len(block) - 1) for block in blocks)
    factors = (Factor(_tail_set(pattern, block), 0, _weight(pattern, block)) for block in blocks)
    return Product(sign, tuple(factors), pattern.weights[:depth])


def _cover_automorphisms(pattern: Pattern, depth: int) -> set[Permutation]:
    edges = [(a, b) for a, b in pattern.edges if b < depth]
    return {
        g
        for g in permutations(range(depth))
        if all(g[b] in pattern.neighbours[g[a]] for a, b in edges)
        and all(pattern.label(v) == pattern.label(g[v]) for v in range(depth))
    }


def _summed(products: list[Product], group: Iterable[Permutation]) -> tuple[Product, ...]:
    """Every image of the products under the group, with like ones collected."""
    collected: Counter[tuple[tuple[Factor, ...], tuple[int, ...]]] = Counter()
    for term, g in product(products, group):
        factors = sorted(
            Factor(Where(tuple(sorted(g[i] for i in where.joined)), label=where.label), *rest)
            for where, *rest in term.factors
        )
        weights = tuple(term.weights[g.index(level)] for level in range(len(term.weights)))
        collected[tuple(factors), weights] += term.coefficient
    return tuple(sorted((Product(c, *key) for key, c in collected.items() if c), reverse=True))
