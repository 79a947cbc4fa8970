"""What every generated Numba kernel has: the loop over roots, the total and the vertex counts."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphmill.engines.mining.directions import ANY, Direction
from graphmill.engines.mining.generator import Generator
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet


class NumbaGenerator(Generator):
    @contextmanager
    def search(self, arrays: list[str], extra: str) -> Iterator[None]:
        """The kernel around the code for one root, `v0`, which leaves its count in (low, high)."""
        plan = self.plan
        directed = [name for direction in plan.directions for name in self.csr(direction)]
        arrays = ["offsets", "split", "targets", "labels", *directed, *arrays]
        self.line("@bare_kernel")
        names = ", ".join(f"{name}_" for name in arrays)
        rest = f"wanted, {extra}, piece, pieces, out, flush, stop"
        with self.block(f"def search(roots, {names}, {rest})"):
            self.line(*(f"{name} = pointer({name}_)" for name in arrays))
            self.line(*(f"label{slot} = int64(wanted[{slot}])" for slot in self.label_slots()))
            self.line("vertices, counts = len(split_), pointer(out)")
            self.prologue()
            self.line("total_low = total_high = filled = 0")
            with self.block("for root in roots"):
                self.break_if_stopped(0)
                self.line("v0 = int64(root)")
                if plan.pattern.labels:
                    self.skip_if([f"labels[v0] != label{plan.label_of(0)}"])
                self.skip_if([f"offsets[v0 + 1] - {self.first_arc()} < {plan.min_root_degree}"])
                self.skip_if([f"{name}[v0] == {name}[v0 + 1]" for name in self.root_offsets()])
                yield
                if not plan.listing:
                    self.line("total_low, total_high = add_wide(total_low, total_high, low, high)")
            if plan.listing:
                self.line("call_back(flush, filled)")
            self.line("return total_low, total_high")

    def prologue(self) -> None:
        """Name the parts of the workspace."""

    def first_arc(self, direction: Direction = ANY) -> str:
        offsets, split, _ = self.csr(direction)
        return f"{split if self.plan.root_is_lowest else offsets}[v0]"

    def root_offsets(self) -> list[str]:
        """The `offsets` of the directions in which a root must have a neighbour."""
        sets = (*self.plan.loops, *self.plan.required_sets)
        needed = {way for cset in sets for level, way in cset.rows if level == 0}
        return [self.csr(way)[0] for way in self.plan.directions if way in needed]

    def skip_if(self, conditions: list[str]) -> None:
        if conditions:
            with self.block(f"if {' or '.join(conditions)}"):
                self.line("continue")

    def skip_other_pieces(self, level: int) -> None:
        if level == 1:
            self.skip_if([f"pieces > 1 and {self.vertex(1)} % pieces != piece"])

    def break_if_stopped(self, level: int) -> None:
        """The innermost loop is short, so it does not check."""
        if level == 0 or level < self.plan.depth - 1:
            with self.block("if is_set(stop)"):
                self.line("break")

    def accumulate(self) -> None:
        for cset in self.plan.counted_sets:
            self.line(f"{self.unbound_name(cset)} = {self.unbound_size(cset)}")
        if self.plan.int128:
            for factors in self.products():
                self.line(f"low, high = add_product(low, high, ({', '.join(factors)},))")
        else:
            self.line(f"low, high = add_wide(low, high, {self.polynomial()}, 0)")
        if self.plan.per_vertex:
            self.line(*(f"{name} += {amount}" for name, amount in self.count_updates()))

    @contextmanager
    def counting_vertices(self, level: int) -> Iterator[None]:
        """Accumulate pending counts for this level's vertex and sets, and flush them on exit."""
        if not self.plan.per_vertex:
            yield
            return
        self.line(" = ".join([*self.pending_counts(level), "0"]))
        yield
        self.line(f"counts[{self.vertex(level)}] += pending_v{level}")
        for cset in self.plan.counted_sets:
            if cset.level == level and cset.is_row:
                start = self.spread_start(cset.direction)
                self.line(f"counts[{start} + {self.vertex(level)}] += {self.pending(cset)}")
            elif cset.level == level:
                self.flush_counts(cset)

    def vertex(self, level: int) -> str:
        return f"v{level}"

    def flush_counts(self, cset: CandidateSet) -> None:
        raise NotImplementedError

    def label(self, cset: CandidateSet) -> str:
        return "labels, -1" if cset.label == NO_LABEL else f"labels, label{cset.label}"
