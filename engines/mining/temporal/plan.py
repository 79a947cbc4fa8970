"""Plans for a pattern of events.

A match is found from its highest-ranked vertex, the root, so a hub's long lists are read once,
for its own matches, and never on behalf of a small neighbour. The root can be at any place in the
pattern, which gives one search for each place. The arcs are not bound in time order: each gets its
range of times from all that are bound before it.

An arc that leads back to the root is not searched for. The root's events, or the paths of two
events that end there, are put in a table first, and a search that meets no entry ends at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import permutations

from graphmill.engines.mining.temporal.events import NO_LABEL, Rows
from graphmill.engines.mining.temporal.pattern import TimedPattern
from graphmill.engines.mining.terms import EventTerm

# The cost model: the events that a scan meets, at the root and elsewhere, the cost of a binary
# search, and the chance that two vertices share an event.
_ROOT_EVENTS, _EVENTS, _LOOKUP, _CLOSING_CHANCE = 200.0, 8.0, 3.0, 0.01


class Kind(Enum):
    SCAN = "scan"  # each event of `near`, whose other end becomes `far`
    COUNT = "count"  # the same, as the size of a range
    PAIR = "pair"  # each event between two bound vertices
    ARC_TABLE = "arc table"  # the same, where `far` is the root
    PATH_TABLE = "path table"  # each path from `near` through a new vertex, `far`, to the root
    PATH_END = "path end"  # that path's second event


@dataclass(frozen=True)
class Step:
    """Binds one arc. Vertices are named by their level: the order in which they are bound."""

    kind: Kind
    near: int
    far: int
    # An earlier step over the same list, whose event must come first. It breaks a fan's symmetry.
    after: int | None = None


@dataclass(frozen=True)
class Search:
    """The search from one place of a pattern. These are arguments, so searches share a kernel."""

    vertices: tuple[int, ...]  # the pattern's vertex at each level
    labels: tuple[int, ...]
    below_root: tuple[bool, ...]
    arcs: tuple[int, ...]  # the pattern's arc at each step
    rows: tuple[Rows, ...]
    # Whether a step reads the list of `far` in place of that of `near`.
    reversed: tuple[bool, ...]
    min_gaps: tuple[tuple[int, ...], ...]  # [i][j]: the least of step i's time minus step j's
    # For a last step that only counts: the lists in which to find the events to leave out.
    pair_rows: Rows | None = None


@dataclass(frozen=True)
class TimedPlan(EventTerm):
    """Its value is its matches, times their vertices if it counts for each vertex."""

    steps: tuple[Step, ...]
    searches: tuple[Search, ...]
    window: int
    listing: bool = False

    @property
    def size(self) -> int:
        return len(self.searches[0].vertices)

    @property
    def rows(self) -> set[Rows]:
        pairs = {search.pair_rows for search in self.searches if search.pair_rows is not None}
        return pairs.union(*(search.rows for search in self.searches))


def plan_searches(
    pattern: TimedPattern, *, per_vertex: bool = False, listing: bool = False, around: bool = False
) -> list[TimedPlan]:
    """Plans that find each match once between them. With `around`, any vertex can be the root."""
    shape = pattern.shape
    everything = range(shape.size)
    # A vertex with one arc leads nowhere, so its rank does not matter to the cost.
    inner = [v for v in everything if around or shape.size == 2 or len(pattern.arcs_at(v)) > 1]
    may_count = not (per_vertex or listing or pattern.is_fan)
    by_steps: dict[tuple[Step, ...], list[Search]] = {}
    for root in _roots(pattern, inner):
        others = [vertex for vertex in everything if vertex != root]
        orders = [others] if pattern.is_fan else permutations(others)
        walks = (_walk(pattern, (root, *order), inner, may_count) for order in orders)
        best = min((walk for walk in walks if walk), key=_Walk.cost)
        by_steps.setdefault(best.steps, []).append(_search(pattern, best, inner))
    return [
        TimedPlan(per_vertex, steps, tuple(searches), pattern.window, listing)
        for steps, searches in by_steps.items()
    ]


def _roots(pattern: TimedPattern, inner: Sequence[int]) -> Iterator[int]:
    """The places of the root, without those that a symmetry makes the same as an earlier one."""
    shape = pattern.shape
    for vertex in inner:
        if pattern.is_fan:
            twins = range(1, vertex)
        else:
            twins = range(vertex if shape.size == 2 and not shape.directed else 0)
        if all(shape.label(twin) != shape.label(vertex) for twin in twins):
            yield vertex


@dataclass(frozen=True)
class _Walk:
    vertices: tuple[int, ...]
    arcs: tuple[int, ...]
    steps: tuple[Step, ...]

    def cost(self) -> float:
        partial_matches, total = 1.0, 0.0
        for step in self.steps[1:]:
            if step.kind == Kind.SCAN:
                partial_matches *= _EVENTS if step.near else _ROOT_EVENTS
                total += partial_matches
            elif step.kind == Kind.PATH_TABLE:
                total += _EVENTS
                partial_matches *= _EVENTS
            else:
                total += partial_matches * (_LOOKUP if step.kind in (Kind.PAIR, Kind.COUNT) else 1)
                partial_matches *= _CLOSING_CHANCE
        return total


def _walk(
    pattern: TimedPattern, order: tuple[int, ...], inner: Sequence[int], may_count: bool
) -> _Walk | None:
    """The steps that bind the vertices in this order, or None if one has no bound neighbour."""
    steps: dict[int, Step] = {}
    has_table = False
    for level, vertex in enumerate(order[1:], 1):
        own = pattern.arcs_at(vertex)
        others = {arc: order.index(sum(pattern.arcs[arc][:2]) - vertex) for arc in own}
        # The root's list is the longest, so it is the last choice for a scan.
        back = sorted((arc for arc in own if others[arc] < level), key=lambda arc: -others[arc])
        if not back:
            return None
        first, *closing = back
        near = others[first]
        is_path = len(own) == len(back) == 2 and near > 0 and others[back[1]] == 0
        if is_path and not has_table and order[near] not in pattern.shape.neighbours[order[0]]:
            steps[first] = Step(Kind.PATH_TABLE, near, level)
            steps[back[1]], has_table = Step(Kind.PATH_END, level, 0), True
            continue
        is_free = vertex not in inner and not pattern.shape.labels
        counts = may_count and is_free and level == len(order) - 1
        after = _twin_step(pattern, order, level)
        steps[first] = Step(Kind.COUNT if counts else Kind.SCAN, near, level, after)
        for arc in reversed(closing):
            uses_table = others[arc] == 0 and not has_table
            steps[arc] = Step(Kind.ARC_TABLE if uses_table else Kind.PAIR, level, others[arc])
            has_table |= uses_table
    return _Walk(order, tuple(steps), tuple(steps.values()))


def _twin_step(pattern: TimedPattern, order: tuple[int, ...], level: int) -> int | None:
    """In a fan, the latest step that bound a far end with the same label as this level's."""
    if not (pattern.is_fan and order[level]):
        return None
    label = pattern.shape.label
    twins = [at for at in range(1, level) if order[at] and label(order[at]) == label(order[level])]
    return twins[-1] - 1 if twins else None


