"""Minimum-image support on the CPU.

A role is a pattern vertex, and its domain is the graph vertices that may match it. A graph vertex
has a bit for each domain that it is still in, and one for each role that it is proven to match.
Cheap neighbourhood filters prune the domains, and a search for one embedding decides the rest.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import popcount
from graphmill.engines.mining.cpu.intrinsics import (
    Pointer,
    advance,
    bare_kernel,
    is_set,
    pointer,
    step,
)
from graphmill.engines.mining.cpu.sets import lower_bound
from graphmill.engines.mining.frequent import PatternArrays
from graphmill.engines.mining.ordering import Adjacency
from graphmill.engines.mining.pattern import MAX_VERTICES, Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Flag, call_stoppable

_FILTER_PASSES = 4  # further ones prune too little


class SupportCounter:
    """One thread's workspace. A test touches only the vertices with the pattern's labels."""

    def __init__(self, graph: RankedGraph) -> None:
        self._graph = graph
        self._by_label = np.argsort(graph.labels, kind="stable").astype(np.uint32)
        self._sorted_labels = graph.labels[self._by_label]
        self._roles = np.zeros((2, graph.vertices), np.uint8)
        self._frames = np.empty((5, MAX_VERTICES), np.int64)

    def support(self, pattern: Pattern, min_support: int) -> int:
        """The pattern's support, or 0 if it is under `min_support`."""
        graph, arrays = self._graph, PatternArrays.of(pattern)
        codes = np.unique(arrays.labels)
        ranges = zip(*np.searchsorted(self._sorted_labels, [codes, codes + 1]), strict=True)
        vertices = np.concatenate([self._by_label[start:end] for start, end in ranges])
        arguments = vertices, graph.csr, graph.labels, arrays, min_support
        try:
            return call_stoppable(_support, *arguments, *self._roles, self._frames)
        finally:
            self._roles[:, vertices] = 0


@step
def _find_embedding(
    root: int,
    order: Pointer,
    neighbours: NDArray[np.int32],
    offsets: Pointer,
    targets: Pointer,
    possible: Pointer,
    frames: NDArray[np.int64],
    stop: Flag,
) -> bool:
    """Look for one embedding that starts at `root`, and leave it in `frames[0]`, by level."""
    image, anchors, places = frames[0], frames[1], frames[2]
    image[0], level, entering = root, 1, True
    while 0 < level < len(neighbours):
        if is_set(stop):
            return False
        role = order[level]
        if entering:
            # Ranks ascend with degree, so the least vertex has the shortest row.
            anchors[level] = 1 << 32
            for i in range(level):
                if neighbours[role] >> order[i] & 1:
                    anchors[level] = min(anchors[level], image[i])
            places[level] = offsets[anchors[level] + 1]
        entering = False
        # Hubs first: they are the likeliest to extend.
        while not entering and places[level] > offsets[anchors[level]]:
            places[level] -= 1
            vertex = image[level] = targets[places[level]]
            entering = possible[vertex] >> role & 1 == 1
            for i in range(level):
                if not entering or image[i] == vertex:
                    entering = False
                    break
                if image[i] != anchors[level] and neighbours[role] >> order[i] & 1:
                    end = offsets[vertex + 1]
                    place = lower_bound(targets, offsets[vertex], end, image[i])
                    entering = place < end and targets[place] == image[i]
        level += 1 if entering else -1
    return level > 0


@bare_kernel
def _support(
    vertices: NDArray[np.uint32],
    csr: Adjacency,
    labels: NDArray[np.int32],
    pattern: PatternArrays,
    min_support: int,
    possible: NDArray[np.uint8],
    proven: NDArray[np.uint8],
    frames: NDArray[np.int64],
    stop: Flag,
) -> int:
    pattern_labels, neighbours, orbits, orders = pattern
    starts, row = pointer(csr.offsets), pointer(csr.targets)
    size, roles = len(pattern_labels), pointer(possible)
    domain_size, proven_count = frames[3], frames[4]
    for role in range(size):
        domain_size[role] = proven_count[role] = 0
        for vertex in vertices:
            degree = starts[vertex + 1] - starts[vertex]
            if labels[vertex] == pattern_labels[role] and degree >= popcount(neighbours[role]):
                roles[vertex] |= 1 << role
                domain_size[role] += 1

    for _ in range(_FILTER_PASSES):
        pruned = 0
        for role in range(size):
            needs = neighbours[role]
            for vertex in vertices:
                if roles[vertex] >> role & 1:
                    offered, surplus = 0, -popcount(needs)
                    for arc in range(starts[vertex], starts[vertex + 1]):
                        offered |= roles[row[arc]] & needs
                        surplus += roles[row[arc]] & needs != 0
                        if offered == needs and surplus >= 0:
                            break
                    else:
                        roles[vertex] ^= 1 << role
                        domain_size[role] -= 1
                        pruned += 1
            if domain_size[role] < min_support:
                return 0
        if not pruned:
            break

    # The smallest domain goes first: the others then stop as soon as they match its count.
    support, decided = len(vertices), 0
    while decided != (1 << size) - 1:
        role = -1
        for other in range(size):
            if not decided >> other & 1 and (role < 0 or domain_size[other] < domain_size[role]):
                role = other
        decided |= orbits[role]
        order = advance(pointer(orders), role * size)
        for vertex in vertices:
            if proven_count[role] >= support:
                break
            if not (roles[vertex] & ~proven[vertex]) >> role & 1:
                continue
            if _find_embedding(vertex, order, neighbours, starts, row, roles, frames, stop):
                for level in range(size):
                    fresh = orbits[order[level]] & ~proven[frames[0, level]]
                    proven[frames[0, level]] |= fresh
                    for other in range(size):
                        proven_count[other] += fresh >> other & 1
            else:
                roles[vertex] &= ~orbits[role]
                domain_size[role] -= 1
                if domain_size[role] < min_support:
                    return 0
        support = min(support, proven_count[role])
    return support if support >= min_support else 0
