"""What the code generators share: indented text, and a plan's arithmetic as expressions.

Only a plan's integers reach generated source. Labels arrive at run time, as codes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from graphmill.engines.mining.plan import NO_LABEL, Factor, Plan, Where


class Writer:
    """Lines of Python, or of C with `braces`."""

    def __init__(self, plan: Plan, *, braces: bool = False) -> None:
        self.plan, self._braces = plan, braces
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

    def label_slots(self) -> list[int]:
        pattern = self.plan.pattern
        return sorted({self.plan.label_of(v) for v in range(pattern.size)} - {NO_LABEL})

    def size(self, where: Where) -> str:
        return f"size{self.plan.sizes.index(where)}"

    def free(self, where: Where) -> str:
        return f"free{self.plan.sizes.index(where)}"

    def adjacent(self, first: int, second: int) -> str:
        """Whether the vertices of two levels are adjacent, as 0 or 1."""
        raise NotImplementedError

    def inside(self, where: Where) -> dict[int, str]:
        """For each level whose vertex may lie in a set, the test, or "" if it always does."""
        tests = {}
        for level, member in self.plan.members(where, self.plan.depth).items():
            parts = [self.adjacent(a, b) for a, b in member.adjacent]
            parts += [self.ascends(a, b) for a, b in member.ascending]
            tests[level] = f"({' & '.join(parts)})" if len(parts) > 1 else "".join(parts)
        return tests

    def unbound(self, where: Where) -> str:
        """A set's size, less the bound vertices that lie in it."""
        tests = list(self.inside(where).values())
        certain = [str(tests.count(""))] * ("" in tests)
        return " - ".join([self.size(where), *filter(None, tests), *certain])

    def ascends(self, low: int, high: int) -> str:
        return f"(v{low} < v{high})"

    def factors(self, coefficient: int, factors: Sequence[Factor]) -> list[str]:
        """A product's factors, its coefficient first unless that is 1."""
        texts = [f"({self.free(w)} - {less})" if less else self.free(w) for w, less, _ in factors]
        return [str(coefficient)] * (coefficient != 1 or not texts) + texts

    def products(self) -> list[list[str]]:
        return [self.factors(p.coefficient, p.factors) for p in self.plan.products]

    def polynomial(self) -> str:
        return _sum(self.products())

    def owed(self, where: Where) -> str:
        return f"owed{self.plan.sizes.index(where)}"

    def credit_steps(self) -> list[tuple[str, str]]:
        """Variables and what the innermost loop adds to them, for counts per vertex.

        A vertex's count is the sum's derivative in that vertex. `owed` gathers it for every member
        of a set, and `due` for the vertex of a level. Each is paid once, when its level ends, so
        the counts cost about one more pass rather than a step for each match.
        """
        plan, steps = self.plan, []
        due = [
            _sum(self.factors(p.coefficient * p.weights[level], p.factors) for p in plan.products)
            for level in range(plan.depth)
        ]
        for where in plan.sizes:
            share = _sum(
                self.factors(p.coefficient * factor.weight, p.factors[:i] + p.factors[i + 1 :])
                for p in plan.products
                for i, factor in enumerate(p.factors)
                if factor.where == where and factor.weight
            )
            steps.append((self.owed(where), share))
            for level, test in self.inside(where).items():
                due[level] += f" - ({share})" + f" * {test}" * bool(test)
        return steps + [(f"due{level}", amount) for level, amount in enumerate(due)]

    def debts(self, level: int) -> list[str]:
        """The variables of `credit_steps` that start at 0 at this level."""
        return [f"due{level}", *(self.owed(w) for w in self.plan.sizes if w.ready == level)]

    def clashes(self, level: int) -> list[int]:
        """The earlier levels whose vertex this level's loop may meet again."""
        return list(self.plan.members(self.plan.loops[level], level))


def _sum(products: Iterable[list[str]]) -> str:
    return " + ".join(" * ".join(factors) for factors in products)


def extreme(function: str, values: list[str]) -> str:
    """`min` or `max` of any number of expressions, two at a time."""
    first, *rest = values
    return f"{function}({first}, {extreme(function, rest)})" if rest else first
