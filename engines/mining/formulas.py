"""The pattern compiler: the cheapest combination of terms that counts a pattern."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, combinations
from math import factorial, gcd, inf

import numpy as np

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.census import CENSUS_SIZES, embeddings_by_class
from graphmill.engines.mining.costs import LOOP_COST, CostModel
from graphmill.engines.mining.cpu.cliques import CliqueSearch
from graphmill.engines.mining.pattern import (
    MAX_VERTICES,
    Pattern,
    Permutation,
    automorphisms,
    canonical,
    rootings,
    shape_name,
)
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.planner import PlanOption, decompositions, enumerations
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import (
    CensusClass,
    Pentagons,
    PivotCliques,
    Squares,
    Stars,
    Term,
    Triangles,
)
from graphmill.engines.stopping import on_stoppable_threads

Formula = dict[Term, Fraction]

_JIT_COST = 1e7  # what one more generated kernel must save to be worth compiling
# Arrows and roots break symmetries, so their formulas have more kernels, and share fewer of them.
_ASYMMETRIC_JIT_COST = 1e8
_CENSUS_JIT_COST = 3.5 * _ASYMMETRIC_JIT_COST
_PROBED_CLIQUES = range(6, 10)  # smaller ones are enumerated, larger ones pivoted
_PROBE_STRIDE = 61
_PIVOT_ROW_COST = 12.0
_MAX_MISSING_EDGES = 2  # above 5 vertices, the most missing edges whose supergraphs are planned


def combine(parts: Iterable[tuple[Fraction | int, Formula]]) -> Formula:
    total: Formula = {}
    for weight, formula in parts:
        for term, coefficient in formula.items():
            total[term] = total.get(term, Fraction()) + weight * coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient}


class PatternCompiler:
    """Formulas for one graph. Patterns compiled together share their terms.

    Inside, everything counts embeddings (one-to-one maps), for which the algebra is simplest.
    """

    def __init__(self, graph: RankedGraph, *, gpu: bool = False) -> None:
        self.graph, self.gpu = graph, gpu
        self.model = CostModel(graph, gpu=gpu)
        self.censuses: set[int] = set()  # the sizes whose directed census the job takes
        self._known: dict[tuple[Pattern, bool], Formula] = {}
        self._overlaps: dict[tuple[Pattern, ...], Formula] = {}
        self._costs: dict[Term, float] = {}

    def matches(self, pattern: Pattern, *, induced: bool, per_vertex: bool) -> Formula:
        """The number of matches, or with `per_vertex` of those that hold each vertex."""
        pattern = self._as_matched(pattern.weighted() if per_vertex else pattern, induced)
        if pattern.size in self.censuses and self._is_in_census(pattern):
            weights = embeddings_by_class(pattern, induced=induced).items()
            formula: Formula = {
                CensusClass(pattern.size, index, per_vertex): Fraction(n) for index, n in weights
            }
        elif not induced or pattern.is_clique:
            formula = self.embeddings(pattern)
        elif pattern.size > MAX_VERTICES:
            raise Refusal(f"an induced star may have at most {MAX_VERTICES - 1} leaves")
        else:
            choices = [self.embeddings(pattern, induced=True)]
            if self._supergraphs_may_pay(pattern, self._formula_cost(choices[0])):
                choices.append(self._by_inclusion_exclusion(pattern))
            formula = min(choices, key=self._formula_cost)
        return combine([(Fraction(1, _automorphism_count(pattern)), formula)])

    def consider_censuses(
        self, patterns: Iterable[Pattern], *, induced: bool, per_vertex: bool
    ) -> None:
        """Take a directed census where it costs less than the plans that it would replace."""
        plans: dict[int, Formula] = {size: {} for size in CENSUS_SIZES}
        for pattern in () if self.gpu else patterns:
            size, weighted = pattern.size, pattern.weighted() if per_vertex else pattern
            if size in self.censuses or not self._is_in_census(weighted):
                continue
            # A directed cycle's own search stays inside the strong components.
            if induced or pattern.within_components() == pattern:
                plans[size] |= self.matches(pattern, induced=induced, per_vertex=per_vertex)
                jit_cost = _ASYMMETRIC_JIT_COST if self.graph.around else _CENSUS_JIT_COST
                census = self.cost(CensusClass(size, 0, per_vertex)) + jit_cost
                if self._formula_cost(plans[size]) > census:
                    self.censuses.add(size)

    def _is_in_census(self, pattern: Pattern) -> bool:
        sizes = (3,) if pattern.weights or self.graph.around else CENSUS_SIZES
        return pattern.directed and pattern.size in sizes and not pattern.labels

    def _as_matched(self, pattern: Pattern, induced: bool) -> Pattern:
        if self.graph.around and pattern.size > MAX_VERTICES:
            raise Refusal(f"--around takes patterns of at most {MAX_VERTICES} vertices")
        return pattern.with_exact_arrows() if induced else pattern

    def motif_count(self, pattern: Pattern, *, per_vertex: bool) -> Formula:
        """Induced matches from edge-induced ones, which all motifs of one size share."""
        formula = self._by_inclusion_exclusion(pattern.weighted() if per_vertex else pattern)
        return combine([(Fraction(1, _automorphism_count(pattern)), formula)])

    def listing(self, pattern: Pattern, *, induced: bool) -> list[tuple[SearchPlan, Permutation]]:
        """Plans that bind every vertex, each with the pattern vertex of each of its levels.

        Together they meet every match once. Around some vertices there is one for each orbit.
        """
        pattern = self._as_matched(pattern, induced).within_components()
        parts = rootings(pattern) if self.graph.around else [(pattern, tuple(range(pattern.size)))]
        searches = []
        for part, vertices in parts:
            options = enumerations(part, induced=induced and not part.is_clique, listing=True)
            best = min(options, key=lambda option: self.model.cost(option.plan))
            searches.append((best.plan, tuple(vertices[v] for v in best.order)))
        return searches

    def cost(self, term: Term) -> float:
        if term not in self._costs:
            self._costs[term] = self._estimate(term)
        return self._costs[term]

    def _estimate(self, term: Term) -> float:
        stats = self.graph.stats
        match term:
            case SearchPlan():
                return self.model.cost(term)
            case Stars():
                return stats.edges if term.per_vertex else stats.vertices
            case Triangles():
                return stats.edges * (LOOP_COST + stats.mean_out_degree / 2) * (1 + term.per_vertex)
            case Squares():
                return stats.edges * (LOOP_COST + stats.lower_degree) * (1 + term.per_vertex)
            case Pentagons():
                return stats.edges * stats.lower_degree * (LOOP_COST + stats.mean_out_degree) / 4
            case PivotCliques():
                return stats.edges * (LOOP_COST + stats.mean_out_degree**2 * _PIVOT_ROW_COST)
            case CensusClass() if around := self.graph.around:
                rows = map(self.graph.row, range(stats.vertices - around, stats.vertices))
                return LOOP_COST * sum(float(self.graph.degrees[row].sum()) for row in rows)
            case CensusClass(size=3):
                return 2 * self._estimate(Triangles(term.per_vertex))
            case CensusClass():
                cliques = self.graph.common_neighbours / 3 * (LOOP_COST + stats.mean_out_degree)
                return stats.edges * (6 * LOOP_COST + 5 * stats.lower_degree + cliques)
        raise TypeError(f"no cost is known for {term}")

    def _formula_cost(self, terms: Iterable[Term]) -> float:
        return sum(self.cost(term) + _jit_cost(term) for term in terms)

    def _supergraphs_may_pay(self, pattern: Pattern, search_cost: float) -> bool:
        """Whether they are worth planning, as another way to count an induced pattern."""
        missing = len(pattern.missing_edges)
        if pattern.size > 5 and missing > _MAX_MISSING_EDGES:
            return False
        if pattern.directed or self.graph.around:
            supergraphs = (1 << missing) / len(automorphisms(pattern))
            return search_cost > supergraphs * _ASYMMETRIC_JIT_COST
        return True

    def _by_inclusion_exclusion(self, pattern: Pattern) -> Formula:
        """Induced embeddings, by inclusion-exclusion over the edges that must be absent."""
        missing = pattern.missing_edges
        signs: Counter[Pattern] = Counter()
        for added in range(len(missing) + 1):
            for extra in combinations(missing, added):
                signs[canonical(pattern.with_edges(extra))] += (-1) ** added
        return combine((sign, self.embeddings(denser)) for denser, sign in signs.items())

    def embeddings(self, pattern: Pattern, induced: bool = False) -> Formula:
        scale, pattern = _symmetrise_weights(pattern.within_components())
        if self.graph.around and not pattern.rooted:
            return combine([(scale, self._by_roots(pattern, induced))])
        leaves, has_unit_weights = pattern.size - 1, sum(pattern.weights) <= pattern.size
        direction = pattern.fan_direction
        if direction and has_unit_weights and not (induced or pattern.labels or pattern.rooted):
            return {Stars(leaves, bool(pattern.weights), direction): scale * factorial(leaves)}
        pattern = canonical(pattern)
        key = (pattern, induced)
        if key not in self._known:
            dedicated = (
                self._dedicated_kernel(pattern) if pattern.is_plain and not induced else None
            )
            self._known[key] = dedicated or self._cheapest(pattern, induced)
        return combine([(scale, self._known[key])])

    def _by_roots(self, pattern: Pattern, induced: bool) -> Formula:
        """Embeddings, split by the pattern vertex that maps to the highest-ranked vertex."""
        symmetries = len(automorphisms(pattern))
        return combine(
            (symmetries // len(automorphisms(rooted)), self.embeddings(rooted, induced))
            for rooted, _ in rootings(pattern)
        )

    def candidate_formulas(self, pattern: Pattern, induced: bool = False) -> Iterator[Formula]:
        """Every formula that the planner offers for a pattern's embeddings."""
        yield from (self._formula(option) for option in self._options(pattern, induced))
        if _splits_by_root(pattern):
            yield self._by_roots(pattern, induced)

    def _cheapest(self, pattern: Pattern, induced: bool) -> Formula:
        """The cheapest candidate. Only a plan that can still win has its overlaps planned."""
        options = list(self._options(pattern, induced))
        formulas = (
            {len(options): self._by_roots(pattern, induced)} if _splits_by_root(pattern) else {}
        )
        least = min(map(self._formula_cost, formulas.values()), default=inf)
        own_costs = [self._formula_cost([option.plan]) for option in options]
        for i in sorted(range(len(options)), key=own_costs.__getitem__):
            if own_costs[i] > least:
                break
            formulas[i] = self._formula(options[i])
            least = min(least, self._formula_cost(formulas[i]))
        return min((formulas[i] for i in sorted(formulas)), key=self._formula_cost)

    def _options(self, pattern: Pattern, induced: bool) -> Iterator[PlanOption]:
        options: Iterable[PlanOption] = enumerations(pattern, induced=induced)
        if not induced and not pattern.is_clique:
            options = chain(options, decompositions(pattern, tables=not self.gpu))
        for option in options:
            yield from (replace(option, plan=plan) for plan in self.model.variants(option.plan))

    def _formula(self, option: PlanOption) -> Formula:
        if option.overlaps not in self._overlaps:
            parts = ((-1, self.embeddings(overlap)) for overlap in option.overlaps)
            self._overlaps[option.overlaps] = combine(parts)
        return {option.plan: Fraction(option.scale), **self._overlaps[option.overlaps]}

    def _dedicated_kernel(self, pattern: Pattern) -> Formula | None:
        """A dedicated kernel, where one beats every plan."""
        size, per_vertex = pattern.size, bool(pattern.weights)
        if pattern.is_clique and size == 3 and not self.gpu:
            return {Triangles(per_vertex): Fraction(6)}
        if pattern.is_clique and self._should_pivot(size, per_vertex):
            return {PivotCliques(size, per_vertex): Fraction(factorial(size))}
        if size == 4 and shape_name(pattern) == "4-cycle":
            return {Squares(per_vertex): Fraction(4 if per_vertex else 8)}
        if size == 5 and shape_name(pattern) == "pentagon" and not (per_vertex or self.gpu):
            return {Pentagons(): Fraction(10)}
        return None

    def _should_pivot(self, size: int, per_vertex: bool) -> bool:
        """Estimate both methods' costs by counting (size − 1)-cliques from a sample of roots.

        Enumeration takes a step for each clique that the probe counts.
        """
        if size not in _PROBED_CLIQUES:
            return size > _PROBED_CLIQUES[-1]
        probe = CliqueSearch(self.graph, size - 1)
        roots = np.arange(0, self.graph.vertices, _PROBE_STRIDE, dtype=np.uint32)
        (cliques,) = on_stoppable_threads(lambda _: probe.count(roots, np.empty(0, np.int64)))
        steps = cliques * (size if per_vertex else 1)
        return probe.work * _PIVOT_ROW_COST < steps


