"""The graph renumbered by ascending degree.

Comparing two numbers then orients an edge towards the higher degree, which leaves even a hub few
higher neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.mining.arcs import Arcs, Rows
from graphmill.engines.mining.directions import ANY, Direction, reverse

BLOCK = 8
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

    @property
    def mask_words(self) -> int:
        """The words needed for a bitmap of the largest neighbourhood at every vertex."""
        return self.vertices * (self.max_degree // 64 + 1)


class Adjacency(NamedTuple):
    """A CSR with sorted rows: the lower neighbours and then, from `split`, the higher ones.

    `dag_targets` is the oriented graph: only the higher neighbours. Each row is padded in front to
    whole blocks with the number `vertices`, so that a scan needs no remainder loop. For an arc from
    v down to u, `suffix_lengths` is how many of u's neighbours exceed v.
    """

    offsets: NDArray[np.int64]
    split: NDArray[np.int64]
    targets: NDArray[np.uint32]
    suffix_lengths: NDArray[np.uint32]
    dag_offsets: NDArray[np.int64]
    dag_targets: NDArray[np.uint32]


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
    ) -> "RankedGraph":
        """Rank the undirected graph. Labels are codes from 0, or -1 for none.

        With `directed`, a directed graph's arcs are kept beside it, for patterns with arrows.
        """
        given, graph = graph, graph.undirected()
        size, degrees = graph.vertices, graph.degrees
        # NumPy sorts 16-bit keys by radix.
        keys = degrees.astype(np.uint16) if degrees.max(initial=0) < 2**16 else degrees
        order = np.argsort(keys, kind="stable").astype(np.uint32)
        if len(around):
            chosen = np.isin(order, around)
            order = np.concatenate([order[~chosen], order[chosen]])
        offsets, dag_offsets = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
        np.cumsum(degrees[order], out=offsets[1:])
        ranks = np.empty_like(order)
        ranks[order] = np.arange(size, dtype=np.uint32)
        split, targets = offsets[:-1].copy(), np.empty(graph.arcs, np.uint32)
        _renumber(graph.offsets, graph.targets, order, ranks, offsets[:-1].copy(), split, targets)
        higher = offsets[1:] - split
        np.cumsum((higher + BLOCK - 1) // BLOCK * BLOCK, out=dag_offsets[1:])
        suffix_lengths = np.zeros(graph.arcs, np.uint32)
        dag_targets = np.full(dag_offsets[-1], size, np.uint32)
        csr = Adjacency(offsets, split, targets, suffix_lengths, dag_offsets, dag_targets)
        _orient(csr, higher.astype(np.uint32))
        codes = np.empty(0, np.int32) if labels is None else labels[order].astype(np.int32)
        rows = Rows(offsets, split, targets)
        arcs = Arcs(given, order, ranks, rows) if directed and given.directed else None
        return cls(order, csr, codes, arcs, len(set(around)) or None)

    @property
    def vertices(self) -> int:
        return len(self.order)

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        return np.diff(self.csr.offsets)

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
        values, counts = np.unique(self.degrees, return_counts=True)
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
def _renumber(
    old_offsets: NDArray[np.int64],
    old_targets: NDArray[np.uint32],
    order: NDArray[np.uint32],
    ranks: NDArray[np.uint32],
    free: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
) -> None:
    """Append each vertex, in rank order, to its neighbours' rows, which leaves them sorted."""
    for vertex in range(len(order)):
        split[vertex] = free[vertex]
        old = order[vertex]
        for arc in range(np.uint64(old_offsets[old]), np.uint64(old_offsets[old + 1])):
            neighbour = ranks[old_targets[arc]]
            targets[np.uint64(free[neighbour])] = vertex
            free[neighbour] += 1


@kernel
def _orient(csr: Adjacency, unseen: NDArray[np.uint32]) -> None:
    """Fill `suffix_lengths` and `dag_targets`. `unseen` starts as the out-degrees in the DAG."""
    offsets, split, targets, suffix_lengths, dag_offsets, dag_targets = csr
    for vertex in range(len(split)):
        for arc in range(np.uint64(offsets[vertex]), np.uint64(split[vertex])):
            unseen[targets[arc]] -= 1
            suffix_lengths[arc] = unseen[targets[arc]]
        shift = dag_offsets[vertex + 1] - offsets[vertex + 1]
        for place in range(split[vertex], offsets[vertex + 1]):
            dag_targets[np.uint64(place + shift)] = targets[np.uint64(place)]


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
