"""The sums that kernels compute. Every answer is a linear combination of them.

A term is a sum over root vertices, so any split of the roots splits the work. A per-vertex term
also credits vertices, and its value is the sum of all those credits. They go into an array of two
halves: what each vertex gets, and then what each of its neighbours gets.
"""

from dataclasses import dataclass
from typing import ClassVar

from graphmill.engines.mining.plan import Plan


@dataclass(frozen=True)
class Stars:
    """Stars, from the degrees alone. Each credits 1 to its centre and to every leaf."""

    leaves: int
    per_vertex: bool


@dataclass(frozen=True)
class Triangles:
    """Triangles. Each credits 1 to its vertices."""

    per_vertex: bool


@dataclass(frozen=True)
class Squares:
    """4-cycles, as pairs of wedges. Each credits 2 to its vertices."""

    per_vertex: bool


@dataclass(frozen=True)
class Pentagons:
    """5-cycles, as pairs of wedges with adjacent ends. Totals only."""

    per_vertex: ClassVar[bool] = False


@dataclass(frozen=True)
class Pivots:
    """Cliques, by pivoting. Each credits 1 to its vertices."""

    size: int
    per_vertex: bool


Term = Stars | Triangles | Squares | Pentagons | Pivots | Plan
