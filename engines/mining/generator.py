"""The base of the code generators: indented text, and a plan's arithmetic as expressions.

Only a plan's integers reach generated source. Labels arrive at run time, as codes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, Factor, SearchPlan


class SourceBuilder:
    """Lines of Python, or of C with `braces`."""

    def __init__(self, *, braces: bool = False) -> None:
        self._braces = braces
        self._lines: list[str] = []
        self._depth = 0

    def line(self, *lines: str) -> None:
        self._lines += [("    " * self._depth + line).rstrip() for line in lines]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(head + (" {" if self._braces else ":"))
        self._depth += 1
        yield
        self._depth -= 1
        if self._braces:
            self.line("}")

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


class Generator(SourceBuilder):
    def __init__(self, plan: SearchPlan, *, braces: bool = False) -> None:
        super().__init__(braces=braces)
        self.plan = plan

    def label_slots(self) -> list[int]:
        pattern = self.plan.pattern
        return sorted({self.plan.label_of(v) for v in range(pattern.size)} - {NO_LABEL})

    def size(self, cset: CandidateSet) -> str:
        return f"size{self.plan.counted_sets.index(cset)}"

    def unbound_name(self, cset: CandidateSet) -> str:
        return f"unbound{self.plan.counted_sets.index(cset)}"

    def adjacency_test(self, first: int, second: int) -> str:
        """Whether the vertices of two levels are adjacent, as 0 or 1."""
        raise NotImplementedError

    def membership_tests(self, cset: CandidateSet) -> dict[int, str]:
        """For each level whose vertex may lie in a set, the test, or "" if it always does."""
        tests = {}
        for level, member in self.plan.bound_members(cset, self.plan.depth).items():
            parts = [self.adjacency_test(a, b) for a, b in member.adjacent_pairs]
            parts += [self.order_test(a, b) for a, b in member.ascending_pairs]
            tests[level] = f"({' & '.join(parts)})" if len(parts) > 1 else "".join(parts)
        return tests

    def unbound_size(self, cset: CandidateSet) -> str:
        """A set's size, less the bound vertices that lie in it."""
        tests = list(self.membership_tests(cset).values())
        certain = [str(tests.count(""))] if "" in tests else []
        return " - ".join([self.size(cset), *filter(None, tests), *certain])

    def order_test(self, low: int, high: int) -> str:
        return f"(v{low} < v{high})"

    def factors(self, coefficient: int, factors: Sequence[Factor]) -> list[str]:
        """A product's factors, its coefficient first unless that is 1."""
        names = [(self.unbound_name(factor.cset), factor.offset) for factor in factors]
        texts = [f"({name} - {offset})" if offset else name for name, offset in names]
        return texts if texts and coefficient == 1 else [str(coefficient), *texts]

    def products(self) -> list[list[str]]:
        return [self.factors(p.coefficient, p.factors) for p in self.plan.products]

    def polynomial(self) -> str:
        return _sum(self.products())

    def pending(self, cset: CandidateSet) -> str:
        return f"pending_set{self.plan.counted_sets.index(cset)}"

    def count_updates(self) -> list[tuple[str, str]]:
        """Variables and what the innermost loop adds to them, for counts per vertex.

        A vertex's count is the sum's derivative in that vertex. One pending count accumulates it
        for all members of a set, and one for the vertex of each level. Each is flushed once, when
        its level ends, so the counts cost about one more pass rather than a step for each match.
        """
        plan, steps = self.plan, []
        own_counts = [
            _sum(self.factors(p.coefficient * p.weights[level], p.factors) for p in plan.products)
            for level in range(plan.depth)
        ]
        for cset in plan.counted_sets:
            derivative = _sum(
                self.factors(p.coefficient * factor.weight, p.factors[:i] + p.factors[i + 1 :])
                for p in plan.products
                for i, factor in enumerate(p.factors)
                if factor.cset == cset and factor.weight
            )
            steps.append((self.pending(cset), derivative))
            for level, test in self.membership_tests(cset).items():
                own_counts[level] += f" - ({derivative}) * {test}" if test else f" - ({derivative})"
        return steps + [(f"pending_v{level}", amount) for level, amount in enumerate(own_counts)]

    def pending_counts(self, level: int) -> list[str]:
        """The variables of `count_updates` that start at 0 at this level."""
        sets = [cset for cset in self.plan.counted_sets if cset.level == level]
        return [f"pending_v{level}", *map(self.pending, sets)]

    def clashes(self, level: int) -> list[int]:
        """The earlier levels whose vertex this level's loop may meet again."""
        return list(self.plan.bound_members(self.plan.loops[level], level))


def _sum(products: Iterable[list[str]]) -> str:
    return " + ".join(" * ".join(factors) for factors in products)


def fold_call(function: str, values: list[str]) -> str:
    """`min` or `max` of any number of expressions, two at a time."""
    first, *rest = values
    return f"{function}({first}, {fold_call(function, rest)})" if rest else first
