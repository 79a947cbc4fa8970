"""The cost model: about how many simple operations a plan takes on a graph.

Degrees follow a random graph with the same degree sequence, in which a vertex already known to
have k neighbours expects moment(k + 1) / moment(k) of them. Intersections follow the measured
number of triangles on an edge, which such a graph would miss.
"""

from collections.abc import Iterator
from dataclasses import replace

from graphmill.engines.mining.plan import NO_LABEL, Plan, Where
from graphmill.engines.mining.ranked import RankedGraph

LOOP_COST = 16.0  # entering a loop of unknown length: a cache miss or a mispredicted exit
MAX_LOCAL = 1 << 14  # keeps a neighbourhood's bit matrix within 32 MiB
_MAX_MASK_WORDS = 1 << 24  # 128 MiB a table
_FURTHER_ROW = 0.5  # the share of an intersection that one more row keeps
_DISTINCT_ENDS = 0.5  # the share of paths that reach a new vertex


class CostModel:
    def __init__(self, graph: RankedGraph, *, gpu: bool) -> None:
        self.graph, self.profile, self.gpu = graph, graph.profile, gpu

    def variants(self, plan: Plan) -> Iterator[Plan]:
        """The ways to run a plan here: by lists, with tables where they pay, or by bitmaps."""
        degree = self.profile.max_degree
        if sum(abs(p.coefficient) * degree ** len(p.factors) for p in plan.products) >= 2**63:
            if 2 * int(self.profile.edges) * degree ** (plan.pattern.size - 2) >= 2**128:
                return
            plan = replace(plan, wide=True)
        if self.gpu:
            yield plan
            return
        yield (tabled := self._with_tables(plan))
        if (masked := self._with_masks(tabled)).masked:
            yield masked
        width = self.profile.max_higher if plan.upward else degree
        hub = all(0 in where.joined for where in (*plan.loops[1:], *plan.sizes))
        if hub and plan.pattern.size > 3 and width <= MAX_LOCAL and not plan.listing:
            yield replace(plan, local=True)

    def cost(self, plan: Plan) -> float:
        visits = self._visits(plan)
        total = sum(visits) * 2 + sum(visits[:-1]) * LOOP_COST
        total += visits[-1] * sum(len(product.factors) for product in plan.products)
        for where in plan.sizes if plan.per_vertex else ():
            if not (where.is_row or where in plan.tabled):
                total += visits[where.ready] * self._size(plan, where, where.ready + 1)
        if plan.local:
            return total + self._bitmap_cost(plan, visits)
        if self.gpu:
            sets = {*plan.chained, *plan.sizes}
            return total + sum(visits[w.ready] * self._scan(plan, w) for w in sets)
        total += sum(visits[where.ready] * self._scan(plan, where) for where in plan.scanned)
        total += sum(visits[where.ready] * self._masked(plan, where) for where in plan.masked)
        total += sum(2 * self._table_cost(plan, where, visits) for where in plan.masks)
        for level in plan.marked:
            total += visits[level] * 2 * (self._degree(plan, level) + LOOP_COST)
        return total + sum(self._table_cost(plan, where, visits) for where in plan.tables)

    def _with_tables(self, plan: Plan) -> Plan:
        visits = self._visits(plan)
        built = {where for _, where in plan.reached}
        able = [w for w in plan.sizes if len(w.joined) > 1 and not (w.apart or w.bounded)]
        built |= {
            w.parent
            for w in able
            if self._table_cost(plan, w.parent, visits) < visits[w.ready] * self._scan(plan, w)
        }
        return replace(plan, tabled=frozenset(w for w in able if w.parent in built))

    def _with_masks(self, plan: Plan) -> Plan:
        """Credits are paid by scanning marks, so only totals and listings use masks."""
        if plan.per_vertex or self.profile.mask_words > _MAX_MASK_WORDS:
            return plan
        visits, savings = self._visits(plan), {}
        for where in sorted(plan.scanned):
            first = where.joined[0]
            if len(where.joined) > 1 and all(i <= first for i in where.above + where.below):
                saving = self._scan(plan, where) - self._masked(plan, where)
                savings[where] = visits[where.ready] * saving
        masked = set()
        for universe in {where.universe for where in savings}:
            served = [w for w, saving in savings.items() if w.universe == universe and saving > 0]
            if sum(savings[w] for w in served) > 2 * self._table_cost(plan, universe, visits):
                masked.update(served)
        return replace(plan, masked=frozenset(masked))

    def _masked(self, plan: Plan, where: Where) -> float:
        words = 1 + self._size(plan, where.universe, where.ready + 1) / 64
        if where in plan.stored:
            return words * LOOP_COST / 2 + self._size(plan, where, where.ready + 1)
        return 4 + words * len(where.joined)

    def _visits(self, plan: Plan) -> list[float]:
        """How often the body of each loop runs."""
        visits = [self.profile.vertices * self._share(plan, plan.loops[0])]
        reached = dict(plan.reached)
        for level, where in enumerate(plan.loops[1:], 1):
            if level in reached:
                paths = self._size(plan, reached[level], level) * self._expected(1)
                size = min(paths * _DISTINCT_ENDS, self.profile.vertices) * self._share(plan, where)
                size /= 1 + len(where.above + where.below)
            else:
                size = self._size(plan, where, level)
            visits.append(visits[-1] * size)
        return visits

    def _expected(self, known: int) -> float:
        moments = self.profile.moments
        return moments[known + 1] / max(moments[known], 1)

    def _degree(self, plan: Plan, level: int, depth: int | None = None) -> float:
        """The degree of the vertex at a level, given the loops before `depth`."""
        bound = range(level + 1 if depth is None else depth)
        known = sum(i in plan.pattern.neighbours[level] for i in bound)
        known += any(level == i or (i in bound and level in w.joined) for i, w in plan.reached)
        degree = self._expected(known)
        if any((level, i) in plan.ascending for i in bound):
            return degree * self.profile.lower_degree / max(self._expected(1), 1)
        return degree * (1.5 if any((i, level) in plan.ascending for i in bound) else 1)

    def _share(self, plan: Plan, where: Where) -> float:
        if where.label == NO_LABEL:
            return 1.0
        code, shares = plan.pattern.labels[where.label], self.profile.label_shares
        return shares[code] if code < len(shares) else 0.0

    def _size(self, plan: Plan, where: Where, depth: int) -> float:
        if len(where.joined) == 1:
            size = self._degree(plan, where.joined[0], depth)
        else:
            common = self.graph.common_neighbours
            rows = plan.pattern.neighbours
            # Vertices that share a bound neighbour have at least that one in common.
            size = common + any(len(rows[i] & set(where.joined)) > 1 for i in range(depth)) * 0.5
            size *= _FURTHER_ROW ** (len(where.joined) - 2) * (depth / 2) ** 0.5
        return size * self._share(plan, where) / (1 + len(where.above + where.below))

    def _scan(self, plan: Plan, where: Where) -> float:
        if where.is_range:
            return LOOP_COST * where.bounded
        if where != where.hoisted:
            return LOOP_COST + self._size(plan, where.hoisted, where.ready + 1)
        row = where.joined[-1]
        if row in where.above:
            return LOOP_COST + self.profile.higher
        length = self._degree(plan, row) / (1 + where.bounded)
        return LOOP_COST * (1 + where.bounded) + length

    def _table_cost(self, plan: Plan, where: Where, visits: list[float]) -> float:
        members = visits[where.ready] * self._size(plan, where, where.ready + 1)
        return members * (LOOP_COST + 2.5 * self._expected(len(where.joined)))

    def _bitmap_cost(self, plan: Plan, visits: list[float]) -> float:
        width = self.profile.higher if plan.upward else self._expected(2)
        rows = self.profile.edges * (1 if plan.upward else 2)
        total = rows * (2 * LOOP_COST + 2 * self.profile.higher + width / 64)
        sets = {*plan.chained, *plan.sizes}
        return total + sum(visits[where.ready] for where in sets) * (2 + width / 64)
