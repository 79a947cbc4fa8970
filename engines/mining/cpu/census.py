"""Every directed class of 3 or 4 vertices at once, in one pass over the edges.

The kernels add each subgraph to `tally` once, under its code: the dyads of the pairs 01, 02, 12,
or of 01, 02, 03, 12, 13, 23, two bits each. Only triangles and 4-cliques are visited. The other
shapes are products of degrees, of the triangles on an edge, or of the wedges between two vertices.
"""

from collections import Counter
from itertools import combinations_with_replacement
from math import factorial, prod
from typing import Any, TypeAlias

import numpy as np
from numpy import int64
from numpy.typing import NDArray

from graphmill.engines.mining.census import digraph_classes
from graphmill.engines.mining.cpu.intrinsics import (
    Pointer,
    advance,
    bare_kernel,
    is_set,
    pointer,
    step,
)
from graphmill.engines.mining.directions import DYADS
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import call_stoppable

Integer: TypeAlias = int | int64

# A vertex's wedge counters: one for each pair of dyads, and their total.
_WEDGE_SLOTS = 10
# Below this degree, the stars of all vertices together fit in 64 bits.
_SMALL_DEGREE = 1 << 14


class DirectedCensus:
    """One thread's workspace for the census of one size."""

    def __init__(self, graph: RankedGraph, size: int) -> None:
        self.size, self.classes = size, digraph_classes(size)
        csr, arcs, vertices = graph.csr, graph.require_arcs(), graph.vertices
        self._degrees = arcs.dyad_degrees
        self._tally_triads = _tally_triads_below if graph.around else _tally_triads
        self._arrays: tuple[NDArray[Any], ...] = (
            *(csr.offsets, csr.split, csr.targets, csr.suffix_lengths),
            *(arcs.dyads, self._degrees, np.zeros(vertices, np.uint8)),
        )
        if size == 4:
            self._arrays += (
                np.zeros(vertices, np.uint8),
                np.empty(graph.stats.max_degree + 1, np.uint32),
                np.zeros(vertices * _WEDGE_SLOTS, np.uint32),
                np.empty(vertices + 1, np.uint32),
                np.zeros(3 * 16, np.int64),
            )

    def count(self, roots: NDArray[np.uint32], vertex_counts: NDArray[np.int64]) -> list[int]:
        """The roots' share of each class.

        `vertex_counts` is empty, or for triads has a row for each vertex and a column for each
        class. Each subgraph then adds 1 to its vertices.
        """
        class_of = self.classes.class_of
        tally = np.zeros(len(class_of), np.int64)
        if self.size == 3:
            call_stoppable(self._tally_triads, roots, *self._arrays, class_of, vertex_counts, tally)
        else:
            call_stoppable(_tally_tetrads, roots, *self._arrays, tally)
        totals = np.zeros(len(self.classes.patterns), np.int64)
        connected = class_of >= 0
        np.add.at(totals, class_of[connected], tally[connected])
        shares: list[int] = totals.tolist()
        if self.size == 4:
            for code, stars in _three_stars(self._degrees[roots]).items():
                shares[class_of[code]] += stars
        return shares


def _three_stars(degrees: NDArray[np.uint32]) -> Counter[int]:
    """The stars of three leaves at vertices of these degrees, by code. They may pass 64 bits."""
    stars: Counter[int] = Counter()
    is_small = degrees.max(axis=1, initial=0) < _SMALL_DEGREE
    for part in (degrees[is_small].astype(np.int64), degrees[~is_small].astype(object)):
        for dyads in combinations_with_replacement(DYADS, 3) if len(part) else ():
            a, b, c = (part[:, dyad] - dyads[:i].count(dyad) for i, dyad in enumerate(dyads))
            orders = prod(factorial(dyads.count(dyad)) for dyad in DYADS)
            stars[dyads[0] | dyads[1] << 2 | dyads[2] << 4] += int((a * b * c).sum()) // orders
    return stars


@step
def _flip(dyad: Integer) -> Integer:
    """The dyad as its other vertex sees it."""
    return (dyad & 1) << 1 | dyad >> 1


@step
def _mark_dyads(row: Pointer, dyads: Pointer, start: int, end: int, marks: Pointer) -> None:
    """Mark these neighbours with their dyads. Doing so again clears them."""
    for arc in range(start, end):
        marks[row[arc]] ^= dyads[arc]


@step
def _pairs(first: Integer, second: Integer, same: bool) -> Integer:
    """The ways to take one of each of two groups, or two of one."""
    return first * (first - 1) >> 1 if same else first * second


