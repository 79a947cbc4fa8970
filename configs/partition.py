"""How the vertices are split into parts."""

from typing import Literal

from graphmill.configs.base import StageSection, option

Method = Literal["metis", "multilevel", "stream", "random"]


class PartitionSettings(StageSection):
    """Split the vertices into parts of equal size, with equal shares of the training vertices."""

    parts: int = option(
        4,
        "Number of parts. The default shrinks to fit a graph of fewer vertices.",
        metavar="K",
        ge=1,
    )
    method: Method = option(
        "metis",
        "metis cuts the fewest edges; multilevel cuts about as few in a fraction of the time and "
        "memory; stream reads the edges once and never holds them; random ignores them. Each of "
        "the first two gives way to the next where it would not fit in memory.",
    )
