"""What each part keeps of the graph around it."""

from typing import Any, Literal

from graphmill.configs.base import StageSection, option

Approximation = Literal["none", "sample", "summary", "ghost", "halo", "refresh"]


class ApproximateSettings(StageSection):
    """Give each part a few extra rows that stand for the rest of the graph."""

    approximation: Approximation = option(
        "ghost",
        "What stands for a part's outside neighbours: nothing (none), some of them (sample), "
        "their centroids (summary), a mean for each boundary vertex (ghost), all (halo), or no "
        "rows but a correction that training renews every --refresh-every epochs (refresh).",
    )
    overlap: float = option(
        0.1,
        "Extra rows as a share of the part's size, for sample and summary.",
        metavar="SHARE",
        ge=0,
    )

    @property
    def uses_overlap(self) -> bool:
        return self.approximation in ("sample", "summary")

    def identity(self) -> dict[str, Any]:
        return super().identity() if self.uses_overlap else {"approximation": self.approximation}
