"""A pattern of events: a `Pattern`, the order of its arcs, and a window of time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.pattern import Arc, Pattern, automorphisms, parse_arcs, parse_pattern

# Each arc is a nested loop of the generated search.
MAX_ARCS = 12
# Longer than the time between any two dates, and short enough to add to one.
_LONGEST_WINDOW = 1 << 60


@dataclass(frozen=True)
class TimedPattern:
    """The arcs match events at strictly rising times, the last at most `window` after the first.

    A fan's centre is vertex 0. Its events may come in any order, and each set of them counts once.
    With `equal_times`, the times only must not fall.
    """

    shape: Pattern
    arcs: tuple[Arc, ...]
    window: int
    is_fan: bool = False
    equal_times: bool = False

    @property
    def goes_round(self) -> bool:
        """Whether it is an unlabelled cycle of arrows, each starting where the one before ends."""
        steps = pairwise([*self.arcs, self.arcs[0]])
        is_walk = all(arc.directed and arc.head == following.tail for arc, following in steps)
        return is_walk and len(self.arcs) == self.shape.size and not self.shape.labels

    def min_gap(self, arc: int, other: int, root: int) -> int:
        """The least that the time of `arc`, minus the time of `other`, can be.

        A cycle whose events all have one time could start at any of its vertices. It is counted
        only in the search whose `root` is its start.
        """
        if arc <= other or self.is_fan:
            return -self.window
        if not self.equal_times:
            return arc - other
        is_whole_turn = arc - other == len(self.arcs) - 1 and self.goes_round
        return int(is_whole_turn and root != self.arcs[0].tail)

    def arcs_at(self, vertex: int) -> list[int]:
        return [number for number, arc in enumerate(self.arcs) if vertex in (arc.tail, arc.head)]


def parse_timed(
    text: str, window: int, label_names: Sequence[str] = (), *, equal_times: bool = False
) -> TimedPattern:
    """Read a pattern as `parse_pattern` does, and keep the order of its arcs."""
    shape, arcs = parse_pattern(text, label_names), parse_arcs(text)
    name = text.partition(":")[0].strip().lower()
    is_fan = name.endswith(("-fan-in", "-fan-out"))
    if re.search("[a-z]", name) and not shape.directed:
        if shape.is_cycle:
            arcs = [Arc(a, b, directed=False) for a, b in pairwise([*range(shape.size), 0])]
        elif len(arcs) >= shape.size:
            raise Refusal(
                f"pattern {text!r}: its edges have no order of their own; write them in the "
                f"order of their times, as in {shape}"
            )
    if len(arcs) > MAX_ARCS and not is_fan:
        raise Refusal(f"pattern {text!r}: it has {len(arcs)} events, and the limit is {MAX_ARCS}")
    pattern = TimedPattern(shape, tuple(arcs), bounded_window(window), is_fan, equal_times)
    if equal_times and not (is_fan or pattern.goes_round) and (cause := _ambiguity(pattern)):
        raise Refusal(
            f"pattern {text!r}: {cause}, so events with equal times could match it in several "
            "ways; leave out --equal-times"
        )
    return pattern


def _ambiguity(pattern: TimedPattern) -> str | None:
    """What only the order of the times tells apart in a pattern."""
    if not all(arc.directed for arc in pattern.arcs):
        return "it has an edge without an arrow"
    if len(set(pattern.arcs)) < len(pattern.arcs):
        return "it repeats an arc"
    return "it is symmetric" if len(automorphisms(pattern.shape)) > 1 else None


def bounded_window(window: int) -> int:
    return min(window, _LONGEST_WINDOW)
