"""What every generated CUDA kernel has: the labels, the total and the pending counts."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphmill.engines.mining.generator import Generator
from graphmill.engines.mining.plan import SearchPlan


class CudaGenerator(Generator):
    def __init__(self, plan: SearchPlan) -> None:
        super().__init__(plan, braces=True)

    @contextmanager
    def search(self, signature: str) -> Iterator[None]:
        """The kernel around a loop over tasks, which adds to `total`."""
        *head, last = signature.split("\n")
        self.line(*head)
        with self.block(last):
            self.line(*(f"const int label{slot} = wanted[{slot}];" for slot in self.label_slots()))
            self.line("Int128 total = {0, 0};")
            yield

    def start_pending_counts(self, level: int) -> None:
        if self.plan.per_vertex:
            self.line(f"u64 {', '.join(f'{name} = 0' for name in self.pending_counts(level))};")

    def accumulate(self) -> None:
        plan = self.plan
        # Unsigned, so that vertex counts may wrap. The total fits, or else takes 128 bits.
        for cset in plan.counted_sets:
            self.line(f"const u64 {self.unbound_name(cset)} = {self.unbound_size(cset)};")
        if plan.per_vertex:
            self.line(*(f"{name} += {amount};" for name, amount in self.count_updates()))
        if not self.plan.int128:
            self.line(f"total.add(Int128{{(u64)({self.polynomial()}), 0}});")
            return
        for factors in self.products():
            times = "".join(f".times({factor})" for factor in factors)
            self.line(f"total.add(Int128{{1, 0}}{times});")
