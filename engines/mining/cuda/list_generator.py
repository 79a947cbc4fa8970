"""CUDA source for a plan over sorted lists: each warp takes an edge and searches from it."""

from contextlib import ExitStack

from graphmill.engines.mining.cuda.generator import CudaGenerator
from graphmill.engines.mining.directions import ANY
from graphmill.engines.mining.generator import fold_call
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, Row

BLOCK_THREADS = 128

_SIGNATURE = f"""\
// Edge e leaves the first root whose `edge_ends` exceeds e. It makes 2^slice_bits tasks, which
// share its third vertices. `counters` holds the tasks taken and the matches found; of those, the
// ones from `skipped` on go to `out`.
extern "C" __global__ void __launch_bounds__({BLOCK_THREADS}, 1) search(
    const unsigned* roots, const unsigned* pieces, const i64* edge_ends, int root_count,
    i64 first_task, i64 last_task, int slice_bits,
    const i64* offsets, const i64* split, const unsigned* targets, const int* labels,
    const int* wanted, unsigned* lists, i64 buffer_size, u64* counters, i64 vertices,
    u64* sum, u64* vertex_counts, unsigned* out, u64 skipped, u64 capacity"""
_SLICE = ("task & ((1 << slice_bits) - 1)", "1 << slice_bits")


