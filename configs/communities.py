"""Settings of the communities stage."""

from graphmill.configs.base import StageSection, option


class CommunitySettings(StageSection):
    """Groups of vertices with more edges among them than chance would give."""

    resolution: float = option(
        1.0,
        "Modularity's resolution. A higher one gives more and smaller communities.",
        metavar="R",
        gt=0,
        le=1e9,
    )
    weighted: bool = option(False, "Count each edge by its weight.")
    iterations: int | None = option(
        None,
        "Passes of the Leiden algorithm on a CPU, each from the last one's result. Default: 2, "
        "and up to 20 on a small graph.",
        metavar="N",
        ge=1,
        le=1000,
    )
