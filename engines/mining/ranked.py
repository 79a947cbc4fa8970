"""The graph renumbered by ascending degree.

Comparing two numbers then orients an edge towards the higher degree, which leaves even a hub few
higher neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.mining.arcs import Arcs, Rows
from graphmill.engines.mining.directions import ANY, Direction, reverse
from graphmill.engines.mining.ordering import Adjacency, rank_by_degree, ranks_of

_SAMPLED_EDGES = 256
_MOMENTS = 9


@dataclass(frozen=True)
class GraphStats:
    """What the cost model knows of a graph."""

    vertices: int
    max_degree: int
    max_out_degree: int
    moments: tuple[float, ...]  # sums of the degrees' powers 0, 1, 2, …
    lower_degree: float  # mean degree of an edge's lower end
    mean_out_degree: float  # mean number of higher neighbours of an edge's lower end
    label_shares: tuple[float, ...]

    @property
    def edges(self) -> float:
        return self.moments[1] / 2

    def widest(self, higher: bool) -> int:
        """The most neighbours that a vertex has, or the most `higher` ones."""
        return self.max_out_degree if higher else self.max_degree

    @property
    def mask_words(self) -> int:
        """The words needed for a bitmap of the largest neighbourhood at every vertex."""
        return self.vertices * (self.max_degree // 64 + 1)


@dataclass(frozen=True, eq=False)
class RankedGraph:
    """A vertex's rank is its position in `order`, which ascends by degree.

    In a search around some vertices, those come last instead, and `around` is their number. A
    match then holds one of them if and only if its highest-ranked vertex is one.
    """

    order: NDArray[np.uint32]
    csr: Adjacency
    labels: NDArray[np.int32]
    arcs: Arcs | None = None
    around: int | None = None

    @classmethod
    def of(
        cls,
        graph: Graph,
        labels: NDArray[np.int32] | None = None,
        *,
        directed: bool = False,
        around: Sequence[int] = (),
        threads: int = 1,
    ) -> "RankedGraph":
        """Rank the undirected graph. Labels are codes from 0, or -1 for none.

        With `directed`, a directed graph's arcs are kept beside it, for patterns with arrows.
        """
        order, csr = rank_by_degree(graph.undirected(), around, threads)
        return cls.of_rows(
            order, csr, labels, graph if directed and graph.directed else None, around
        )

    @classmethod
    def of_rows(
        cls,
        order: NDArray[np.uint32],
        csr: Adjacency,
        labels: NDArray[np.int32] | None,
        arrows: Graph | None,
        around: Sequence[int],
    ) -> "RankedGraph":
        """From what `rank_by_degree` gave. `arrows` is the directed graph, to keep its arcs."""
        codes = np.empty(0, np.int32) if labels is None else labels[order].astype(np.int32)
        arcs = None if arrows is None else Arcs(arrows, order, ranks_of(order), Rows(*csr[:3]))
        return cls(order, csr, codes, arcs, len(set(around)) or None)

    @property
    def vertices(self) -> int:
        return len(self.order)

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        return np.diff(self.csr.offsets)

    def first_arcs(self, higher: bool) -> NDArray[np.int64]:
        """Where each vertex's neighbours start, or its `higher` ones."""
        return self.csr.split if higher else self.csr.offsets[:-1]

    def require_arcs(self) -> Arcs:
        if self.arcs is None:
            raise Refusal("arrows need a directed graph; add --directed")
        return self.arcs

    def rows(self, direction: Direction = ANY) -> Rows:
        """Every vertex's neighbours in one direction."""
        return Rows(*self.csr[:3]) if direction == ANY else self.require_arcs().rows(direction)

    def degrees_in(self, direction: Direction) -> NDArray[np.int64]:
        return self.degrees if direction == ANY else self.require_arcs().degrees(direction)

    def row(self, vertex: int, direction: Direction = ANY) -> NDArray[np.uint32]:
        rows = self.csr if direction == ANY else self.rows(direction)
        return rows.targets[rows.offsets[vertex] : rows.offsets[vertex + 1]]

    def neighbour_sums(
        self, values: NDArray[np.uint64], direction: Direction = ANY
    ) -> NDArray[np.uint64]:
        """What each vertex gets, modulo 2^64, if all give their value to each such neighbour."""
        sums, givers = np.zeros_like(values), self.rows(reverse(direction))
        _add_rows(givers.offsets, givers.targets, values, sums)
        return sums

    @cached_property
    def stats(self) -> GraphStats:
        values = np.flatnonzero(frequency := np.bincount(self.degrees))
        counts = frequency[values]
        higher = (self.csr.offsets[1:] - self.csr.split).astype(np.float64)
        edges = max(len(self.csr.targets) // 2, 1)
        shares = np.bincount(self.labels[self.labels >= 0]) / max(self.vertices, 1)
        return GraphStats(
            self.vertices,
            int(values.max(initial=0)),
            int(higher.max(initial=0)),
            tuple(float((values.astype(float) ** k * counts).sum()) for k in range(_MOMENTS)),
            float((higher * self.degrees).sum()) / edges,
            float((higher * higher).sum()) / edges,
            tuple(shares.tolist()),
        )

    @cached_property
    def common_neighbours(self) -> float:
        """The mean number of triangles on an edge, from evenly spaced edges."""
        if not len(self.csr.targets):
            return 0.0
        arcs = np.linspace(0, len(self.csr.targets) - 1, _SAMPLED_EDGES).astype(np.int64)
        sources = np.searchsorted(self.csr.offsets, arcs, side="right") - 1
        found = 0
        for ends in zip(sources.tolist(), self.csr.targets[arcs].tolist(), strict=True):
            short, long = self.row(min(ends)), self.row(max(ends))
            found += int((long.take(np.searchsorted(long, short), mode="clip") == short).sum())
        return found / _SAMPLED_EDGES


@kernel
def _add_rows(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    values: NDArray[np.uint64],
    sums: NDArray[np.uint64],
) -> None:
    for vertex in range(len(sums)):
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            sums[vertex] += values[targets[arc]]
