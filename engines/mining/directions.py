"""The direction of a pattern's edge: which arcs two adjacent vertices may have between them.

Seen from one vertex, a neighbour is joined by an arc out only, an arc in only, or both. A direction
is a set of those three cases, as bits. A fourth bit allows the two vertices to lie in different
strongly connected components.
"""

from collections.abc import Iterable
from functools import reduce

Direction = int

_OUT, _IN, _BOTH, _ACROSS = 1, 2, 4, 8

ONLY_OUT = _OUT | _ACROSS
ONLY_IN = _IN | _ACROSS
MUTUAL = _BOTH
OUT = ONLY_OUT | MUTUAL
IN = ONLY_IN | MUTUAL
ANY = OUT | IN
IMPOSSIBLE = 0

# A dyad is the arcs that a pair does have: 1 for out, 2 for in, 3 for both.
DYADS = {1: ONLY_OUT, 2: ONLY_IN, 3: MUTUAL}

_ARROWS = {_OUT: "->", _IN: "<-", _BOTH: "<->", _OUT | _BOTH: "->", _IN | _BOTH: "<-"}
_ROW_NAMES = {
    _OUT: "OnlyOut",
    _IN: "OnlyIn",
    _BOTH: "Mutual",
    _OUT | _BOTH: "Out",
    _IN | _BOTH: "In",
}


def reverse(direction: Direction) -> Direction:
    """The same edge, seen from its other end."""
    return direction & ~(_OUT | _IN) | (direction & _OUT) << 1 | (direction & _IN) >> 1


def meet(directions: Iterable[Direction]) -> Direction:
    """What satisfies them all, which may be `IMPOSSIBLE`."""
    common = reduce(int.__and__, directions, ANY)
    return common if common & (_OUT | _IN) else common & _BOTH


def allows(direction: Direction, dyad: int) -> bool:
    return bool(direction >> (dyad - 1) & 1)


def needs_arc_out(direction: Direction) -> bool:
    return not direction & _IN


def exact(direction: Direction) -> Direction:
    """As an induced match reads it: a single arrow rules out the opposite arc."""
    return {OUT: ONLY_OUT, IN: ONLY_IN}.get(direction, direction)


def within_component(direction: Direction) -> Direction:
    return direction & ~_ACROSS


def needs_components(direction: Direction) -> bool:
    """Whether it leaves out arcs between components. A mutual pair is always inside one."""
    return direction != MUTUAL and not direction & _ACROSS


def arrow(direction: Direction) -> str:
    return _ARROWS.get(within_component(direction), "-")


def row_name(direction: Direction) -> str:
    """What a plan calls the neighbours in this direction. A star keeps to the component."""
    name = _ROW_NAMES.get(within_component(direction), "N")
    return f"{name}*" if needs_components(direction) else name
