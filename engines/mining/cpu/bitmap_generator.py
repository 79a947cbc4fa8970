"""Local graph search: Numba source for a plan over bitmaps of its first vertex's neighbourhood."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from graphmill.engines.mining.cpu.generator import NumbaGenerator
from graphmill.engines.mining.cpu.tiles import TILED_WORDS, has_vector_popcount
from graphmill.engines.mining.generator import LocalGraphGenerator, fold_call
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, SearchPlan

_SPECIALISED_WORDS = (1, 2)


class BitmapGenerator(LocalGraphGenerator, NumbaGenerator):
    """The root is adjacent to all, so a set is the AND of rows of its local bit matrix."""

    def __init__(self, plan: SearchPlan) -> None:
        super().__init__(plan)
        # A bitmap is kept for each part of a set that is known before the set is used.
        uses = [(cset, level - 1) for level, cset in enumerate(plan.loops) if level]
        uses += [(cset, cset.level) for cset in plan.counted_sets]
        parts = {
            _unbounded(cset.prefix(i))
            for cset, level in uses
            for i in cset.adjacent + cset.non_adjacent
            if i < level
        }
        self.bases = sorted({CandidateSet((0,), label=cset.label) for cset, _ in uses})
        self.kept = sorted(s for s in parts if s.level and not _is_row(s))
        self.tiled = _ends_by_counting_edges(plan) and has_vector_popcount()

    def module(self) -> None:
        labels = "".join(f", label{slot}" for slot in self.label_slots())
        arguments = "v0, members, size, lower, matrix, vertices, counts, piece, pieces, stop"
        arguments += f", labels{labels}"
        self.line("@step")
        with self.block(f"def around({arguments}, words)"):
            for i, cset in enumerate(self.bases + self.kept):
                self.line(f"set{i} = advance(matrix, (size + {i}) * words)")
                if cset in self.bases:
                    self.line(f"fill_bitmap(members, size, {self.label(cset)}, set{i})")
            if self.tiled:
                self.line("tiles = tile_space()")
                with self.block(f"if words <= {TILED_WORDS}"):
                    self.line("fill_tiles(matrix, size, words, tiles)")
            self.line("low = high = 0")
            self.visit(0)
            self.line("return low, high", "", "")
        with self.search(["dag_offsets", "dag_targets", "slots", "hits", "matrix"], "buffer_size"):
            first = self.first_arc()
            self.line(f"members, size = advance(targets, {first}), offsets[v0 + 1] - {first}")
            self.line(f"lower = split[v0] - {first}")
            self.line("fill_matrix(members, size, dag_offsets, dag_targets, slots, hits, matrix)")
            if not self.plan.oriented:
                self.line("mirror_matrix(size, matrix)")
            self.line("# A constant width unrolls the loops over words.")
            for words in _SPECIALISED_WORDS:
                with self.block(f"{'elif' if words > 1 else 'if'} size <= {64 * words}"):
                    self.line(f"low, high = around({arguments}, int64({words}))")
            with self.block("else"):
                self.line(f"low, high = around({arguments}, (size + 63) >> 6)")

    def visit(self, level: int) -> None:
        plan = self.plan
        for cset in self.kept:
            if cset.level == level:
                with self.block("for k in range(words)"):
                    self.line(f"{self.name(cset)}[k] = {self.word(cset, 'k', level - 1)}")
        for cset in plan.counted_sets:
            if cset.level == level:
                self.measure(cset)
                if cset in plan.required_sets and 0 < level < plan.depth - 1:
                    self.skip_if([f"{self.size(cset)} == 0"])
        with self.counting_vertices(level):
            if self.tiled and level == plan.depth - 2:
                with self.block(f"if words <= {TILED_WORDS}"):
                    self.count_edges(level + 1)
                with self.block("else"):
                    self.loop(level + 1)
            elif level < plan.depth - 1:
                self.loop(level + 1)
            else:
                self.accumulate()

    def count_edges(self, level: int) -> None:
        """In place of the last loop, whose end a CPU cannot predict."""
        rows, columns = (self.word(self.plan.loops[level], k, level - 1) for k in "jk")
        self.line("edges = 0")
        # Whether the last word is empty cannot be predicted either, so it is not tested.
        with (
            self.block("for j in range(words)"),
            self.block(f"if j == words - 1 or {rows}"),
            self.block("for k in range(j, words)"),
        ):
            self.line(f"edges += count_in_tile(tiles, j, {rows}, k, {columns})")
        self.line("low, high = add_wide(low, high, edges, 0)")

    def vertex(self, level: int) -> str:
        return f"members[i{level}]" if level else "v0"

    def flush_counts(self, cset: CandidateSet) -> None:
        with self.each(cset, "", cset.level):
            self.line(f"counts[members[i]] += {self.pending(cset)}")

    def name(self, cset: CandidateSet) -> str:
        return f"set{(self.bases + self.kept).index(cset)}"

    def word(self, cset: CandidateSet, k: str, built: int) -> str:
        """One word of a set, from the smallest bitmap kept by level `built`."""
        start = _unbounded(cset.prefix(built))
        while start not in self.bases + self.kept:
            start = start.prefix(start.level - 1)
        rows = [f"row{i}[{k}]" for i in cset.adjacent if i > start.level]
        base = [] if rows and start == CandidateSet((0,)) else [f"{self.name(start)}[{k}]"]
        rows += [f"~row{i}[{k}]" for i in cset.non_adjacent if i > start.level]
        return " & ".join(base + rows)

    def bounds(self, cset: CandidateSet, suffix: str) -> bool:
        """Write `start` and `end` of a set's places, unless the rows already imply them."""
        plan, cset = self.plan, self.plan.without_implied_bounds(cset)
        above = [f"i{i} + 1" for i in cset.above if i and not plan.oriented]
        if 0 in cset.above and not plan.root_is_lowest:
            above.append("lower")
        below = [f"i{i}" if i else "lower" for i in cset.below]
        if above or below:
            start, end = fold_call("max", above or ["0"]), fold_call("min", below or ["size"])
            self.line(f"start{suffix}, end{suffix} = {start}, {end}")
        return bool(above or below)

    def measure(self, cset: CandidateSet) -> None:
        size = self.size(cset)

        def count(k: str, mask: str = "") -> str:
            return f"popcount({self.word(cset, k, cset.level)}{mask})"

        self.line(f"{size} = 0")
        if not self.bounds(cset, ""):
            with self.block("for k in range(words)"):
                self.line(f"{size} += {count('k')}")
            return
        with self.block("if start < end"):
            self.line("first, last = min(start >> 6, words - 1), min((end - 1) >> 6, words - 1)")
            with self.block("for k in range(first, last + 1)"):
                self.line(f"{size} += {count('k')}")
            if cset.above:
                self.line(f"{size} -= {count('first', ' & ~bits_from(start)')}")
            if cset.below:
                self.line(f"{size} -= {count('last', ' & ~bits_before(end)')}")

    @contextmanager
    def each(self, cset: CandidateSet, suffix: str, built: int) -> Iterator[None]:
        """A loop of `i` over a set's places."""
        k, bits = f"k{suffix}", f"bits{suffix}"
        words, word = "words", self.word(cset, k, built)
        if self.bounds(cset, suffix):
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
            self.skip_other_pieces(level)
            self.skip_if([f"i{level} == i{earlier}" for earlier in self.clashes(level)])
            self.line(f"row{level} = advance(matrix, i{level} * words)")
            self.visit(level)


def _ends_by_counting_edges(plan: SearchPlan) -> bool:
    """Whether the last loop adds up the edges within its own set, as a plain clique's does."""
    if not plan.oriented or plan.per_vertex or plan.pattern.labels or plan.listing:
        return False
    return 3 <= plan.depth == plan.pattern.size - 1 and plan.products[0].coefficient == 1


def _unbounded(cset: CandidateSet) -> CandidateSet:
    return replace(cset, above=(), below=())


def _is_row(cset: CandidateSet) -> bool:
    return len(cset.adjacent) == 2 and not cset.non_adjacent and cset.label == NO_LABEL
