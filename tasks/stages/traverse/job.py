"""What a worker is told about a traversal, and what it keeps between pieces of work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.traverse import TraverseSettings
from graphmill.engines.graph import Graph
from graphmill.engines.ranges import highest
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import without_weights
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph

Route = Literal["cpu", "cuda", "cugraph"]
LISTED_COMPONENTS = 5


@dataclass(frozen=True)
class TraversalJob:
    loaded: StoredGraph
    settings: TraverseSettings
    # Vertex indices. The settings hold the user's ids.
    source: int
    personalise: tuple[int, ...]
    route: Route = "cpu"
    # Those that build the graph, if no earlier process has.
    threads: int = 1

    def graph(self, *, weights: bool = False) -> Graph:
        with_weights = self.settings.weighted or "sssp" in self.settings.algorithms
        read = _read(self.loaded, with_weights, self.threads)
        return read.graph if weights else read.unweighted

    def plan(self, threads: int) -> BlockingPlan:
        """Call this in the worker, whose caches are the ones that count."""
        return BlockingPlan(self.settings.blocking, threads, self.settings.block_vertices)


class ComponentSizes(NamedTuple):
    # The size and the first vertex of the first few components.
    largest: list[tuple[int, int]]
    isolated: int


class AnyResult(Protocol):
    """What the findings read of a result, whether it is whole or divided."""

    @property
    def seconds(self) -> dict[str, float]: ...
    @property
    def metrics(self) -> dict[str, Any]: ...
    @property
    def blocking(self) -> str: ...
    @property
    def route(self) -> Route: ...
    @property
    def device(self) -> str: ...
    def highest(self, count: int) -> list[tuple[int, Any]]: ...
    def descending(self) -> Iterator[NDArray[Any]]: ...
    def component_sizes(self) -> ComponentSizes: ...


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

    def highest(self, count: int) -> list[tuple[int, Any]]:
        """The vertices with the highest values, and those. Of equal values the first are taken."""
        return [(int(vertex), self.values[vertex].item()) for vertex in highest(self.values, count)]

    def descending(self) -> Iterator[NDArray[Any]]:
        """The values that are not null, from the highest down, some at a time."""
        yield self._ascending[::-1]

    def component_sizes(self) -> ComponentSizes:
        sizes = np.bincount(self.values)
        listed = enumerate(sizes[:LISTED_COMPONENTS].tolist())
        largest = [(size, int((self.values == number).argmax())) for number, size in listed]
        return ComponentSizes(largest, int(np.count_nonzero(sizes == 1)))

    @cached_property
    def _ascending(self) -> NDArray[Any]:
        return np.sort(self.values if self.unreached is None else self.values[~self.unreached])


def convergence_metrics(iterations: int | None, converged: bool, error: float) -> dict[str, Any]:
    return {"iterations": iterations, "converged": converged, "error_bound": error}


@dataclass(frozen=True)
class _CachedGraph:
    graph: Graph

    @cached_property
    def unweighted(self) -> Graph:
        """Kept, so that algorithms share its transpose."""
        return without_weights(self.graph)


@held
def _read(loaded: StoredGraph, weights: bool, threads: int) -> _CachedGraph:
    return _CachedGraph(loaded.csr(weights=weights, threads=threads))


def drop_graph() -> None:
    _read.cache_clear()
