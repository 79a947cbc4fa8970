"""The sums that kernels compute. Every pattern count is a linear combination of them.

A term is a sum over root vertices, so any split of the roots splits the work. A per-vertex term
also adds to each vertex's count, and its value is the sum of those counts. Their array has a part
for what each vertex gets, one for what each of its neighbours gets, and one more for each direction
in which only some neighbours do.
"""

from dataclasses import dataclass
from typing import ClassVar

from graphmill.engines.mining.directions import ANY, Direction
from graphmill.engines.mining.plan import SearchPlan


@dataclass(frozen=True)
class Stars:
    """Stars, from the degrees alone. Each adds 1 to its centre and to every leaf."""

    leaves: int
    per_vertex: bool
    direction: Direction = ANY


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
class CensusClass:
    """The subgraphs of one class of a directed census. Each adds 1 to its vertices.

    All classes of one size are tallied in one pass. Only triads have counts per vertex.
    """

    size: int
    index: int
    per_vertex: bool


@dataclass(frozen=True)
class EventTerm:
    """The base of the sums over timed events, which bring their own runners."""

    per_vertex: bool


Term = Stars | Triangles | Squares | Pentagons | PivotCliques | SearchPlan | CensusClass | EventTerm


def spread_directions(term: Term) -> tuple[Direction, ...]:
    """The directions of the parts of a term's vertex counts, after the first two."""
    if isinstance(term, SearchPlan):
        return term.spread_directions
    if isinstance(term, Stars) and term.per_vertex and term.direction != ANY:
        return (term.direction,)
    return ()
