"""The sums that kernels compute. Every pattern count is a linear combination of them.

A term is a sum over root vertices, so any split of the roots splits the work. A per-vertex term
also adds to each vertex's count, and its value is the sum of those counts. Their array has two
halves: what each vertex gets, and then what each of its neighbours gets.
"""

from dataclasses import dataclass
from typing import ClassVar

from graphmill.engines.mining.plan import SearchPlan


@dataclass(frozen=True)
class Stars:
    """Stars, from the degrees alone. Each adds 1 to its centre and to every leaf."""

    leaves: int
    per_vertex: bool


@dataclass(frozen=True)
class Triangles:
    """Triangles. Each adds 1 to its vertices."""

    per_vertex: bool


@dataclass(frozen=True)
class Squares:
    """4-cycles, as pairs of wedges. Each adds 2 to its vertices."""

    per_vertex: bool


@dataclass(frozen=True)
class Pentagons:
    """5-cycles, as pairs of wedges with adjacent ends. Totals only."""

    per_vertex: ClassVar[bool] = False


@dataclass(frozen=True)
class PivotCliques:
    """Cliques, by pivoting. Each adds 1 to its vertices."""

    size: int
    per_vertex: bool


@dataclass(frozen=True)
class EventTerm:
    """The base of the sums over timed events, which bring their own runners."""

    per_vertex: bool


Term = Stars | Triangles | Squares | Pentagons | PivotCliques | SearchPlan | EventTerm