def _jit_cost(term: Term) -> float:
    if not isinstance(term, SearchPlan):
        return 0
    return _ASYMMETRIC_JIT_COST if term.pattern.directed or term.pattern.rooted else _JIT_COST


def _splits_by_root(pattern: Pattern) -> bool:
    """Arrows cost a cycle the symmetry that keeps its search from passing through hubs."""
    return pattern.directed and pattern.is_cycle and not pattern.rooted


def _symmetrise_weights(pattern: Pattern) -> tuple[Fraction, Pattern]:
    """Equivalent weights that every symmetry keeps, in lowest terms, and their common factor."""
    if not pattern.weights:
        return Fraction(1), pattern
    if len(set(pattern.weights)) == 1:
        return Fraction(pattern.weights[0]), pattern.weighted()
    group = automorphisms(pattern)
    sums = [sum(pattern.weights[g[vertex]] for g in group) for vertex in range(pattern.size)]
    unit = gcd(*sums)
    return Fraction(unit, len(group)), replace(pattern, weights=tuple(n // unit for n in sums))


def _automorphism_count(pattern: Pattern) -> int:
    if pattern.is_plain and pattern.is_clique:
        return factorial(pattern.size)
    if pattern.size > MAX_VERTICES:  # a star or a fan
        return factorial(pattern.size - 1)
    return len(automorphisms(pattern))
