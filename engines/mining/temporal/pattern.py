"""A pattern of events: a `Pattern`, the order of its arcs, and a window of time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.pattern import Arc, Pattern, parse_arcs, parse_pattern

# Each arc is a nested loop of the generated search.
MAX_ARCS = 12
# Longer than the time between any two dates, and short enough to add to one.
_LONGEST_WINDOW = 1 << 60


@dataclass(frozen=True)
class TimedPattern:
    """The arcs match events at strictly rising times, the last at most `window` after the first.

    A fan's centre is vertex 0. Its events may come in any order, and each set of them counts once.
    """

    shape: Pattern
    arcs: tuple[Arc, ...]
    window: int
    is_fan: bool = False

    def min_gap(self, arc: int, other: int) -> int:
        """The least that the time of `arc`, minus the time of `other`, can be."""
        return arc - other if arc > other and not self.is_fan else -self.window

    def arcs_at(self, vertex: int) -> list[int]:
        return [number for number, arc in enumerate(self.arcs) if vertex in (arc.tail, arc.head)]


def parse_timed(text: str, window: int, label_names: Sequence[str] = ()) -> TimedPattern:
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
    return TimedPattern(shape, tuple(arcs), bounded_window(window), is_fan)


def bounded_window(window: int) -> int:
    return min(window, _LONGEST_WINDOW)
