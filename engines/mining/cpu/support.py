"""Minimum-image support on the CPU.

A graph vertex has a bit for each role (pattern vertex) that it may yet play, and one for each that
it is known to play. Cheap local checks strike most roles out, and a depth-first search for one
embedding settles each that is left.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import popcount
from graphmill.engines.mining.cpu.machine import (
    Pointer,
    advance,
    bare_kernel,
    is_set,
    pointer,
    step,
)
from graphmill.engines.mining.cpu.sets import seek
from graphmill.engines.mining.frequent import Blueprint
from graphmill.engines.mining.pattern import MAX_VERTICES, Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Flag, call_stoppable

_NARROWING_PASSES = 4  # further ones strike out too little to pay


class SupportCounter:
    """One thread's workspace. A test touches only the vertices with the pattern's labels."""

    def __init__(self, graph: RankedGraph) -> None:
        self._graph = graph
        self._by_label = np.argsort(graph.labels, kind="stable").astype(np.uint32)
        self._sorted_labels = graph.labels[self._by_label]
        self._roles = np.zeros((2, graph.vertices), np.uint8)
        self._frames = np.empty((5, MAX_VERTICES), np.int64)

    def support(self, pattern: Pattern, least: int) -> int:
        """The pattern's support, or 0 if it is under `least`."""
        graph, blueprint = self._graph, Blueprint.of(pattern)
        codes = np.unique(blueprint.labels)
        ranges = zip(*np.searchsorted(self._sorted_labels, [codes, codes + 1]), strict=True)
        vertices = np.concatenate([self._by_label[start:end] for start, end in ranges])
        arrays = (blueprint.labels, blueprint.neighbours, blueprint.orbits, blueprint.orders)
        rows = (graph.offsets, graph.targets, graph.labels)
        possible, proven = self._roles
        try:
            return call_stoppable(
                _support, vertices, *rows, *arrays, least, possible, proven, self._frames
            )
        finally:
            self._roles[:, vertices] = 0


@step
def _witness(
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
                    place = seek(targets, offsets[vertex], end, image[i])
                    entering = place < end and targets[place] == image[i]
        level += 1 if entering else -1
    return level > 0


@bare_kernel
def _support(
    vertices: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    labels: NDArray[np.int32],
    wanted: NDArray[np.int32],
    neighbours: NDArray[np.int32],
    orbits: NDArray[np.int32],
    orders: NDArray[np.int32],
    least: int,
    possible: NDArray[np.uint8],
    proven: NDArray[np.uint8],
    frames: NDArray[np.int64],
    stop: Flag,
) -> int:
    size, starts, row, roles = len(wanted), pointer(offsets), pointer(targets), pointer(possible)
    open_count, proven_count = frames[3], frames[4]
    for role in range(size):
        open_count[role] = proven_count[role] = 0
        for vertex in vertices:
            degree = starts[vertex + 1] - starts[vertex]
            if labels[vertex] == wanted[role] and degree >= popcount(neighbours[role]):
                roles[vertex] |= 1 << role
                open_count[role] += 1

    for _ in range(_NARROWING_PASSES):
        struck = 0
        for role in range(size):
            needs = neighbours[role]
            for vertex in vertices:
                if roles[vertex] >> role & 1:
                    offered, helpers = 0, -popcount(needs)
                    for arc in range(starts[vertex], starts[vertex + 1]):
                        offered |= roles[row[arc]] & needs
                        helpers += roles[row[arc]] & needs != 0
                        if offered == needs and helpers >= 0:
                            break
                    else:
                        roles[vertex] ^= 1 << role
                        open_count[role] -= 1
                        struck += 1
            if open_count[role] < least:
                return 0
        if not struck:
            break

    # The scarcest role goes first: the others then stop as soon as they match its count.
    support, settled = len(vertices), 0
    while settled != (1 << size) - 1:
        role = -1
        for other in range(size):
            if not settled >> other & 1 and (role < 0 or open_count[other] < open_count[role]):
                role = other
        settled |= orbits[role]
        order = advance(pointer(orders), role * size)
        for vertex in vertices:
            if proven_count[role] >= support:
                break
            if not (roles[vertex] & ~proven[vertex]) >> role & 1:
                continue
            if _witness(vertex, order, neighbours, starts, row, roles, frames, stop):
                for level in range(size):
                    fresh = orbits[order[level]] & ~proven[frames[0, level]]
                    proven[frames[0, level]] |= fresh
                    for other in range(size):
                        proven_count[other] += fresh >> other & 1
            else:
                roles[vertex] &= ~orbits[role]
                open_count[role] -= 1
                if open_count[role] < least:
                    return 0
        support = min(support, proven_count[role])
    return support if support >= least else 0
