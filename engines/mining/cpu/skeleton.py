"""What every generated Numba kernel has: the loop over roots, the sum and the credits."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphmill.engines.mining.plan import NO_LABEL, Where
from graphmill.engines.mining.writer import Writer


class NumbaWriter(Writer):
    @contextmanager
    def search(self, arrays: list[str], extra: str) -> Iterator[None]:
        """The kernel around the code for one root, `v0`, which leaves its count in (low, high)."""
        plan = self.plan
        arrays = ["offsets", "split", "targets", "labels", *arrays]
        self.line("@bare_kernel")
        names = ", ".join(f"{name}_" for name in arrays)
        with self.block(f"def search(roots, {names}, wanted, {extra}, out, flush, stop)"):
            self.line(*(f"{name} = pointer({name}_)" for name in arrays))
            self.line(*(f"label{slot} = int64(wanted[{slot}])" for slot in self.label_slots()))
            self.line("vertices, credit = len(split_), pointer(out)")
            self.prologue()
            self.line("total_low = total_high = filled = 0")
            with self.block("for root in roots"):
                self.break_if_stopped(0)
                self.line("v0 = int64(root)")
                self.skip_if([f"labels[v0] != label{plan.label_of(0)}"] * bool(plan.pattern.labels))
                self.skip_if([f"offsets[v0 + 1] - {self.first_arc()} < {self.root_degree()}"])
                yield
                if not plan.listing:
                    self.line("total_low, total_high = add_wide(total_low, total_high, low, high)")
            if plan.listing:
                self.line("call_back(flush, filled)")
            self.line("return total_low, total_high")

    def prologue(self) -> None:
        """Name the parts of the workspace."""

    def first_arc(self) -> str:
        return "split[v0]" if self.plan.upward else "offsets[v0]"

    def root_degree(self) -> int:
        """The fewest neighbours with which a root can add anything to the sum."""
        plan = self.plan
        in_loops = sum(0 in where.joined for where in plan.loops)
        return in_loops + any(0 in where.joined for where in plan.needed)

    def skip_if(self, conditions: list[str]) -> None:
        if conditions:
            with self.block(f"if {' or '.join(conditions)}"):
                self.line("continue")

    def break_if_stopped(self, level: int) -> None:
        """The innermost loop is short, so it is spared the check."""
        if level == 0 or level < self.plan.depth - 1:
            with self.block("if is_set(stop)"):
                self.line("break")

    def accumulate(self) -> None:
        self.line(*(f"{self.free(where)} = {self.unbound(where)}" for where in self.plan.sizes))
        if self.plan.wide:
            for factors in self.products():
                self.line(f"low, high = add_product(low, high, ({', '.join(factors)},))")
        else:
            self.line(f"low, high = add_wide(low, high, {self.polynomial()}, 0)")
        if self.plan.per_vertex:
            self.line(*(f"{name} += {amount}" for name, amount in self.credit_steps()))

    @contextmanager
    def credited(self, level: int) -> Iterator[None]:
        """Gather what the code inside owes to this level's vertex and sets, then pay it."""
        if not self.plan.per_vertex:
            yield
            return
        self.line(" = ".join([*self.debts(level), "0"]))
        yield
        self.line(f"credit[{self.vertex(level)}] += due{level}")
        for where in self.plan.sizes:
            if where.ready == level and where.is_row:
                self.line(f"credit[vertices + {self.vertex(level)}] += {self.owed(where)}")
            elif where.ready == level:
                self.pay(where)

    def vertex(self, level: int) -> str:
        return f"v{level}"

    def pay(self, where: Where) -> None:
        raise NotImplementedError

    def label(self, where: Where) -> str:
        return "labels, -1" if where.label == NO_LABEL else f"labels, label{where.label}"
