"""Settings of the mine stage."""

import builtins
from typing import Self

from pydantic import model_validator

from graphmill.configs.base import StageSection, option

DEFAULT_PATTERNS = ("triangle", "4-cycle")


class MineSettings(StageSection):
    """Count, list and discover subgraph patterns."""

    patterns: builtins.list[str] = option(
        [],
        "A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon, K-clique, "
        "K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. Vertex labels follow a colon, as "
        "in triangle:a,a,b. With nothing else asked for: triangle and 4-cycle.",
        flag="--pattern",
        metavar="PATTERN",
    )
    induced: bool = option(False, "Match a pattern only where its vertices have no further edge.")
    motifs: int | None = option(
        None, "Count every connected induced subgraph of 3, 4 or 5 vertices.", ge=3, le=5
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
    explain: bool = option(False, "Print the plans, and write the generated source beside them.")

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
        if self.per_vertex and not (self.chosen_patterns() or self.motifs):
            raise ValueError("per_vertex needs something to count: add --pattern or --motifs")
        return self

    @property
    def uses_labels(self) -> bool:
        return self.frequent is not None or any(":" in pattern for pattern in self.patterns)

    def chosen_patterns(self) -> tuple[str, ...]:
        """The patterns to count, each once."""
        if self.patterns or self.motifs or self.frequent:
            return tuple(dict.fromkeys(self.patterns))
        return DEFAULT_PATTERNS
