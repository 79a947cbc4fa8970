"""Numba source for a plan over bitmaps of its first vertex's neighbourhood."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from graphmill.engines.mining.cpu.skeleton import NumbaWriter
from graphmill.engines.mining.plan import NO_LABEL, Plan, Where
from graphmill.engines.mining.writer import extreme

_SPECIALISED_WORDS = (1, 2)


class BitmapWriter(NumbaWriter):
    """The root is adjacent to all, so a set is the AND of rows of its neighbourhood's bit matrix.

    `i1`, `i2`, … are places in that neighbourhood, which ascend as the vertices do.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        # A bitmap is kept for each part of a set that is known before the set is used.
        uses = [(where, level - 1) for level, where in enumerate(plan.loops) if level]
        uses += [(where, where.ready) for where in plan.sizes]
        parts = {
            _unbounded(where.known_at(i))
            for where, level in uses
            for i in where.joined + where.apart
            if i < level
        }
        self.bases = sorted({Where((0,), label=where.label) for where, _ in uses})
        self.kept = sorted(w for w in parts if w.ready and not _is_row(w))

    def module(self) -> None:
        labels = "".join(f", label{slot}" for slot in self.label_slots())
        arguments = f"v0, members, size, lower, matrix, vertices, credit, stop, labels{labels}"
        self.line("@step")
        with self.block(f"def around({arguments}, words)"):
            for i, where in enumerate(self.bases + self.kept):
                self.line(f"set{i} = advance(matrix, (size + {i}) * words)")
                if where in self.bases:
                    self.line(f"fill_bitmap(members, size, {self.label(where)}, set{i})")
            self.line("low = high = 0")
            self.visit(0)
            self.line("return low, high", "", "")
        with self.search(["up_offsets", "up_targets", "slots", "hits", "matrix"], "room"):
            first = self.first_arc()
            self.line(f"members, size = advance(targets, {first}), offsets[v0 + 1] - {first}")
            self.line(f"lower = split[v0] - {first}")
            self.line("fill_matrix(members, size, up_offsets, up_targets, slots, hits, matrix)")
            if not self.plan.oriented:
                self.line("mirror_matrix(size, matrix)")
            self.line("# A constant width unrolls the loops over words.")
            for words in _SPECIALISED_WORDS:
                with self.block(f"{'el' * (words > 1)}if size <= {64 * words}"):
                    self.line(f"low, high = around({arguments}, int64({words}))")
            with self.block("else"):
                self.line(f"low, high = around({arguments}, (size + 63) >> 6)")

    def visit(self, level: int) -> None:
        plan = self.plan
        for where in self.kept:
            if where.ready == level:
                with self.block("for k in range(words)"):
                    self.line(f"{self.name(where)}[k] = {self.word(where, 'k', level - 1)}")
        for where in plan.sizes:
            if where.ready == level:
                self.measure(where)
                if where in plan.needed and 0 < level < plan.depth - 1:
                    self.skip_if([f"{self.size(where)} == 0"])
        with self.credited(level):
            if level < plan.depth - 1:
                self.loop(level + 1)
            else:
                self.accumulate()

    def vertex(self, level: int) -> str:
        return f"members[i{level}]" if level else "v0"

    def adjacent(self, first: int, second: int) -> str:
        return f"has_bit(row{first}, i{second})"

    def ascends(self, low: int, high: int) -> str:
        if 0 in (low, high):
            return f"(i{high} >= lower)" if low == 0 else f"(i{low} < lower)"
        return f"(i{low} < i{high})"

    def pay(self, where: Where) -> None:
        with self.each(where, "", where.ready):
            self.line(f"credit[members[i]] += {self.owed(where)}")

    def name(self, where: Where) -> str:
        return f"set{(self.bases + self.kept).index(where)}"

    def word(self, where: Where, k: str, built: int) -> str:
        """One word of a set, from the smallest bitmap kept by level `built`."""
        start = _unbounded(where.known_at(built))
        while start not in self.bases + self.kept:
            start = start.known_at(start.ready - 1)
        rows = [f"row{i}[{k}]" for i in where.joined if i > start.ready]
        base = [f"{self.name(start)}[{k}]"] * (start != Where((0,)) or not rows)
        return " & ".join(base + rows + [f"~row{i}[{k}]" for i in where.apart if i > start.ready])

    def bounds(self, where: Where, suffix: str) -> bool:
        """Write `start` and `end` of a set's places, unless the rows already imply them."""
        plan, where = self.plan, self.plan.tightest(where)
        above = [f"i{i} + 1" for i in where.above if i and not plan.oriented]
        above += ["lower"] * (0 in where.above and not plan.upward)
        below = [f"i{i}" if i else "lower" for i in where.below]
        if above or below:
            start, end = extreme("max", above or ["0"]), extreme("min", below or ["size"])
            self.line(f"start{suffix}, end{suffix} = {start}, {end}")
        return bool(above or below)

    def measure(self, where: Where) -> None:
        size = self.size(where)

        def count(k: str, mask: str = "") -> str:
            return f"popcount({self.word(where, k, where.ready)}{mask})"

        self.line(f"{size} = 0")
        if not self.bounds(where, ""):
            with self.block("for k in range(words)"):
                self.line(f"{size} += {count('k')}")
            return
        with self.block("if start < end"):
            self.line("first, last = min(start >> 6, words - 1), min((end - 1) >> 6, words - 1)")
            with self.block("for k in range(first, last + 1)"):
                self.line(f"{size} += {count('k')}")
            if where.above:
                self.line(f"{size} -= {count('first', ' & ~bits_from(start)')}")
            if where.below:
                self.line(f"{size} -= {count('last', ' & ~bits_before(end)')}")

    @contextmanager
    def each(self, where: Where, suffix: str, built: int) -> Iterator[None]:
        """A loop of `i` over a set's places."""
        k, bits = f"k{suffix}", f"bits{suffix}"
        words, word = "words", self.word(where, k, built)
        if self.bounds(where, suffix):
            words = f"start{suffix} >> 6, (end{suffix} + 63) >> 6"
            word += f" & window({k}, start{suffix}, end{suffix})"
        with self.block(f"for {k} in range({words})"):
            self.line(f"{bits} = {word}")
            with self.block(f"while {bits}"):
                self.line(f"i{suffix} = {k} * 64 + lowest_bit({bits})")
                self.line(f"{bits} = without_lowest({bits})")
                yield

    def loop(self, level: int) -> None:
        with self.each(self.plan.loops[level], str(level), level - 1):
            self.break_if_stopped(level)
            self.skip_if([f"i{level} == i{earlier}" for earlier in self.clashes(level)])
            self.line(f"row{level} = advance(matrix, i{level} * words)")
            self.visit(level)


def _unbounded(where: Where) -> Where:
    return replace(where, above=(), below=())


def _is_row(where: Where) -> bool:
    return len(where.joined) == 2 and not where.apart and where.label == NO_LABEL
