"""Which variants of a training run to compare."""

from typing import Annotated

from pydantic import Field

from graphmill.configs.approximate import Approximation
from graphmill.configs.base import Section, option


class CompareSettings(Section):
    """Train one graph under each approximation and overlap, beside the one-part baseline."""

    approximations: list[Approximation] = option(
        ["none", "sample", "summary", "ghost", "halo"],
        "An approximation to try.",
        flag="--approximation",
        min_length=1,
    )
    overlaps: list[Annotated[float, Field(ge=0)]] = option(
        [0.02, 0.1, 0.2],
        "An overlap to try with sample and summary.",
        flag="--overlap",
        metavar="SHARE",
        min_length=1,
    )
    seeds: int = option(1, "Average over this many seeds, from the run's own.", metavar="N", ge=1)