@bare_kernel
def _tally_triads(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    arc_dyads: NDArray[np.uint8],
    dyad_degrees: NDArray[np.uint32],
    vertex_marks: NDArray[np.uint8],
    class_of: NDArray[np.int64],
    vertex_counts: NDArray[np.int64],
    tallies: NDArray[np.int64],
    stop: NDArray[np.int64],
) -> None:
    """Tally the wedges whose centre is a root, and the triangles whose middle vertex is."""
    starts, row, suffix = pointer(offsets), pointer(targets), pointer(suffix_lengths)
    dyads, marks, tally = pointer(arc_dyads), pointer(vertex_marks), pointer(tallies)
    classes, counts = pointer(class_of), pointer(vertex_counts)
    per_vertex, width = len(vertex_counts) > 0, vertex_counts.shape[1]
    for vertex in roots:
        if is_set(stop):
            break
        root = int64(vertex)
        first, middle, last = starts[root], split[root], starts[root + 1]
        degree = advance(pointer(dyad_degrees), 4 * root)
        for a in range(1, 4):
            for b in range(a, 4):
                wedges = _pairs(int64(degree[a]), int64(degree[b]), a == b)
                tally[a | b << 2] += wedges
                if per_vertex:
                    counts[root * width + classes[a | b << 2]] += wedges
        for arc in range(first, last if per_vertex else first):
            own = int64(dyads[arc])
            for b in range(1, 4):
                counts[row[arc] * width + classes[own | b << 2]] += int64(degree[b]) - (own == b)
        if first == middle or middle == last:
            continue
        _mark_dyads(row, dyads, middle, last, marks)
        for arc in range(first, middle):
            end = starts[row[arc] + 1]
            for place in range(end - suffix[arc], end):
                if marks[row[place]]:
                    code = int64(dyads[arc] | marks[row[place]] << 2 | dyads[place] << 4)
                    tally[code] += 1
                    if per_vertex:
                        counts[root * width + classes[code]] += 1
                        counts[row[arc] * width + classes[code]] += 1
                        counts[row[place] * width + classes[code]] += 1
        _mark_dyads(row, dyads, middle, last, marks)


@bare_kernel
def _tally_triads_below(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    arc_dyads: NDArray[np.uint8],
    dyad_degrees: NDArray[np.uint32],
    vertex_marks: NDArray[np.uint8],
    class_of: NDArray[np.int64],
    vertex_counts: NDArray[np.int64],
    tallies: NDArray[np.int64],
    stop: NDArray[np.int64],
) -> None:
    """Tally the wedges and triangles whose highest vertex is a root, for a search around them."""
    starts, row, suffix = pointer(offsets), pointer(targets), pointer(suffix_lengths)
    dyads, marks, tally = pointer(arc_dyads), pointer(vertex_marks), pointer(tallies)
    classes, counts = pointer(class_of), pointer(vertex_counts)
    per_vertex, width = len(vertex_counts) > 0, vertex_counts.shape[1]
    for vertex in roots:
        root = int64(vertex)
        first, middle = starts[root], split[root]
        _mark_dyads(row, dyads, first, middle, marks)
        for b in range(1, 4):
            lower = int64(dyad_degrees[root, b])
            for arc in range(middle, starts[root + 1]):
                lower -= dyads[arc] == b
            # A wedge at the root is tallied from its earlier end.
            later = lower
            for arc in range(first, middle):
                own = int64(dyads[arc])
                later -= own == b
                tally[own | b << 2] += later
                if per_vertex:
                    counts[root * width + classes[own | b << 2]] += later
                    counts[row[arc] * width + classes[own | b << 2]] += lower - (own == b)
        for arc in range(first, middle):
            if is_set(stop):
                break
            near = int64(row[arc])
            for place in range(starts[near], starts[near + 1] - suffix[arc] - 1):
                far = int64(row[place])
                wedge = int64(dyads[arc]) | int64(dyads[place]) << 4
                closes = marks[far] != 0 and far < near
                for closed in range(1 + closes):
                    code = wedge | closed * int64(marks[far]) << 2
                    tally[code] += 1
                    if per_vertex:
                        counts[root * width + classes[code]] += 1
                        counts[near * width + classes[code]] += 1
                        counts[far * width + classes[code]] += 1
        _mark_dyads(row, dyads, first, middle, marks)


