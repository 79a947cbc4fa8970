"""What the code generators share: indented text, and a plan's arithmetic as expressions.

Only a plan's integers reach generated source. Labels arrive at run time, as codes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphmill.engines.mining.plan import NO_LABEL, Plan, Where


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

    def unbound(self, where: Where, adjacent: Callable[[int, int], str], name: str = "v") -> str:
        """A set's size, less the bound vertices that lie in it."""
        certain, parts = 0, [self.size(where)]
        for member in self.plan.members(where, self.plan.depth).values():
            tests = [adjacent(a, b) for a, b in member.adjacent]
            tests += [self.ascends(a, b, name) for a, b in member.ascending]
            if tests:
                parts.append(f"({' & '.join(tests)})")
            else:
                certain += 1
        return " - ".join(parts + [str(certain)] * bool(certain))

    def ascends(self, low: int, high: int, name: str) -> str:
        return f"({name}{low} < {name}{high})"

    def products(self) -> list[list[str]]:
        """The factors of each product, its coefficient first unless that is 1."""
        return [
            [str(product.coefficient)] * (product.coefficient != 1 or not product.factors)
            + [
                f"({self.free(w)} - {less})" if less else self.free(w)
                for w, less in product.factors
            ]
            for product in self.plan.products
        ]

    def polynomial(self) -> str:
        return " + ".join(" * ".join(factors) for factors in self.products())

    def clashes(self, level: int) -> list[int]:
        """The earlier levels whose vertex this level's loop may meet again."""
        return list(self.plan.members(self.plan.loops[level], level))


def extreme(function: str, values: list[str]) -> str:
    """`min` or `max` of any number of expressions, two at a time."""
    first, *rest = values
    return f"{function}({first}, {extreme(function, rest)})" if rest else first
