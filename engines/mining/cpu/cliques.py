"""Cliques of any size, over a bit matrix of each root's higher neighbours.

Counting uses pivoting (Jain and Seshadhri, "The Power of Pivoting for Exact Clique Counting"):
a path of the search tree stands for its held vertices with any subset of its pivots, so a large
clique is one leaf, not a binomial number of them.
"""

from math import comb
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from graphmill.engines.jit import lowest_bit, popcount
from graphmill.engines.mining.cpu.intrinsics import (
    Pointer,
    advance,
    bare_kernel,
    call_back,
    is_set,
    pointer,
    step,
    without_lowest,
)
from graphmill.engines.mining.cpu.sets import fill_bitmap, fill_matrix, mirror_matrix
from graphmill.engines.mining.ordering import BLOCK, Adjacency
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Flag, call_stoppable

# What the search keeps for each depth.
_NEEDED, _PIVOTS, _PIVOT, _TAKEN, _FIELDS = range(5)
_CLOSED_FORM = 2  # with this many vertices to go, a set's size and edges give the answer


class PivotTables(NamedTuple):
    """One thread's search. `leaves[k, n]` counts the times that it found C(n, k) cliques."""

    leaves: NDArray[np.int64]
    binomials: NDArray[np.uint64]
    sets: NDArray[np.int64]
    frames: NDArray[np.int64]

    @classmethod
    def empty(cls, size: int, max_out_degree: int) -> "PivotTables":
        width = max_out_degree + 1
        binomials = np.zeros((width, size + 1), np.uint64)
        binomials[:, 0] = 1
        for k in range(size):
            np.cumsum(binomials[:-1, k], out=binomials[1:, k + 1])
        sets = np.empty(2 * (width + 1) * ((width + 63) // 64), np.int64)
        frames = np.empty((width + 1) * _FIELDS, np.int64)
        return cls(np.zeros((size + 1, width), np.int64), binomials, sets, frames)

    def cliques(self) -> int:
        leaves = self.leaves
        return sum(int(leaves[k, n]) * comb(n, k) for k, n in np.argwhere(leaves).tolist())


class CliqueSearch:
    """One thread's workspace for cliques of one size."""

    def __init__(self, graph: RankedGraph, size: int) -> None:
        width = graph.stats.max_out_degree + 1
        self.size, self.work = size, 0
        self._tables = PivotTables.empty(size, graph.stats.max_out_degree)
        self._arguments = (
            size,
            graph.csr,
            np.zeros(graph.vertices + 1, np.uint16),
            np.empty(width + 2 * BLOCK, np.uint16),
            np.empty(2 * (width + 1) * ((width + 63) // 64), np.int64),
        )

    def count(self, roots: NDArray[np.uint32], counts: NDArray[np.int64]) -> int:
        """The cliques whose lowest vertex is a root. Counts in `counts` wrap at 2^64."""
        self._tables.leaves.fill(0)
        arguments = (*self._arguments, self._tables, counts.view(np.uint64))
        self.work += call_stoppable(_pivot, roots, *arguments)
        return self._tables.cliques()

    def list(self, roots: NDArray[np.uint32], out: NDArray[np.uint32], flush: int) -> None:
        call_stoppable(_list, roots, *self._arguments, self._tables.frames, out, flush)


@step
def _take_lowest(bitmap: Pointer, words: int) -> int:
    """Remove and return the lowest member, or -1."""
    for word in range(words):
        if bitmap[word]:
            place: int = word * 64 + lowest_bit(bitmap[word])
            bitmap[word] = without_lowest(bitmap[word])
            return place
    return -1


@step
def _and_count(first: Pointer, second: Pointer, words: int) -> int:
    found = 0
    for word in range(words):
        found += popcount(first[word] & second[word])
    return found


@step
def _summarise(candidates: Pointer, matrix: Pointer, words: int) -> tuple[int, int, int]:
    """A set's size, its edges, and its member with the most neighbours in it."""
    size = ends = 0
    best = most = -1
    for word in range(words):
        bits = candidates[word]
        while bits:
            member = word * 64 + lowest_bit(bits)
            bits = without_lowest(bits)
            degree = _and_count(candidates, advance(matrix, member * words), words)
            size += 1
            ends += degree
            if degree > most:
                best, most = member, degree
    return size, ends >> 1, best


@step
def _completions(
    binomials: NDArray[np.uint64], needed: int, pivots: int, size: int, edges: int
) -> np.uint64:
    """The ways to take `needed` vertices from the pivots and at most an edge of a set."""
    ways = uint64(0)
    if pivots >= 0:
        ways += binomials[pivots, needed]
        if needed >= 1:
            ways += binomials[pivots, needed - 1] * uint64(size)
        if needed >= 2:
            ways += binomials[pivots, needed - 2] * uint64(edges)
    return ways


@step
def search_matrix(
    matrix: Pointer,
    members: Pointer,
    width: int,
    root: int,
    clique_size: int,
    tables: PivotTables,
    counts: NDArray[np.uint64],
    stop: Flag,
) -> int:
    """Add one root's cliques to `tables.leaves`, and return the rows intersected.

    The matrix is symmetric. `root` and `members` are the vertices' places in `counts`.
    """
    leaves, binomials = tables.leaves, tables.binomials
    sets, stack, words, work = pointer(tables.sets), pointer(tables.frames), (width + 63) >> 6, 0
    for word in range(words):
        sets[word] = -1
    if width & 63:
        sets[words - 1] = ~(-1 << (width & 63))
    stack[_NEEDED], stack[_PIVOTS] = clique_size - 1, 0
    depth, entering = 0, True
    while depth >= 0:
        if is_set(stop):
            return work
        frame, candidates = advance(stack, depth * _FIELDS), advance(sets, 2 * depth * words)
        branches = advance(candidates, words)
        needed, pivots = frame[_NEEDED], frame[_PIVOTS]
        if entering:
            size, edges, pivot = _summarise(candidates, matrix, words)
            work += size + 1
            complete = 2 * edges == size * (size - 1)
            if complete or needed <= _CLOSED_FORM:
                if complete:
                    pivots, size, edges = pivots + size, 0, 0
                leaves[needed, pivots] += 1
                leaves[needed - 1, pivots] += size
                leaves[max(needed - 2, 0), pivots] += edges * (needed > 1)
                if len(counts):
                    held = _completions(binomials, needed, pivots, size, edges)
                    optional = _completions(binomials, needed - 1, pivots - 1, size, edges)
                    counts[root] += held
                    for above in range(depth):
                        taken = stack[above * _FIELDS + _TAKEN]
                        is_pivot = taken == stack[above * _FIELDS + _PIVOT]
                        counts[members[taken]] += optional if is_pivot else held
                    for word in range(words):
                        branches[word] = candidates[word]
                    for _ in range(_and_count(branches, branches, words)):
                        member = _take_lowest(branches, words)
                        degree = _and_count(candidates, advance(matrix, member * words), words)
                        inside = _completions(binomials, needed - 1, pivots, degree, 0)
                        counts[members[member]] += optional if complete else inside
                depth, entering = depth - 1, False
                continue
            frame[_PIVOT] = pivot
            for word in range(words):
                branches[word] = candidates[word] & ~matrix[pivot * words + word]
        taken = _take_lowest(branches, words)
        if taken < 0:
            depth, entering = depth - 1, False
            continue
        is_pivot = taken == frame[_PIVOT]
        frame[_TAKEN] = taken
        frame[_FIELDS + _NEEDED] = needed - 1 + is_pivot
        frame[_FIELDS + _PIVOTS] = pivots + is_pivot
        candidates[taken >> 6] &= ~(1 << (taken & 63))
        left = 0
        for word in range(words):
            candidates[2 * words + word] = candidates[word] & matrix[taken * words + word]
            left += popcount(candidates[2 * words + word])
        entering = left + pivots + 1 >= needed
        depth += entering
    return work


@bare_kernel
def _pivot(
    roots: NDArray[np.uint32],
    clique_size: int,
    csr: Adjacency,
    slots: NDArray[np.uint16],
    hits: NDArray[np.uint16],
    bits: NDArray[np.int64],
    tables: PivotTables,
    counts: NDArray[np.uint64],
    stop: Flag,
) -> int:
    """Search from each root, and return the rows intersected."""
    offsets, split, targets, _, dag_offsets, dag_targets = csr
    matrix, work = pointer(bits), 0
    for root in roots:
        width = offsets[root + 1] - split[root]
        if width < clique_size - 1 or is_set(stop):
            continue
        members = advance(pointer(targets), split[root])
        dag_starts, up = pointer(dag_offsets), pointer(dag_targets)
        fill_matrix(members, width, dag_starts, up, pointer(slots), pointer(hits), matrix)
        mirror_matrix(width, matrix)
        work += search_matrix(matrix, members, width, root, clique_size, tables, counts, stop)
    return work


@bare_kernel
def _list(
    roots: NDArray[np.uint32],
    clique_size: int,
    csr: Adjacency,
    slots: NDArray[np.uint16],
    hits: NDArray[np.uint16],
    bits: NDArray[np.int64],
    path: NDArray[np.int64],
    out: NDArray[np.uint32],
    flush: int,
    stop: Flag,
) -> None:
    """Write cliques to `out`, calling `flush` whenever it fills, until that returns true."""
    offsets, split, targets, _, dag_offsets, dag_targets = csr
    matrix, filled = pointer(bits), 0
    for root in roots:
        width = offsets[root + 1] - split[root]
        if width < clique_size - 1:
            continue
        members, words = advance(pointer(targets), split[root]), (width + 63) >> 6
        dag_starts, up = pointer(dag_offsets), pointer(dag_targets)
        fill_matrix(members, width, dag_starts, up, pointer(slots), pointer(hits), matrix)
        sets = advance(matrix, width * words)
        fill_bitmap(members, width, members, -1, sets)
        path[0], depth = root, 1
        while depth:
            if is_set(stop):
                return
            candidates = advance(sets, (depth - 1) * words)
            if _and_count(candidates, candidates, words) < clique_size - depth:
                depth -= 1
                continue
            taken = _take_lowest(candidates, words)
            path[depth] = members[taken]
            if depth + 1 < clique_size:
                for word in range(words):
                    candidates[words + word] = candidates[word] & matrix[taken * words + word]
                depth += 1
                continue
            for i in range(clique_size):
                out[filled + i] = path[i]
            filled += clique_size
            if filled == len(out):
                if call_back(flush, filled):
                    return
                filled = 0
    call_back(flush, filled)