@step
def _tally_on_edge(
    dyad: Integer, top_degree: Pointer, low_degree: Pointer, apexes: Pointer, tally: Pointer
) -> None:
    """Tally the paths, tailed triangles and diamonds around the edge from vertex 0 down to 1.

    `apexes` counts common neighbours by their dyads to both ends, in three groups: below both,
    between them, and above both. A tail is charged to the edge from its corner to the lower of the
    triangle's other vertices.
    """
    back = _flip(dyad)
    for a in range(1, 4):
        for b in range(1, 4):
            kind = a | b << 2
            above, between = apexes[32 + kind], apexes[16 + kind]
            triangles = apexes[kind] + between + above
            ends = (int64(top_degree[a]) - (a == dyad)) * (int64(low_degree[b]) - (b == back))
            tally[dyad | a << 2 | b << 8] += ends - triangles
            if not triangles:
                continue
            code = dyad | a << 2 | b << 6
            for c in range(1, 4):
                top_tails = int64(top_degree[c]) - (c == dyad) - (c == a)
                tally[code | c << 4] += (between + above) * top_tails
                tally[code | c << 8] += above * (int64(low_degree[c]) - (c == back) - (c == b))
            for other in range(kind, 16):
                if other & 3:
                    others = apexes[other] + apexes[16 + other] + apexes[32 + other]
                    diamond = code | (other & 3) << 4 | (other >> 2) << 8
                    tally[diamond] += _pairs(triangles, others, other == kind)
    for i in range(3 * 16):
        apexes[i] = 0


@step
def _tally_cliques(
    dyad: Integer,
    common: Pointer,
    size: int,
    kinds: Pointer,
    offsets: Pointer,
    split: Pointer,
    targets: Pointer,
    dyads: Pointer,
    tally: Pointer,
) -> None:
    """Tally the edges among an edge's lower common neighbours, and clear their `kinds`."""
    for i in range(size):
        third, kind = common[i], int64(kinds[common[i]])
        code = dyad | (kind & 3) << 2 | (kind >> 2) << 6
        kinds[third] = 0
        for place in range(split[third], offsets[third + 1]):
            if targets[place] > common[size - 1]:
                break
            other = int64(kinds[targets[place]])
            if other:
                tally[code | (other & 3) << 4 | (other >> 2) << 8 | int64(dyads[place]) << 10] += 1


@step
def _tally_cycles(wedges: Pointer, tally: Pointer) -> None:
    """Tally the pairs of wedges from vertex 0 to vertex 3, through 1 and 2."""
    for one in range(9):
        if wedges[one]:
            code = (one // 3 + 1) | (one % 3 + 1) << 8
            for other in range(one, 9):
                cycles = _pairs(int64(wedges[one]), int64(wedges[other]), one == other)
                tally[code | (other // 3 + 1) << 2 | (other % 3 + 1) << 10] += cycles


@bare_kernel
def _tally_tetrads(
    roots: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    suffix_lengths: NDArray[np.uint32],
    arc_dyads: NDArray[np.uint8],
    dyad_degrees: NDArray[np.uint32],
    vertex_marks: NDArray[np.uint8],
    common_marks: NDArray[np.uint8],
    common_list: NDArray[np.uint32],
    wedge_table: NDArray[np.uint32],
    wedge_ends: NDArray[np.uint32],
    apex_counts: NDArray[np.int64],
    tallies: NDArray[np.int64],
    stop: NDArray[np.int64],
) -> None:
    """Tally every shape but the stars, from the edges that lead down from a root.

    Each edge scans its lower end's row, so a hub's row is scanned only by still larger hubs.
    """
    starts, middles, row = pointer(offsets), pointer(split), pointer(targets)
    dyads, degrees, tally = pointer(arc_dyads), pointer(dyad_degrees), pointer(tallies)
    marks, shared, common = pointer(vertex_marks), pointer(common_marks), pointer(common_list)
    table, touched, apexes = pointer(wedge_table), pointer(wedge_ends), pointer(apex_counts)
    for vertex in roots:
        root, used = int64(vertex), 0
        _mark_dyads(row, dyads, starts[root], starts[root + 1], marks)
        for arc in range(starts[root], middles[root]):
            if is_set(stop):
                break
            low, dyad, found = int64(row[arc]), int64(dyads[arc]), 0
            own_place = starts[low + 1] - suffix_lengths[arc] - 1
            for place in range(starts[low], starts[low + 1]):
                far, onward = int64(row[place]), int64(dyads[place])
                if place < own_place:
                    wedges = advance(table, far * _WEDGE_SLOTS)
                    touched[used] = far
                    used += wedges[9] == 0
                    wedges[9] += 1
                    wedges[3 * dyad + onward - 4] += 1
                if marks[far]:
                    kind = int64(marks[far]) | onward << 2
                    apexes[16 * (int64(far > low) + int64(far > root)) + kind] += 1
                    if far < low:
                        common[found], shared[far] = far, kind
                        found += 1
            top_degree, low_degree = advance(degrees, 4 * root), advance(degrees, 4 * low)
            _tally_on_edge(dyad, top_degree, low_degree, apexes, tally)
            _tally_cliques(dyad, common, found, shared, starts, middles, row, dyads, tally)
        _mark_dyads(row, dyads, starts[root], starts[root + 1], marks)
        for i in range(used):
            wedges = advance(table, int64(touched[i]) * _WEDGE_SLOTS)
            if wedges[9] > 1:
                _tally_cycles(wedges, tally)
            for slot in range(_WEDGE_SLOTS):
                wedges[slot] = 0
