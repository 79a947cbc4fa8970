"""What a worker is told about a traversal, and what it keeps between pieces of work."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from numpy.typing import NDArray

from graphmill.configs.traverse import TraverseSettings
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import without_weights
from graphmill.tasks.data.graph import StoredGraph

Route = Literal["cpu", "cuda", "cugraph"]


@dataclass(frozen=True)
class TraversalJob:
    loaded: StoredGraph
    settings: TraverseSettings
    # Vertex indices. The settings hold the user's ids.
    source: int
    personalise: tuple[int, ...]
    route: Route = "cpu"

    def graph(self, *, weights: bool = False) -> Graph:
        read = _read(self.loaded, self.settings.weighted or "sssp" in self.settings.algorithms)
        return read.graph if weights else read.unweighted

    def plan(self, threads: int) -> BlockingPlan:
        """Call this in the worker, whose caches are the ones that count."""
        return BlockingPlan(self.settings.blocking, threads, self.settings.block_vertices)


@dataclass(frozen=True)
class TraversalResult:
    """One algorithm's value for each vertex."""

    values: NDArray[Any]
    seconds: dict[str, float]
    metrics: dict[str, Any] = field(default_factory=dict)
    # True where the value is null.
    unreached: NDArray[Any] | None = None
    blocking: str = "none"
    route: Route = "cpu"

    @property
    def device(self) -> str:
        return "cpu" if self.route == "cpu" else "gpu"


@dataclass(frozen=True)
class _CachedGraph:
    graph: Graph

    @cached_property
    def unweighted(self) -> Graph:
        """Kept, so that algorithms share its transpose."""
        return without_weights(self.graph)


@lru_cache(maxsize=1)
def _read(loaded: StoredGraph, weights: bool) -> _CachedGraph:
    return _CachedGraph(loaded.csr(weights=weights))


def drop_graph() -> None:
    _read.cache_clear()
