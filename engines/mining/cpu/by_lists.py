"""Numba source for a plan over sorted lists."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from graphmill.engines.mining.cpu.skeleton import NumbaWriter
from graphmill.engines.mining.plan import NO_LABEL, Where
from graphmill.engines.mining.writer import extreme


class ListWriter(NumbaWriter):
    """A set is the newest row, filtered by the marks that the earlier levels left."""

    def module(self) -> None:
        with self.search(["marks", "lists", "tables", "debts", "masks"], "room"):
            self.line("low = high = 0")
            self.visit(0)

    def prologue(self) -> None:
        for i in range(len(self.plan.stored)):
            self.line(f"list{i} = advance(lists, {i + 1} * room)")
        for i in range(len(self.plan.masks)):
            self.line(f"masks{i} = advance(masks, {i} * (len(masks_) // {len(self.plan.masks)}))")
        for i in range(len(self.plan.tables)):
            self.line(f"table{i} = advance(tables, {2 * i} * (vertices + 1))")
            self.line(f"entries{i} = advance(table{i}, vertices + 1)")
            if self.plan.per_vertex:
                self.line(f"debts{i} = advance(debts, {i} * vertices)")

    def visit(self, level: int) -> None:
        """All that happens once the vertex of this level is bound."""
        plan = self.plan
        stored = [w for w in plan.stored if w.ready == level]
        sizes = [w for w in plan.sizes if w.ready == level]
        with ExitStack() as undo:
            marked_early = any(level in where.apart for where in sizes)
            if marked_early:
                undo.enter_context(self.marks(level))
            for where in stored:
                self.store(where)
            for where in sizes:
                if where in plan.masked and where not in plan.stored:
                    self.line(f"{self.size(where)} = 0")
                    with self.mask_words(where) as word:
                        self.line(f"{self.size(where)} += popcount({word})")
                else:
                    self.line(f"{self.size(where)} = {self.measure(where)}")
            if level == plan.depth - 1:
                with self.credited(level):
                    self.innermost()
                return
            looped = {where.hoisted for where in plan.loops if where.joined}
            vital = [f"length{plan.stored.index(w)}" for w in stored if w in looped]
            vital += [self.size(w) for w in sizes if w in plan.needed and not w.is_range]
            if vital:
                undo.enter_context(self.block(f"if {' and '.join(vital)}"))
            if level in plan.marked and not marked_early:
                undo.enter_context(self.marks(level))
            for i, where in enumerate(plan.tables):
                if where.ready == level:
                    table, span = f"table{i}, entries{i}", ", ".join(self.span(where))
                    self.line(f"used{i} = fill_table({span}, offsets, targets, {table})")
                    undo.callback(self.line, f"clear_table({table}, used{i})")
                    if plan.per_vertex:
                        undo.callback(
                            self.line,
                            f"pay_table({span}, offsets, targets, debts{i}, credit)",
                            f"clear_table(debts{i}, entries{i}, used{i})",
                        )
            for i, where in enumerate(plan.masks):
                if where.ready == level:
                    items, start, end = self.span(where)
                    flip = f"flip_masks({items}, from{i}, to{i}, offsets, targets, masks{i})"
                    self.line(f"from{i}, to{i} = {start}, {end}", flip)
                    self.line(f"words{i} = (to{i} - from{i} + 63) >> 6")
                    undo.callback(self.line, flip)
            with self.credited(level):
                self.loop(level + 1)

    def store(self, where: Where) -> None:
        plan, i = self.plan, self.plan.stored.index(where)
        if where not in plan.masked:
            self.line(f"length{i} = {self.keep(self.row(where), where, f'list{i}')}")
            return
        items, first = self.span(where.universe)[0], f"from{plan.masks.index(where.universe)}"
        self.line(f"length{i} = 0")
        with self.mask_words(where) as word:
            self.line(f"bits = {word}")
            with self.block("while bits"):
                self.line(f"list{i}[length{i}] = {items}[{first} + k * 64 + lowest_bit(bits)]")
                self.line(f"length{i} += 1", "bits = without_lowest(bits)")

    @contextmanager
    def mask_words(self, where: Where) -> Iterator[str]:
        """A loop of `k` over the words of a masked set, and the expression for one."""
        i = self.plan.masks.index(where.universe)
        later = [("", level) for level in where.joined[1:]]
        later += [("~", level) for level in where.apart if level > where.joined[0]]
        with self.block(f"for k in range(words{i})"):
            yield " & ".join(f"{sign}masks{i}[v{level} * words{i} + k]" for sign, level in later)

    @contextmanager
    def marks(self, level: int) -> Iterator[None]:
        start = self.first_arc() if level == 0 else f"offsets[v{level}]"
        flip = f"flip_marks(targets, {start}, offsets[v{level} + 1], marks, {1 << level})"
        self.line(flip)
        yield
        self.line(flip)

    def loop(self, level: int) -> None:
        plan, where, vertex = self.plan, self.plan.loops[level], f"v{level}"
        skips = [f"{vertex} == v{earlier}" for earlier in self.clashes(level)]
        if where.joined:
            items, start, end = self.span(where)
            if late := sum(1 << i for i in where.apart if i > where.joined[-1]):
                skips.append(f"marks[{vertex}] & {late}")
        else:
            table = plan.tables.index(dict(plan.reached)[level])
            items, start, end = f"entries{table}", "0", f"used{table}"
            skips += [f"{vertex} <= v{i}" for i in where.above]
            skips += [f"{vertex} >= v{i}" for i in where.below]
            skips += [f"labels[{vertex}] != label{where.label}"] * (where.label != NO_LABEL)
        self.line(f"end{level} = {end}")
        with self.block(f"for i{level} in range({start}, end{level})"):
            self.break_if_stopped(level)
            self.line(f"{vertex} = int64({items}[i{level}])")
            if level == 1 and any(w.joined[-1] == level and not w.is_range for w in plan.scanned):
                self.line("coming = offsets[" + f"{items}[min(i1 + 6, end1 - 1)]]")
                self.line("prefetch(targets_, coming)", "prefetch(targets_, coming + 16)")
            self.skip_if(skips)
            self.visit(level)

    def innermost(self) -> None:
        plan = self.plan
        if plan.listing:
            self.line(*(f"out[filled + {i}] = v{i}" for i in range(plan.depth)))
            self.line(f"filled += {plan.depth}")
            with self.block("if filled == len(out)"):
                with self.block("if call_back(flush, filled)"):
                    self.line("return 0, 0")
                self.line("filled = 0")
            return
        self.accumulate()

    def adjacent(self, first: int, second: int) -> str:
        return f"(marks[v{second}] >> {first} & 1)"

    def pay(self, where: Where) -> None:
        plan, owed = self.plan, self.owed(where)
        if where in plan.tabled:
            debts = f"debts{plan.tables.index(where.parent)}"
            self.line(f"{debts}[v{where.ready}] += {owed} * ({self.size(where)} > 0)")
            return
        span = ", ".join(self.span(where) if where.hoisted in plan.stored else self.row(where))
        self.line(f"pay_marked({span}, {self.test(where)}, {self.label(where)}, credit, {owed})")

    def row(self, where: Where) -> tuple[str, str, str]:
        """The newest row of a set, cut to its bounds."""
        where, level = self.plan.tightest(where), where.joined[-1]
        start = f"split[v{level}]" if level in where.above else f"offsets[v{level}]"
        end = f"split[v{level}]" if level in where.below else f"offsets[v{level} + 1]"
        return self.cut("targets", start, end, where, level, done=-1)

    def cut(
        self, items: str, start: str, end: str, where: Where, own: int, done: int
    ) -> tuple[str, str, str]:
        """A list narrowed by the bounds after level `done`, other than level `own`'s."""
        above = [f"v{i}" for i in where.above if i != own and i > done]
        below = [f"v{i}" for i in where.below if i != own and i > done]
        first = f"seek({items}, {start}, {end}, {extreme('max', above)} + 1)" if above else start
        last = f"seek({items}, {start}, {end}, {extreme('min', below)})" if below else end
        return items, first, last

    def span(self, where: Where) -> tuple[str, str, str]:
        """The list that holds a set, apart from the non-edges of levels after its last row."""
        if where.hoisted.is_range:
            return self.row(where)
        i, level = self.plan.stored.index(where.hoisted), where.joined[-1]
        return self.cut(f"list{i}", "0", f"length{i}", self.plan.tightest(where), level, level)

    def keep(self, span: tuple[str, str, str], where: Where, kept: str) -> str:
        return f"keep_marked({', '.join(span)}, {self.test(where)}, {self.label(where)}, {kept})"

    def test(self, where: Where) -> str:
        want = sum(1 << i for i in where.joined[:-1])
        return f"marks, {want + sum(1 << i for i in where.apart)}, {want}"

    def measure(self, where: Where) -> str:
        plan = self.plan
        if where in plan.tabled:
            return f"int64(table{plan.tables.index(where.parent)}[v{where.ready}])"
        if where.hoisted.is_range or where.hoisted in plan.stored:
            items, start, end = self.span(where)
            if any(i > where.joined[-1] for i in where.apart):
                return f"count_marked({items}, {start}, {end}, {self.test(where)})"
            return f"max({end} - {start}, 0)" if where.above and where.below else f"{end} - {start}"
        if where.label != NO_LABEL:
            return self.keep(self.row(where), where, "lists")
        return f"count_marked({', '.join(self.row(where))}, {self.test(where)})"
