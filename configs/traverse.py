"""Settings of the traverse stage."""

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from graphmill.configs.base import StageSection, option

Algorithm = Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]

# Settings that only some algorithms read. Without those, they stay out of the output's key.
_READ_BY = {
    "iterations": {"pagerank"},
    "max_iterations": {"pagerank"},
    "tolerance": {"pagerank"},
    "damping": {"pagerank"},
    "personalise": {"pagerank"},
    "samples": {"betweenness"},
}


class TraverseSettings(StageSection):
    """Ranks, distances, centralities and components."""

    algorithms: list[Algorithm] = option(
        ["pagerank", "components"],
        "What to compute. Each gives a column of the table `values`.",
        flag="--algorithm",
        min_length=1,
    )
    source: str | None = option(None, "The vertex that bfs and sssp start from.", metavar="ID")
    personalise: list[str] = option(
        [], "Personalise PageRank: the walk restarts only at these vertices.", metavar="ID"
    )
    side: Literal["src", "dst"] | None = option(
        None,
        "In a bipartite graph, the side that holds the source and the personalised vertices. "
        "Needed only for an id that both sides have.",
    )
    damping: float = option(0.85, "The chance that PageRank's walk follows an edge.")
    tolerance: float = option(
        1e-6, "PageRank stops once it is this close to the exact ranks, in L1.", ge=1e-14, lt=1
    )
    max_iterations: int = option(
        1000, "PageRank gives up here, with a warning and the ranks so far.", metavar="N", ge=1
    )
    iterations: int | None = option(
        None, "Run exactly N PageRank iterations, with no convergence test.", metavar="N", ge=0
    )
    weighted: bool = option(
        False, "Use edge weights: as strengths in PageRank, and as lengths in betweenness."
    )
    samples: int | None = option(
        None, "Estimate betweenness from N random sources, not from all.", metavar="N", ge=1
    )
    blocking: Literal["auto", "none", "tocab-pull", "tocab-push", "bins"] = option(
        "auto", "How the graph is cut to fit the cache. It changes only the speed.", hashed=False
    )
    block_vertices: int | None = option(
        None,
        "Vertices in a block, rounded down to a power of two. By default it follows the cache.",
        metavar="N",
        hashed=False,
        ge=1,
    )

    @field_validator("algorithms", "personalise")
    @classmethod
    def _without_repeats(cls, values: list[str]) -> list[str]:
        return list(dict.fromkeys(values))

    @field_validator("damping")
    @classmethod
    def _damping_is_a_chance(cls, damping: float) -> float:
        if not 0 < damping < 1:
            raise ValueError(f"damping must lie strictly between 0 and 1, not {damping:g}")
        return damping

    @model_validator(mode="after")
    def _source_is_given(self) -> Self:
        for algorithm in self.algorithms:
            if algorithm in ("bfs", "sssp") and self.source is None and self.enabled:
                raise ValueError(f"{algorithm} needs a vertex to start from: give --source ID")
        return self

    @property
    def is_sampled(self) -> bool:
        """Whether the seed decides the result."""
        return self.samples is not None and "betweenness" in self.algorithms

    def identity(self) -> dict[str, Any]:
        chosen = set(self.algorithms)
        return {
            name: value
            for name, value in super().identity().items()
            if chosen & _READ_BY.get(name, chosen)
        }
