"""The cost model: about how many simple operations a plan takes on a graph.

Degrees follow a random graph with the same degree sequence, in which a vertex already known to
have k neighbours expects moment(k + 1) / moment(k) of them. Intersections follow the measured
number of triangles on an edge, which such a graph would miss.
"""

from collections.abc import Iterator
from dataclasses import replace

from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, SearchPlan
from graphmill.engines.mining.ranked import RankedGraph

LOOP_COST = 16.0  # entering a loop of unknown length: a cache miss or a mispredicted exit
MAX_LOCAL = 1 << 14  # keeps a neighbourhood's bit matrix within 32 MiB
_MAX_MASK_WORDS = 1 << 24  # 128 MiB per table
_INTERSECTION_SELECTIVITY = 0.5  # the share of an intersection that one more row keeps
_DISTINCT_ENDS = 0.5  # the share of paths that reach a new vertex


class CostModel:
    def __init__(self, graph: RankedGraph, *, gpu: bool) -> None:
        self.graph, self.stats, self.gpu = graph, graph.stats, gpu

    def variants(self, plan: SearchPlan) -> Iterator[SearchPlan]:
        """The ways to run a plan here: by lists, with tables where they pay, or by bitmaps."""
        degree = self.stats.max_degree
        if sum(abs(p.coefficient) * degree ** len(p.factors) for p in plan.products) >= 2**63:
            if 2 * int(self.stats.edges) * degree ** (plan.pattern.size - 2) >= 2**128:
                return
            plan = replace(plan, int128=True)
        if self.gpu:
            yield plan
            return
        yield (tabled := self._with_tables(plan))
        if (masked := self._with_masks(tabled)).masked:
            yield masked
        width = self.stats.max_out_degree if plan.root_is_lowest else degree
        hub = all(0 in cset.adjacent for cset in (*plan.loops[1:], *plan.counted_sets))
        if hub and plan.pattern.size > 3 and width <= MAX_LOCAL and not plan.listing:
            yield replace(plan, local_graph=True)

    def cost(self, plan: SearchPlan) -> float:
        visits = self._visits(plan)
        total = sum(visits) * 2 + sum(visits[:-1]) * LOOP_COST
        total += visits[-1] * sum(len(product.factors) for product in plan.products)
        for cset in plan.counted_sets:
            if plan.per_vertex and not (cset.is_row or cset in plan.tabled):
                total += visits[cset.level] * self._size(plan, cset, cset.level + 1)
        if plan.local_graph:
            return total + self._bitmap_cost(plan, visits)
        if self.gpu:
            sets = {*plan.gpu_buffers, *plan.counted_sets}
            return total + sum(visits[s.level] * self._scan_cost(plan, s) for s in sets)
        total += sum(visits[cset.level] * self._scan_cost(plan, cset) for cset in plan.scanned)
        total += sum(visits[cset.level] * self._mask_cost(plan, cset) for cset in plan.masked)
        total += sum(2 * self._table_cost(plan, cset, visits) for cset in plan.masks)
        for level in plan.marked_levels:
            total += visits[level] * 2 * (self._degree(plan, level) + LOOP_COST)
        return total + sum(self._table_cost(plan, cset, visits) for cset in plan.tables)

    def _with_tables(self, plan: SearchPlan) -> SearchPlan:
        visits = self._visits(plan)
        built = {cset for _, cset in plan.table_loops}
        eligible = [
            s
            for s in plan.counted_sets
            if len(s.adjacent) > 1 and not (s.non_adjacent or s.bounded)
        ]
        built |= {
            s.parent
            for s in eligible
            if self._table_cost(plan, s.parent, visits) < visits[s.level] * self._scan_cost(plan, s)
        }
        return replace(plan, tabled=frozenset(s for s in eligible if s.parent in built))

    def _with_masks(self, plan: SearchPlan) -> SearchPlan:
        """Vertex counts are flushed by scanning marks, so only totals and listings use masks."""
        if plan.per_vertex or self.stats.mask_words > _MAX_MASK_WORDS:
            return plan
        visits, savings = self._visits(plan), {}
        for cset in sorted(plan.scanned):
            first = cset.adjacent[0]
            if len(cset.adjacent) > 1 and all(i <= first for i in cset.above + cset.below):
                saving = self._scan_cost(plan, cset) - self._mask_cost(plan, cset)
                savings[cset] = visits[cset.level] * saving
        masked = set()
        for universe in {cset.universe for cset in savings}:
            served = [s for s, saving in savings.items() if s.universe == universe and saving > 0]
            if sum(savings[s] for s in served) > 2 * self._table_cost(plan, universe, visits):
                masked.update(served)
        return replace(plan, masked=frozenset(masked))

    def _mask_cost(self, plan: SearchPlan, cset: CandidateSet) -> float:
        words = 1 + self._size(plan, cset.universe, cset.level + 1) / 64
        if cset in plan.cpu_buffers:
            return words * LOOP_COST / 2 + self._size(plan, cset, cset.level + 1)
        return 4 + words * len(cset.adjacent)

    def _visits(self, plan: SearchPlan) -> list[float]:
        """How often the body of each loop runs."""
        visits = [self.stats.vertices * self._label_share(plan, plan.loops[0])]
        table_loops = dict(plan.table_loops)
        for level, cset in enumerate(plan.loops[1:], 1):
            if level in table_loops:
                paths = self._size(plan, table_loops[level], level) * self._expected_degree(1)
                size = min(paths * _DISTINCT_ENDS, self.stats.vertices)
                size *= self._label_share(plan, cset)
                size /= 1 + len(cset.above + cset.below)
            else:
                size = self._size(plan, cset, level)
            visits.append(visits[-1] * size)
        return visits

    def _expected_degree(self, known: int) -> float:
        moments = self.stats.moments
        return moments[known + 1] / max(moments[known], 1)

    def _degree(self, plan: SearchPlan, level: int, depth: int | None = None) -> float:
        """The degree of the vertex at a level, given the loops before `depth`."""
        bound = range(level + 1 if depth is None else depth)
        known = sum(i in plan.pattern.neighbours[level] for i in bound)
        known += any(
            level == i or (i in bound and level in s.adjacent) for i, s in plan.table_loops
        )
        degree = self._expected_degree(known)
        if any((level, i) in plan.symmetry_order for i in bound):
            return degree * self.stats.lower_degree / max(self._expected_degree(1), 1)
        return degree * (1.5 if any((i, level) in plan.symmetry_order for i in bound) else 1)

    def _label_share(self, plan: SearchPlan, cset: CandidateSet) -> float:
        if cset.label == NO_LABEL:
            return 1.0
        code, shares = plan.pattern.labels[cset.label], self.stats.label_shares
        return shares[code] if code < len(shares) else 0.0

    def _size(self, plan: SearchPlan, cset: CandidateSet, depth: int) -> float:
        if len(cset.adjacent) == 1:
            size = self._degree(plan, cset.adjacent[0], depth)
        else:
            rows = plan.pattern.neighbours
            # Vertices that share a bound neighbour have at least that one in common.
            shared = any(len(rows[i] & set(cset.adjacent)) > 1 for i in range(depth))
            size = self.graph.common_neighbours + (0.5 if shared else 0)
            size *= _INTERSECTION_SELECTIVITY ** (len(cset.adjacent) - 2) * (depth / 2) ** 0.5
        return size * self._label_share(plan, cset) / (1 + len(cset.above + cset.below))

    def _scan_cost(self, plan: SearchPlan, cset: CandidateSet) -> float:
        if cset.is_range:
            return LOOP_COST if cset.bounded else 0.0
        if cset != cset.hoisted:
            return LOOP_COST + self._size(plan, cset.hoisted, cset.level + 1)
        row = cset.adjacent[-1]
        if row in cset.above:
            return LOOP_COST + self.stats.mean_out_degree
        degree = self._degree(plan, row)
        return 2 * LOOP_COST + degree / 2 if cset.bounded else LOOP_COST + degree

    def _table_cost(self, plan: SearchPlan, cset: CandidateSet, visits: list[float]) -> float:
        members = visits[cset.level] * self._size(plan, cset, cset.level + 1)
        return members * (LOOP_COST + 2.5 * self._expected_degree(len(cset.adjacent)))

    def _bitmap_cost(self, plan: SearchPlan, visits: list[float]) -> float:
        width = self.stats.mean_out_degree if plan.root_is_lowest else self._expected_degree(2)
        rows = self.stats.edges * (1 if plan.root_is_lowest else 2)
        total = rows * (2 * LOOP_COST + 2 * self.stats.mean_out_degree + width / 64)
        sets = {*plan.gpu_buffers, *plan.counted_sets}
        return total + sum(visits[cset.level] for cset in sets) * (2 + width / 64)