class ListGenerator(CudaGenerator):
    """A set is its parent, which an outer level kept, intersected with the newest row."""

    def kernel(self) -> None:
        plan = self.plan
        directed = "".join(
            f",\n    const i64* {offsets}, const i64* {split}, const unsigned* {targets}"
            for offsets, split, targets in map(self.csr, plan.directions)
        )
        with self.search(f"{_SIGNATURE}{directed})"):
            count = len(plan.gpu_buffers)
            for i in range(count):
                self.line(f"unsigned* kept{i} = lists + (warp() * {count} + {i}) * buffer_size;")
            with self.block(
                "for (i64 task; (task = first_task + reserve(counters, 1)) < last_task;)"
            ):
                offsets, split, targets = self.csr(plan.loops[1].direction)
                ends = f"{split}[v0]" if 0 in plan.loops[1].below else f"{offsets}[v0 + 1]"
                self.line(
                    "const i64 edge = task >> slice_bits;",
                    "const int place = lower_bound(edge_ends, root_count, edge + 1);",
                    "const unsigned v0 = roots[place];",
                    f"const unsigned v1 = {targets}[{ends} - (edge_ends[place] - edge)];",
                    "if (!in_piece(pieces, place, v1)) continue;",
                )
                if plan.pattern.labels:
                    tests = (f"labels[v{i}] != label{plan.label_of(i)}" for i in (0, 1))
                    self.line(f"if ({' || '.join(tests)}) continue;")
                self.visit(0)
            self.line("if (lane() == 0) total.add_to(sum);")

    def build(self, level: int) -> None:
        """The sets and sizes that this level's vertex completes."""
        plan = self.plan
        for i, cset in enumerate(plan.gpu_buffers):
            if cset.level == level:
                self.line(f"const List list{i} = {{kept{i}, {self.intersect(cset, f'kept{i}')}}};")
        for cset in plan.counted_sets:
            if cset.level == level:
                self.line(f"const i64 {self.size(cset)} = {self.measure(cset)};")
                if cset in plan.required_sets:
                    self.line(f"if ({self.size(cset)} == 0) continue;")

    def visit(self, level: int) -> None:
        plan = self.plan
        self.build(level)
        self.start_pending_counts(level)
        if level == 0:
            self.visit(1)
        elif level < plan.depth - 1:
            self.loop(level + 1)
        elif plan.listing:
            self.write_match("lane() == 0")
        else:
            self.accumulate()
        if plan.per_vertex:
            self.line(f"add_count_once(vertex_counts + v{level}, pending_v{level});")
            for cset in plan.counted_sets:
                if cset.level == level:
                    self.flush_counts(cset)

    def flush_counts(self, cset: CandidateSet) -> None:
        pending = self.pending(cset)
        if cset.is_row:
            start = self.spread_start(cset.direction)
            self.line(f"add_count_once(vertex_counts + {start} + v{cset.level}, {pending});")
        else:
            add = f"add_count(vertex_counts + x, {pending})"
            self.line(f"if ({pending}) {self.measure(cset, add)};")

    def adjacency_test(self, first: Row, second: int) -> str:
        if first.direction == ANY:
            return f"has({self.row(Row(second))}, v{first.level})"
        return f"has({self.row(first)}, v{second})"

    def row(self, row: Row, higher: bool = False, lower: bool = False) -> str:
        offsets, split, targets = self.csr(row.direction)
        start = f"{split if higher else offsets}[v{row.level}]"
        end = f"{split}[v{row.level}]" if lower else f"{offsets}[v{row.level} + 1]"
        return f"span({targets}, {start}, {end})"

    def loop(self, level: int) -> None:
        plan, cset = self.plan, self.plan.loops[level]
        items, i, vertex = f"loop{level}", f"i{level}", f"v{level}"
        self.line(f"const List {items} = {self.source(cset)};")
        tests = [f"{vertex} != v{earlier}" for earlier in self.clashes(level)]
        tests += self.tests(cset, cset.hoisted, vertex)
        with ExitStack() as body:
            if plan.listing and level == plan.depth - 1:
                body.enter_context(self.block(f"for (int {i} = 0; {i} < {items}.size; {i} += 32)"))
                self.line(f"const bool inside = {i} + lane() < {items}.size;")
                self.line(f"const unsigned {vertex} = inside ? {items}.items[{i} + lane()] : 0;")
                self.write_match(" && ".join(["inside", *tests]))
                return
            first, step = ("0", "1") if level > 2 else _SLICE
            head = f"for (int {i} = {first}; {i} < {items}.size; {i} += {step})"
            body.enter_context(self.block(head))
            self.line(f"const unsigned {vertex} = {items}.items[{i}];")
            if tests:
                self.line(f"if (!({' && '.join(tests)})) continue;")
            self.visit(level)

    def write_match(self, condition: str) -> None:
        depth = self.plan.depth
        self.line(
            f"const bool keep = {condition};",
            "const unsigned votes = __ballot_sync(ALL, keep);",
            "const u64 first = votes ? reserve(counters + 1, __popc(votes)) : 0;",
            "if (first > skipped + capacity) return;",
            "const u64 row = first + rank_in(votes) - skipped;",
        )
        with self.block("if (keep && row < capacity)"):
            self.line(*(f"out[row * {depth} + {i}] = v{i};" for i in range(depth)))

    def source(self, cset: CandidateSet, bounds: CandidateSet | None = None) -> str:
        """The kept list or the row that holds a set, cut to the bounds."""
        bounds, level = (self.plan.without_implied_bounds(bounds or cset), cset.adjacent[-1])
        if len(cset.adjacent) > 1:
            items = f"list{self.plan.gpu_buffers.index(cset.hoisted)}"
            done = set(range(level + 1))
        else:
            items = self.row(cset.rows[0], level in bounds.above, level in bounds.below)
            done = {level}
        if above := [f"v{i}" for i in bounds.above if i not in done]:
            items = f"above({items}, {fold_call('max', above)})"
        if below := [f"v{i}" for i in bounds.below if i not in done]:
            items = f"below({items}, {fold_call('min', below)})"
        return items

    def tests(self, cset: CandidateSet, superset: CandidateSet, vertex: str) -> list[str]:
        """The tests that the superset's list has not applied. A plain row has applied none."""
        settled = superset if len(superset.adjacent) > 1 else CandidateSet()
        rows = [self.row(Row(i)) for i in cset.non_adjacent if i not in settled.non_adjacent]
        non_adjacent = [f"!has({row}, {vertex})" for row in rows]
        if cset.label in (NO_LABEL, settled.label):
            return non_adjacent
        return [f"labels[{vertex}] == label{cset.label}", *non_adjacent]

    def intersect(self, cset: CandidateSet, kept: str, action: str = "") -> str:
        parent = self.source(cset.parent, cset)
        row = self.source(CandidateSet().in_rows(dict(cset.rows[-1:])), cset)
        test = _predicate([*self.tests(cset, cset.parent, "x"), action])
        return f"intersect({parent}, {row}, {test}, {kept})"

    def measure(self, cset: CandidateSet, action: str = "") -> str:
        """The size of a set. An action is done for each member, `x`."""
        if len(cset.adjacent) > 1 and cset.hoisted not in self.plan.gpu_buffers:
            return self.intersect(cset, "nullptr", action)
        tests = [*self.tests(cset, cset.hoisted, "x"), action]
        if any(tests):
            return f"select({self.source(cset)}, {_predicate(tests)}, nullptr)"
        return f"{self.source(cset)}.size"


def _predicate(tests: list[str]) -> str:
    return f"[&](unsigned x) {{ return {' && '.join(filter(None, tests)) or 'true'}; }}"
