"""Settings of the mine stage."""

import builtins
import re
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from graphmill.configs.base import StageSection, option, parsed_by
from graphmill.configs.times import age

DEFAULT_PATTERNS = ("triangle", "4-cycle")
# Left out of the key while unset, so that outputs stored without these settings are reused.
_HASHED_IF_SET = ("by_direction", "triads", "equal_times", "temporal_motifs", "around")
# A pattern may end in `within 7d`, or in `without times`, whatever the setting `within` says.
_OWN_WINDOW = re.compile(r"(.*?)\s(?:within\b(.*)|(without\s+times\s*))", re.IGNORECASE | re.DOTALL)


def split_window(pattern: str, within: str | None = None) -> tuple[str, str | None]:
    """The pattern as the compiler reads it, and its window: its own if it has one, or `within`."""
    shape, colon, labels = pattern.partition(":")
    if own := _OWN_WINDOW.fullmatch(shape):
        return own[1].strip() + colon + labels, None if own[3] else own[2].strip()
    return pattern, within


class MineSettings(StageSection):
    """Count, list and discover subgraph patterns."""

    patterns: builtins.list[str] = option(
        [],
        "A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon, K-clique, "
        "K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-forward, "
        "bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0. Vertex "
        "labels follow a colon, as in triangle:a,a,b. With nothing else asked for: triangle and "
        "4-cycle.",
        flag="--pattern",
        metavar="PATTERN",
    )
    induced: bool = option(False, "Match a pattern only where its vertices have no further edge.")
    motifs: int | None = option(
        None, "Count every connected induced subgraph of 3, 4 or 5 vertices.", ge=3, le=5
    )
    by_direction: bool = option(
        False, "With --motifs 3 or 4, tell motifs apart by their arrows: 13 or 199 classes."
    )
    triads: bool = option(False, "Count the 13 connected triads of a directed graph.")
    within: str | None = option(
        None,
        "Match events in time order: a pattern's arcs in the order written, the last at most this "
        "long after the first, such as 90min or 7d. One pattern can have a window of its own, as "
        "in '3-fan-in within 1h'.",
        metavar="AGE",
    )
    equal_times: bool = option(
        False,
        "Let an event of a match have the same time as the one before it. For times that are "
        "whole days.",
    )
    temporal_motifs: bool = option(
        False, "Count the 36 motifs of three events on up to three vertices. Needs --within."
    )
    around: builtins.list[str] = option(
        [], "Keep only the matches that hold one of these vertices.", metavar="ID"
    )
    around_side: Literal["src", "dst"] | None = option(
        None,
        "In a bipartite graph, the side that holds the vertices of --around. Needed only for an "
        "id that both sides have.",
    )
    significance: int | None = option(
        None,
        "Compare each count with those in N rewirings of the graph that keep every degree.",
        metavar="N",
        ge=2,
    )
    per_vertex: bool = option(False, "Also count the matches that hold each vertex.")
    list: bool = option(False, "Write the matches themselves.")
    limit: int | None = option(None, "List at most this many matches of each pattern.", ge=1)
    frequent: int | None = option(
        None,
        "Find the frequent labelled patterns of 1 to EDGES edges.",
        metavar="EDGES",
        ge=1,
        le=6,
    )
    support: int | None = option(None, "The minimum-image support of a frequent pattern.", ge=1)
    estimate: bool = option(
        False, "Count a sample, and give a confidence interval and the time of the exact run."
    )
    estimate_share: float = option(
        0.05, "The share of chunks that an estimate samples.", metavar="SHARE", gt=0, le=1
    )
    estimate_seconds: float = option(
        20.0,
        "The time that an estimate may take, once the graph is in memory.",
        metavar="SECONDS",
        gt=0,
    )
    explain: bool = option(False, "Print the plans, and write the generated source beside them.")

    _window = parsed_by(age, "within")

    @field_validator("around")
    @classmethod
    def _without_repeats(cls, ids: builtins.list[str]) -> builtins.list[str]:
        return list(dict.fromkeys(ids))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.limit is not None and not self.list:
            raise ValueError("limit applies to listing: add --list")
        if (self.frequent is None) != (self.support is None):
            raise ValueError("frequent and support go together, as in --frequent 3 --support 100")
        if self.estimate and (self.per_vertex or self.list or self.frequent):
            raise ValueError("estimate gives totals only: leave out per_vertex, list and frequent")
        if self.list and not self.chosen_patterns():
            raise ValueError("list needs a pattern: add --pattern")
        if self.per_vertex and not (self.chosen_patterns() or self.motifs or self.triads):
            raise ValueError("per_vertex needs something to count: add --pattern or --motifs")
        if self.by_direction and self.motifs not in (3, 4):
            raise ValueError("by_direction applies to a census: add --motifs 3 or --motifs 4")
        if self.by_direction and self.motifs == 4 and (self.per_vertex or self.around):
            raise ValueError(
                "the 199 directed motifs of 4 vertices come as totals only: leave out per_vertex "
                "and around, or name the motifs that you want with --pattern"
            )
        if self.around_side and not self.around:
            raise ValueError("around_side is the side of the vertices of around: add --around")
        if self.around and (self.estimate or self.frequent or self.significance):
            raise ValueError("around does not go with estimate, frequent or significance")
        if self.significance and self.estimate:
            raise ValueError("significance compares exact counts: leave out estimate")
        if self.significance and not (self.chosen_patterns() or self.motifs or self.triads):
            raise ValueError("significance needs something to count: add --pattern or --triads")
        return self

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.temporal_motifs and self.within is None:
            raise ValueError("temporal_motifs needs a window: add --within, as in --within 1h")
        if self.within is not None and not (self.patterns or self.temporal_motifs):
            raise ValueError(
                "within needs something to match in time order: add --temporal-motifs, or a "
                "pattern such as --pattern directed-3-cycle"
            )
        if self.equal_times and self.temporal_motifs:
            raise ValueError("temporal_motifs need strictly rising times: leave out equal_times")
        if self.equal_times and not self.windows():
            raise ValueError("equal_times is for patterns in time order: add --within")
        for window in self.windows().values():
            age(window)
        if self.list and self.windows() and self.static_patterns():
            raise ValueError("list takes patterns with a window or patterns without, not both")
        if self.estimate and self.uses_events:
            raise ValueError("estimate is for patterns without times: leave it out, or --within")
        for name in ("induced", "significance"):
            if getattr(self, name) and not self.uses_edges:
                raise ValueError(f"{name} is for patterns without times: leave it out, or --within")
        return self

    def identity(self) -> dict[str, Any]:
        hashed = super().identity()
        if not self.estimate:
            del hashed["estimate_seconds"]
        return {
            name: value for name, value in hashed.items() if value or name not in _HASHED_IF_SET
        }

    @property
    def uses_edges(self) -> bool:
        """Whether anything is asked for that takes no account of time."""
        return bool(self.static_patterns() or self.motifs or self.triads or self.frequent)

    @property
    def uses_events(self) -> bool:
        return self.temporal_motifs or bool(self.windows())

    def windows(self) -> dict[str, str]:
        """The window of each pattern that is matched in time order."""
        chosen = {text: split_window(text, self.within)[1] for text in self.patterns}
        return {text: window for text, window in chosen.items() if window is not None}

    def feature_name(self, pattern: str) -> str:
        """A name for the pattern's counts that means the same under any settings."""
        shape, window = split_window(pattern, self.within)
        return shape if window is None else f"{shape} within {window}"

    def pattern_of_feature(self, name: str) -> str:
        """The pattern that gives a feature under these settings."""
        is_static = split_window(name)[1] is None
        return f"{name} without times" if is_static and self.within else name

    def static_patterns(self) -> tuple[str, ...]:
        """The chosen patterns that are matched without regard to time."""
        timed = self.windows()
        return tuple(text for text in self.chosen_patterns() if text not in timed)

    @property
    def uses_labels(self) -> bool:
        return self.frequent is not None or any(":" in pattern for pattern in self.patterns)

    def chosen_patterns(self) -> tuple[str, ...]:
        """The patterns to count, each once."""
        if self.patterns or self.motifs or self.frequent or self.triads or self.temporal_motifs:
            return tuple(dict.fromkeys(self.patterns))
        return DEFAULT_PATTERNS