def _search(pattern: TimedPattern, walk: _Walk, inner: Sequence[int]) -> Search:
    rows, flipped, pair_rows, root = [], [], None, walk.vertices[0]
    for number, step in zip(walk.arcs, walk.steps, strict=True):
        arc = pattern.arcs[number]
        leaves_near = arc.tail == walk.vertices[step.near]
        by_end = Rows.OUT_BY_END if arc.directed else Rows.ANY_BY_END
        # A table is filled from the root outwards, against the direction of its steps.
        is_table = step.kind in (Kind.ARC_TABLE, Kind.PATH_TABLE, Kind.PATH_END)
        by_time = (Rows.OUT if leaves_near != is_table else Rows.IN) if arc.directed else Rows.ANY
        rows.append(by_end if step.kind == Kind.PAIR else by_time)
        flipped.append(not leaves_near)
        if step.kind == Kind.COUNT:
            pair_rows = by_end
    labels = pattern.shape.labels or (NO_LABEL,) * pattern.shape.size
    return Search(
        vertices=walk.vertices,
        labels=tuple(labels[vertex] for vertex in walk.vertices),
        below_root=tuple(vertex in inner for vertex in walk.vertices),
        arcs=walk.arcs,
        rows=tuple(rows),
        reversed=tuple(flipped),
        min_gaps=tuple(tuple(pattern.min_gap(a, b, root) for b in walk.arcs) for a in walk.arcs),
        pair_rows=pair_rows,
    )
