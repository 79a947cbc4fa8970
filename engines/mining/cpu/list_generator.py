"""Numba source for a plan over sorted lists."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from graphmill.engines.mining.cpu.generator import NumbaGenerator
from graphmill.engines.mining.directions import Direction
from graphmill.engines.mining.generator import fold_call
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, Row


class ListGenerator(NumbaGenerator):
    """A set is the newest row, filtered by the marks that the earlier levels left."""

    def module(self) -> None:
        with self.search(["marks", "lists", "tables", "pending", "masks"], "buffer_size"):
            self.line("low = high = 0")
            self.visit(0)

    def prologue(self) -> None:
        for i in range(len(self.plan.cpu_buffers)):
            self.line(f"list{i} = advance(lists, {i + 1} * buffer_size)")
        for i in range(len(self.plan.masks)):
            self.line(f"masks{i} = advance(masks, {i} * (len(masks_) // {len(self.plan.masks)}))")
        for i in range(len(self.plan.tables)):
            self.line(f"table{i} = advance(tables, {2 * i} * (vertices + 1))")
            self.line(f"entries{i} = advance(table{i}, vertices + 1)")
            if self.plan.per_vertex:
                self.line(f"pending{i} = advance(pending, {i} * vertices)")

    def visit(self, level: int) -> None:
        """The code that runs once the vertex of this level is bound."""
        plan = self.plan
        stored = [s for s in plan.cpu_buffers if s.level == level]
        sizes = [s for s in plan.counted_sets if s.level == level]
        with ExitStack() as undo:
            marked_early = any(level in cset.non_adjacent for cset in sizes)
            if marked_early:
                undo.enter_context(self.marking(level))
            for cset in stored:
                self.store(cset)
            for cset in sizes:
                if cset in plan.masked and cset not in plan.cpu_buffers:
                    self.line(f"{self.size(cset)} = 0")
                    with self.mask_words(cset) as word:
                        self.line(f"{self.size(cset)} += popcount({word})")
                else:
                    self.line(f"{self.size(cset)} = {self.measure(cset)}")
            if level == plan.depth - 1:
                with self.counting_vertices(level):
                    if plan.listing:
                        self.write_match()
                    else:
                        self.accumulate()
                return
            looped = {cset.hoisted for cset in plan.loops if cset.adjacent}
            required = [f"length{plan.cpu_buffers.index(s)}" for s in stored if s in looped]
            required += [self.size(s) for s in sizes if s in plan.required_sets and not s.is_range]
            if required:
                undo.enter_context(self.block(f"if {' and '.join(required)}"))
            if not marked_early:
                undo.enter_context(self.marking(level))
            for i, (cset, direction) in enumerate(plan.tables):
                if cset.level == level:
                    table, span = f"table{i}, entries{i}", ", ".join(self.span(cset))
                    rows = self.whole_rows(direction)
                    self.line(f"used{i} = fill_table({span}, {rows}, {table})")
                    undo.callback(self.line, f"clear_table({table}, used{i})")
                    if plan.per_vertex:
                        undo.callback(
                            self.line,
                            f"flush_table({span}, {rows}, pending{i}, counts)",
                            f"clear_table(pending{i}, entries{i}, used{i})",
                        )
            for i, (cset, direction) in enumerate(plan.masks):
                if cset.level == level:
                    items, start, end = self.span(cset)
                    rows = self.whole_rows(direction)
                    toggle = f"toggle_masks({items}, from{i}, to{i}, {rows}, masks{i})"
                    self.line(f"from{i}, to{i} = {start}, {end}", toggle)
                    self.line(f"words{i} = (to{i} - from{i} + 63) >> 6")
                    undo.callback(self.line, toggle)
            with self.counting_vertices(level):
                self.loop(level + 1)

    def whole_rows(self, direction: Direction) -> str:
        offsets, _, targets = self.csr(direction)
        return f"{offsets}, {targets}"

    def store(self, cset: CandidateSet) -> None:
        plan, i = self.plan, self.plan.cpu_buffers.index(cset)
        if cset not in plan.masked:
            self.line(f"length{i} = {self.filter_call(cset, f'list{i}')}")
            return
        table = plan.masks.index(cset.mask_table(cset.rows[1]))
        items, first = self.span(cset.universe)[0], f"from{table}"
        self.line(f"length{i} = 0")
        with self.mask_words(cset) as word:
            self.line(f"bits = {word}")
            with self.block("while bits"):
                self.line(f"list{i}[length{i}] = {items}[{first} + k * 64 + lowest_bit(bits)]")
                self.line(f"length{i} += 1", "bits = without_lowest(bits)")

    @contextmanager
    def mask_words(self, cset: CandidateSet) -> Iterator[str]:
        """A loop of `k` over the words of a masked set, and the expression for one."""
        later = [("", row) for row in cset.rows[1:]] + [("~", row) for row in cset.later_non_edges]
        entries = [(sign, self.plan.masks.index(cset.mask_table(r)), r.level) for sign, r in later]
        words = f"words{entries[0][1]}"
        with self.block(f"for k in range({words})"):
            yield " & ".join(f"{sign}masks{i}[v{v} * {words} + k]" for sign, i, v in entries)

    @contextmanager
    def marking(self, level: int) -> Iterator[None]:
        toggles = []
        for row in self.plan.marked_rows:
            if row.level == level:
                offsets, _, targets = self.csr(row.direction)
                start = self.first_arc(row.direction) if level == 0 else f"{offsets}[v{level}]"
                span = f"{targets}, {start}, {offsets}[v{level} + 1]"
                toggles.append(f"toggle_marks({span}, marks, {self.bits([row])})")
        self.line(*toggles)
        yield
        self.line(*toggles)

    def loop(self, level: int) -> None:
        plan, cset, vertex = self.plan, self.plan.loops[level], f"v{level}"
        skips = [f"{vertex} == v{earlier}" for earlier in self.clashes(level)]
        if cset.adjacent:
            items, start, end = self.span(cset)
            if late := self.bits(Row(i) for i in cset.non_adjacent if i > cset.adjacent[-1]):
                skips.append(f"marks[{vertex}] & {late}")
        else:
            table = plan.tables.index(dict(plan.table_loops)[level])
            items, start, end = f"entries{table}", "0", f"used{table}"
            skips += [f"{vertex} <= v{i}" for i in cset.above]
            skips += [f"{vertex} >= v{i}" for i in cset.below]
            if cset.label != NO_LABEL:
                skips.append(f"labels[{vertex}] != label{cset.label}")
        self.line(f"end{level} = {end}")
        with self.block(f"for i{level} in range({start}, end{level})"):
            self.break_if_stopped(level)
            self.line(f"{vertex} = int64({items}[i{level}])")
            self.skip_other_pieces(level)
            read = {s.direction for s in plan.scanned if s.adjacent[-1] == 1 and not s.is_range}
            for offsets, _, targets in sorted(map(self.csr, read if level == 1 else ())):
                self.line(f"prefetch_row({targets}, {offsets}[{items}[min(i1 + 4, end1 - 1)]])")
            self.skip_if(skips)
            self.visit(level)

    def write_match(self) -> None:
        self.line(*(f"out[filled + {i}] = v{i}" for i in range(self.plan.depth)))
        self.line(f"filled += {self.plan.depth}")
        with self.block("if filled == len(out)"):
            with self.block("if call_back(flush, filled)"):
                self.line("return 0, 0")
            self.line("filled = 0")

    def adjacency_test(self, first: Row, second: int) -> str:
        return f"(marks[v{second}] >> {self.plan.mark_bit(first)} & 1)"

    def bits(self, rows: Iterable[Row]) -> int:
        return sum(1 << self.plan.mark_bit(row) for row in rows)

    def flush_counts(self, cset: CandidateSet) -> None:
        plan, pending = self.plan, self.pending(cset)
        if cset in plan.tabled:
            table = f"pending{plan.tables.index(cset.table)}"
            self.line(f"{table}[v{cset.level}] += {pending} * ({self.size(cset)} > 0)")
            return
        span = ", ".join(self.span(cset) if cset.hoisted in plan.cpu_buffers else self.row(cset))
        self.line(f"add_to_marked({span}, {self.filter_arguments(cset)}, counts, {pending})")

    def row(self, cset: CandidateSet) -> tuple[str, str, str]:
        """The newest row of a set, cut to its bounds."""
        cset, level = self.plan.without_implied_bounds(cset), cset.adjacent[-1]
        offsets, split, targets = self.csr(cset.direction)
        start = f"{split}[v{level}]" if level in cset.above else f"{offsets}[v{level}]"
        end = f"{split}[v{level}]" if level in cset.below else f"{offsets}[v{level} + 1]"
        return self.cut(targets, start, end, cset, level, done=-1)

    def cut(
        self, items: str, start: str, end: str, cset: CandidateSet, own: int, done: int
    ) -> tuple[str, str, str]:
        """A list narrowed by the bounds after level `done`, other than level `own`'s."""
        above = [f"v{i}" for i in cset.above if i != own and i > done]
        below = [f"v{i}" for i in cset.below if i != own and i > done]
        first, last = start, end
        if above:
            first = f"lower_bound({items}, {start}, {end}, {fold_call('max', above)} + 1)"
        if below:
            last = f"lower_bound({items}, {start}, {end}, {fold_call('min', below)})"
        return items, first, last

    def span(self, cset: CandidateSet) -> tuple[str, str, str]:
        """The list that holds a set, apart from the non-edges of levels after its last row."""
        if cset.hoisted.is_range:
            return self.row(cset)
        i, level = self.plan.cpu_buffers.index(cset.hoisted), cset.adjacent[-1]
        cset = self.plan.without_implied_bounds(cset)
        return self.cut(f"list{i}", "0", f"length{i}", cset, own=level, done=level)

    def filter_call(self, cset: CandidateSet, out: str) -> str:
        return f"filter_marked({', '.join(self.row(cset))}, {self.filter_arguments(cset)}, {out})"

    def filter_arguments(self, cset: CandidateSet) -> str:
        return f"{self.test(cset)}, {self.label(cset)}"

    def test(self, cset: CandidateSet) -> str:
        want = self.bits(cset.rows[:-1])
        return f"marks, {want + self.bits(map(Row, cset.non_adjacent))}, {want}"

    def measure(self, cset: CandidateSet) -> str:
        plan = self.plan
        if cset in plan.tabled:
            return f"int64(table{plan.tables.index(cset.table)}[v{cset.level}])"
        if cset.hoisted.is_range or cset.hoisted in plan.cpu_buffers:
            items, start, end = self.span(cset)
            if any(i > cset.adjacent[-1] for i in cset.non_adjacent):
                return f"count_marked({items}, {start}, {end}, {self.test(cset)})"
            return f"max({end} - {start}, 0)" if cset.above and cset.below else f"{end} - {start}"
        if cset.label != NO_LABEL:
            return self.filter_call(cset, "lists")
        return f"count_marked({', '.join(self.row(cset))}, {self.test(cset)})"
