"""Local graph search: CUDA source for a plan over bitmaps of its first vertex's neighbourhood."""

from graphmill.engines.mining.cuda.generator import CudaGenerator
from graphmill.engines.mining.generator import LocalGraphGenerator, fold_call
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, SearchPlan

MAX_THREADS = 256

_SIGNATURE = f"""\
// Task t is a part of the first root whose `task_ends` exceeds t. A root's parts share its second
// vertices. No root has more than `width` neighbours to search.
extern "C" __global__ void __launch_bounds__({MAX_THREADS}, 1) search(
    const unsigned* roots, const unsigned* pieces, const i64* task_ends, int root_count,
    const i64* offsets, const i64* split, const unsigned* targets, const int* labels,
    const int* wanted, int width, u64* counter, i64 vertices, u64* sum, u64* vertex_counts)"""


def shared_bytes(plan: SearchPlan, width: int, threads: int) -> int:
    """What `Neighbourhood` lays out."""
    member_bytes = 8 * plan.per_vertex + 4 + 2 * (threads // 32)
    rows, words = width + len(set(plan.pattern.labels)), -(-width // 32) | 1
    return 16 + width * member_bytes + 4 * rows * words


class BitmapGenerator(LocalGraphGenerator, CudaGenerator):
    """A block takes a root, a warp a second vertex, and a lane a third, from which it goes alone.

    In a plan of two loops a lane takes a second vertex.
    """

    def kernel(self) -> None:
        plan, slots = self.plan, self.label_slots()
        per_vertex, mirrored = (str(flag).lower() for flag in (plan.per_vertex, not plan.oriented))
        with self.search(_SIGNATURE):
            self.line(
                "extern __shared__ u64 memory[];",
                f"Neighbourhood local(memory, width, {per_vertex});",
            )
            with self.block(
                "for (i64 task; (task = local.next_task(counter)) < task_ends[root_count - 1];)"
            ):
                self.line(
                    "const int place = lower_bound(task_ends, root_count, task + 1);",
                    "const i64 first_task = place ? task_ends[place - 1] : 0;",
                    "const int part = task - first_task, parts = task_ends[place] - first_task;",
                    "const unsigned v0 = roots[place];",
                    f"const i64 first = {'split' if plan.root_is_lowest else 'offsets'}[v0];",
                    "const int lower = split[v0] - first;",
                    "const List neighbours = span(targets, first, offsets[v0 + 1]);",
                    f"local.load(neighbours, {len(slots)}, {per_vertex});",
                )
                for number, slot in enumerate(slots):
                    marked = f"local.mark_label({number}, labels, label{slot})"
                    self.line(f"const unsigned* labelled{slot} = {marked};")
                self.line(f"local.link(offsets, split, targets, {mirrored});")
                self.visit(0)
                if plan.per_vertex:
                    self.line("local.flush(vertex_counts);")
            self.line("total.add_to(sum);")

    def visit(self, level: int) -> None:
        plan = self.plan
        for cset in plan.counted_sets:
            if cset.level == level:
                self.line(f"const i64 {self.size(cset)} = count_places({self.places(cset)});")
                if cset in plan.required_sets and level:
                    self.line(f"if ({self.size(cset)} == 0) continue;")
        self.start_pending_counts(level)
        if level < plan.depth - 1:
            self.loop(level + 1)
        else:
            self.accumulate()
        if plan.per_vertex:
            self.flush_counts(level)

    def loop(self, level: int) -> None:
        cset, i = self.plan.loops[level], f"i{level}"
        start, end = self.bounds(cset)
        tests = [f"{i} == i{earlier}" for earlier in self.clashes(level)]
        if level == 1:
            tests.append("!in_piece(pieces, place, local.members[i1])")
            tests += [] if cset.label == NO_LABEL else [f"!has_bit(labelled{cset.label}, i1)"]
            if self.plan.depth == 2:
                first = f"{start} + part + parts * threadIdx.x"
                head = f"int i1 = {first}; i1 < {end}; i1 += parts * blockDim.x"
            else:
                head = f"int i1; (i1 = {start} + part + parts * reserve(local.taken, 1)) < {end};"
        elif level == 2:
            self.line(f"const int picked = local.pick({self.places(cset)});")
            head = "int j = lane(); j < picked; j += 32"
        else:
            self.line(f"const auto set{level} = {self.words(cset)};")
            following = f"({i} = first_place(set{level}, {i}, {end})) < {end}"
            head = f"int {i} = {start}; {following}; ++{i}"
        with self.block(f"for ({head})"):
            if level == 2:
                self.line("const int i2 = local.picked[j];")
            if tests:
                self.line(f"if ({' || '.join(tests)}) continue;")
            self.line(f"const unsigned* row{level} = local.row({i});")
            self.visit(level)

    def flush_counts(self, level: int) -> None:
        own, by_warp = f"pending_v{level}", level < min(2, self.plan.depth - 1)
        count = f"local.counts + i{level}" if level else "vertex_counts + v0"
        if by_warp:
            self.line(f"add_count_once({count}, warp_sum({own}));")
        else:
            self.line(f"if ({own}) add_count({count}, {own});")
        for cset in self.plan.counted_sets:
            if cset.level != level:
                continue
            pending = self.pending(cset)
            if cset.is_row:
                self.line(f"add_count_once(vertex_counts + vertices + v0, warp_sum({pending}));")
            elif by_warp:
                self.line(f"local.add_together({self.places(cset)}, {pending});")
            else:
                self.line(f"add_to_places({self.places(cset)}, local.counts, {pending});")

    def places(self, cset: CandidateSet) -> str:
        """A set and its bounds, as arguments."""
        return ", ".join((self.words(cset), *self.bounds(cset)))

    def words(self, cset: CandidateSet) -> str:
        rows = [f"row{i}[k]" for i in cset.adjacent if i]
        rows += [f"~row{i}[k]" for i in cset.non_adjacent]
        rows += [] if cset.label == NO_LABEL else [f"labelled{cset.label}[k]"]
        return f"[&](int k) {{ return {' & '.join(rows) or 'ALL'}; }}"

    def bounds(self, cset: CandidateSet) -> tuple[str, str]:
        cset = self.plan.without_implied_bounds(cset)
        above = [f"i{i} + 1" if i else "lower" for i in cset.above]
        below = [f"i{i}" if i else "lower" for i in cset.below]
        return fold_call("max", above or ["0"]), fold_call("min", below or ["local.size"])
