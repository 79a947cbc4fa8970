"""The cost model: about how many simple operations a plan takes on a graph.

Degrees follow a random graph with the same degree sequence, in which a vertex already known to
have k neighbours expects moment(k + 1) / moment(k) of them. Intersections follow the measured
number of triangles on an edge, which such a graph would miss. With arrows, the moments are those
of the degrees in each direction, and an intersection keeps each direction's share of the edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.directions import ANY, Direction, reverse
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, Row, SearchPlan, Table
from graphmill.engines.mining.ranked import RankedGraph

LOOP_COST = 16.0  # entering a loop of unknown length: a cache miss or a mispredicted exit
MAX_LOCAL = 1 << 14  # keeps a neighbourhood's bit matrix within 32 MiB
MAX_GPU_LOCAL = 480  # and within the 48 KiB of shared memory that a thread block gets
_MAX_MASK_WORDS = 1 << 24  # 128 MiB per table
_INTERSECTION_SELECTIVITY = 0.5  # the share of an intersection that one more row keeps
_DISTINCT_ENDS = 0.5  # the share of paths that reach a new vertex
_SAMPLED_VERTICES = 4096  # for directed moments: this many hubs, and as many of the rest


def wide_enough(plan: SearchPlan, graph: RankedGraph) -> SearchPlan | None:
    """The plan with sums that cannot wrap on this graph, or None if 128 bits are too few."""
    degree = graph.stats.max_degree
    if sum(abs(p.coefficient) * degree ** len(p.factors) for p in plan.products) < 2**63:
        return plan
    if 2 * int(graph.stats.edges) * degree ** (plan.pattern.size - 2) >= 2**128:
        return None
    return replace(plan, int128=True)


class CostModel:
    def __init__(self, graph: RankedGraph, *, gpu: bool) -> None:
        self.graph, self.stats, self.gpu = graph, graph.stats, gpu
        self._moments: dict[tuple[Direction, ...], float] = {}
        self._wide_shares: dict[tuple[bool, int], float] = {}

    def variants(self, plan: SearchPlan) -> Iterator[SearchPlan]:
        """The ways to run a plan here: by lists, with tables where they pay, or by bitmaps."""
        if (wide := wide_enough(plan, self.graph)) is None:
            return
        plan = wide
        if self.gpu:
            yield plan
        else:
            yield (tabled := self._with_tables(plan))
            if (masked := self._with_masks(tabled)).masked:
                yield masked
        if plan.pattern.directed or plan.pattern.rooted:
            return
        # A GPU searches by lists from the roots that do not fit.
        fits = self.gpu or self.stats.widest(plan.root_is_lowest) <= MAX_LOCAL
        hub = all(0 in cset.adjacent for cset in (*plan.loops[1:], *plan.counted_sets))
        if hub and plan.pattern.size > 3 and fits and not plan.listing:
            yield replace(plan, local_graph=True)

    def cost(self, plan: SearchPlan) -> float:
        visits = self._visits(plan)
        total = sum(visits) * 2 + sum(visits[:-1]) * LOOP_COST
        total += visits[-1] * sum(len(product.factors) for product in plan.products)
        for cset in plan.counted_sets:
            if plan.per_vertex and not (cset.is_row or cset in plan.tabled):
                total += visits[cset.level] * self._size(plan, cset, cset.level + 1)
        if self.gpu:
            sets = {*plan.gpu_buffers, *plan.counted_sets}
            by_lists = sum(visits[s.level] * self._scan_cost(plan, s) for s in sets)
            if not plan.local_graph:
                return total + by_lists
            wide = self._wide_share(plan)
            return total + wide * by_lists + (1 - wide) * self._bitmap_cost(plan, visits)
        if plan.local_graph:
            return total + self._bitmap_cost(plan, visits)
        total += sum(visits[cset.level] * self._scan_cost(plan, cset) for cset in plan.scanned)
        total += sum(visits[cset.level] * self._mask_cost(plan, cset) for cset in plan.masked)
        total += sum(2 * self._table_cost(plan, table, visits) for table in plan.masks)
        for row in plan.marked_rows:
            total += visits[row.level] * 2 * (self._degree(plan, row) + LOOP_COST)
        return total + sum(self._table_cost(plan, table, visits) for table in plan.tables)

    def _with_tables(self, plan: SearchPlan) -> SearchPlan:
        visits = self._visits(plan)
        built = {table for _, table in plan.table_loops}
        # A bound by the root holds for the table's members already.
        allowed = (0,) if plan.pattern.rooted else ()
        eligible = [
            s
            for s in plan.counted_sets
            if len(s.adjacent) > 1 and not (s.non_adjacent or s.above) and s.below == allowed
        ]
        built |= {
            s.table
            for s in eligible
            if self._table_cost(plan, s.table, visits) < visits[s.level] * self._scan_cost(plan, s)
        }
        return replace(plan, tabled=frozenset(s for s in eligible if s.table in built))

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
            tables = {table for cset in served for table in cset.mask_tables}
            cost = sum(2 * self._table_cost(plan, table, visits) for table in tables)
            if sum(savings[s] for s in served) > cost:
                masked.update(served)
        return replace(plan, masked=frozenset(masked))

    def _mask_cost(self, plan: SearchPlan, cset: CandidateSet) -> float:
        words = 1 + self._size(plan, cset.universe, cset.level + 1) / 64
        if cset in plan.cpu_buffers:
            return words * LOOP_COST / 2 + self._size(plan, cset, cset.level + 1)
        return 4 + words * len(cset.adjacent)

    def _visits(self, plan: SearchPlan) -> list[float]:
        """How often the body of each loop runs."""
        roots = self.graph.around or self.stats.vertices
        visits = [roots * self._label_share(plan, plan.loops[0])]
        table_loops = dict(plan.table_loops)
        for level, cset in enumerate(plan.loops[1:], 1):
            if level in table_loops:
                members, direction = table_loops[level]
                paths = self._size(plan, members, level) * self._member_degree(
                    plan, [reverse(members.direction)], direction
                )
                size = min(paths * _DISTINCT_ENDS, self.stats.vertices)
                size *= self._label_share(plan, cset)
                size /= 1 + self._bounds(cset)
            else:
                size = self._size(plan, cset, level)
            visits.append(visits[-1] * size)
        return visits

    def _expected_degree(self, known: int) -> float:
        moments = self.stats.moments
        return moments[known + 1] / max(moments[known], 1)

    def _directed_degree(self, known: Sequence[Direction], direction: Direction) -> float:
        """The neighbours in a direction of a vertex that has one in each of `known`."""
        if direction == ANY and known.count(ANY) == len(known):
            return self._expected_degree(len(known))
        return self._moment([*known, direction]) / max(self._moment(known), 1)

    def _moment(self, directions: Sequence[Direction]) -> float:
        """The sum over the vertices of the product of their degrees in these directions."""
        key = tuple(sorted(directions))
        if key not in self._moments:
            sample, terms = self._sample
            for direction in key:
                terms = terms * self.graph.degrees_in(direction)[sample]
            self._moments[key] = float(terms.sum())
        return self._moments[key]

    @cached_property
    def _sample(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The hubs and evenly spaced other vertices, and how many vertices each stands for."""
        rest = max(self.stats.vertices - _SAMPLED_VERTICES, 0)
        stride = rest // _SAMPLED_VERTICES + 1
        sample = np.r_[stride // 2 : rest : stride, rest : self.stats.vertices]
        return sample, np.where(sample < rest, float(stride), 1.0)

    def _share(self, direction: Direction) -> float:
        return 1.0 if direction == ANY else self._moment([direction]) / max(self._moment([ANY]), 1)

    def _member_degree(
        self, plan: SearchPlan, known: Sequence[Direction], direction: Direction
    ) -> float:
        """The degree of a table's member, which is small if it is ranked below the root."""
        degree = self._directed_degree(known, direction)
        return self._as_lower_end(degree) if plan.pattern.rooted else degree

    def _as_lower_end(self, degree: float) -> float:
        if self.graph.around:
            return degree
        return degree * self.stats.lower_degree / max(self._expected_degree(1), 1)

    def _degree(self, plan: SearchPlan, row: Row, depth: int | None = None) -> float:
        """The length of a row, given the loops before `depth`."""
        level, direction = row
        if level == 0 and self.graph.around:
            return float(self.graph.degrees_in(direction)[-self.graph.around :].mean())
        bound = range(level + 1 if depth is None else depth)
        known = [way for i, way in plan.pattern.rows[level].items() if i in bound]
        if any(
            level == i or (i in bound and level in t.members.adjacent) for i, t in plan.table_loops
        ):
            known.append(ANY)
        degree = self._directed_degree(known, direction)
        if any((level, i) in plan.symmetry_order for i in bound):
            return self._as_lower_end(degree)
        return degree * (1.5 if any((i, level) in plan.symmetry_order for i in bound) else 1)

    def _label_share(self, plan: SearchPlan, cset: CandidateSet) -> float:
        if cset.label == NO_LABEL:
            return 1.0
        code, shares = plan.pattern.labels[cset.label], self.stats.label_shares
        return shares[code] if code < len(shares) else 0.0

    def _size(self, plan: SearchPlan, cset: CandidateSet, depth: int) -> float:
        if len(cset.adjacent) == 1:
            size = self._degree(plan, cset.rows[0], depth)
        else:
            rows = plan.pattern.neighbours
            # Vertices that share a bound neighbour have at least that one in common.
            shared = any(len(rows[i] & set(cset.adjacent)) > 1 for i in range(depth))
            size = self.graph.common_neighbours + (0.5 if shared else 0)
            size *= _INTERSECTION_SELECTIVITY ** (len(cset.adjacent) - 2) * (depth / 2) ** 0.5
            size *= prod(map(self._share, cset.directions))
        return size * self._label_share(plan, cset) / (1 + self._bounds(cset))

    def _bounds(self, cset: CandidateSet) -> int:
        """The bounds that cut a set. A vertex that is searched around is above nearly all."""
        return len(cset.above + cset.below) - bool(self.graph.around and 0 in cset.below)

    def _scan_cost(self, plan: SearchPlan, cset: CandidateSet) -> float:
        if cset.is_range:
            return LOOP_COST if cset.bounded else 0.0
        if cset != cset.hoisted:
            return LOOP_COST + self._size(plan, cset.hoisted, cset.level + 1)
        row = cset.rows[-1]
        if row.level in cset.above:
            return LOOP_COST + self.stats.mean_out_degree * self._share(row.direction)
        degree = self._degree(plan, row)
        return 2 * LOOP_COST + degree / 2 if cset.bounded else LOOP_COST + degree

    def _table_cost(self, plan: SearchPlan, table: Table, visits: list[float]) -> float:
        cset = table.members
        members = visits[cset.level] * self._size(plan, cset, cset.level + 1)
        known = [reverse(row.direction) for row in cset.rows]
        return members * (LOOP_COST + 2.5 * self._member_degree(plan, known, table.direction))

    def _wide_share(self, plan: SearchPlan) -> float:
        """The share of the work at roots whose bit matrix does not fit shared memory."""
        key = higher, depth = plan.root_is_lowest, plan.depth
        if key not in self._wide_shares:
            roots = np.bincount(self.graph.csr.offsets[1:] - self.graph.first_arcs(higher))
            work = roots * np.arange(len(roots), dtype=np.float64) ** depth
            self._wide_shares[key] = float(work[MAX_GPU_LOCAL + 1 :].sum() / max(work.sum(), 1))
        return self._wide_shares[key]

    def _bitmap_cost(self, plan: SearchPlan, visits: list[float]) -> float:
        width = self.stats.mean_out_degree if plan.root_is_lowest else self._expected_degree(2)
        width = min(width, MAX_GPU_LOCAL) if self.gpu else width
        rows = self.stats.edges * (1 if plan.root_is_lowest else 2)
        total = rows * (2 * LOOP_COST + 2 * self.stats.mean_out_degree + width / 64)
        sets = {*plan.gpu_buffers, *plan.counted_sets}
        return total + sum(visits[cset.level] for cset in sets) * (2 + width / 64)
