"""The directions of a ranked graph's edges, and its neighbour lists in each direction."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.mining.directions import DYADS, OUT, Direction, allows, needs_components

_NO_COMPONENTS = np.empty(0, np.int32)


class Rows(NamedTuple):
    """A CSR with sorted rows: the lower neighbours and then, from `split`, the higher ones."""

    offsets: NDArray[np.int64]
    split: NDArray[np.int64]
    targets: NDArray[np.uint32]


class Arcs:
    """`dyads` lies beside the undirected rows: 1 for an arc out, 2 for an arc in, 3 for both.

    The lists of a direction are built when a plan first needs them.
    """

    def __init__(
        self, graph: Graph, order: NDArray[np.uint32], ranks: NDArray[np.uint32], rows: Rows
    ) -> None:
        self._all = rows
        self.dyads = np.zeros(len(rows.targets), np.uint8)
        _find_dyads(graph.offsets, graph.targets, order, ranks, rows, self.dyads)
        self._degrees: dict[Direction, NDArray[np.int64]] = {}
        self._rows: dict[Direction, Rows] = {}

    @cached_property
    def dyad_degrees(self) -> NDArray[np.uint32]:
        """For each vertex, its neighbours of each dyad. Column 0 is empty."""
        degrees = np.zeros((len(self._all.split), 4), np.uint32)
        _count_dyads(self._all.offsets, self.dyads, degrees)
        return degrees

    @cached_property
    def components(self) -> NDArray[np.int32]:
        """Each vertex's strongly connected component."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        offsets, split, targets = self.rows(OUT)
        # SciPy wants a float for each arc. A broadcast one takes no memory.
        ones = np.broadcast_to(1.0, len(targets))
        ends = targets.view(np.int32), offsets.astype(np.int32) if len(targets) < 2**31 else offsets
        matrix = csr_array((ones, *ends), shape=(len(split), len(split)))
        return np.asarray(connected_components(matrix, connection="strong")[1], np.int32)

    def degrees(self, direction: Direction) -> NDArray[np.int64]:
        if direction not in self._degrees:
            degrees = np.zeros(len(self._all.split), np.int64)
            if needs_components(direction):
                _count_kept(self._all, self.dyads, direction, self.components, degrees)
            else:
                for dyad in DYADS:
                    if allows(direction, dyad):
                        degrees += self.dyad_degrees[:, dyad]
            self._degrees[direction] = degrees
        return self._degrees[direction]

    def rows(self, direction: Direction) -> Rows:
        if direction not in self._rows:
            offsets = np.zeros(len(self._all.offsets), np.int64)
            np.cumsum(self.degrees(direction), out=offsets[1:])
            # The filter writes each neighbour before it knows whether to keep it.
            kept = Rows(offsets, offsets[:-1].copy(), np.empty(offsets[-1] + 1, np.uint32))
            components = self.components if needs_components(direction) else _NO_COMPONENTS
            _filter_rows(self._all, self.dyads, direction, components, kept)
            self._rows[direction] = kept._replace(targets=kept.targets[:-1])
        return self._rows[direction]


@kernel
def _find_dyads(
    old_offsets: NDArray[np.int64],
    old_targets: NDArray[np.uint32],
    order: NDArray[np.uint32],
    ranks: NDArray[np.uint32],
    rows: Rows,
    dyads: NDArray[np.uint8],
) -> None:
    """Rows are sorted, so going up the vertices meets each row's entries in order."""
    offsets, _, targets = rows
    mirrors, last_tail = offsets[:-1].copy(), np.full(len(order), -1, np.int32)
    for vertex in range(len(order)):
        old = order[vertex]
        for arc in range(np.uint64(old_offsets[old]), np.uint64(old_offsets[old + 1])):
            last_tail[ranks[old_targets[arc]]] = vertex
        for arc in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
            neighbour = targets[arc]
            is_out = np.uint8(last_tail[neighbour] == vertex)
            dyads[arc] |= is_out
            dyads[np.uint64(mirrors[neighbour])] |= is_out << 1
            mirrors[neighbour] += 1


@kernel
def _count_dyads(
    offsets: NDArray[np.int64], dyads: NDArray[np.uint8], degrees: NDArray[np.uint32]
) -> None:
    for vertex in range(len(degrees)):
        for arc in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
            degrees[vertex, dyads[arc]] += 1


@kernel
def _count_kept(
    rows: Rows,
    dyads: NDArray[np.uint8],
    direction: int,
    components: NDArray[np.int32],
    degrees: NDArray[np.int64],
) -> None:
    offsets, _, targets = rows
    for vertex in range(len(degrees)):
        for arc in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
            inside = components[targets[arc]] == components[vertex]
            degrees[vertex] += direction >> (dyads[arc] - 1) & inside


@kernel
def _filter_rows(
    rows: Rows, dyads: NDArray[np.uint8], direction: int, components: NDArray[np.int32], kept: Rows
) -> None:
    offsets, split, targets = rows
    filled = 0
    for vertex in range(len(split)):
        for arc in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
            neighbour = targets[arc]
            inside = not len(components) or components[neighbour] == components[vertex]
            keep = direction >> (dyads[arc] - 1) & inside
            kept.targets[np.uint64(filled)] = neighbour
            kept.split[vertex] += keep & (neighbour < vertex)
            filled += keep
