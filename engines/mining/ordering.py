"""Renumbering a graph by ascending degree, into the arrays that the mining kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from graphmill.engines.graph import Graph, place_cursors, sorting_threads
from graphmill.engines.jit import kernel, prefetch
from graphmill.engines.threads import on_threads

BLOCK = 8
# A scattered write waits this many turns for its cache line.
_DELAY = 32
_ROWS_AHEAD = 4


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


def rank_by_degree(
    graph: Graph, last: Sequence[int] = (), threads: int = 1
) -> tuple[NDArray[np.uint32], Adjacency]:
    """An undirected graph's vertices by degree, with those of `last` at the end, and its rows."""
    size, degrees = graph.vertices, graph.degrees
    # NumPy sorts 16-bit keys by radix.
    keys = degrees.astype(np.uint16) if degrees.max(initial=0) < 2**16 else degrees
    order = np.argsort(keys, kind="stable").astype(np.uint32)
    if len(last):
        chosen = np.isin(order, last)
        order = np.concatenate([order[~chosen], order[chosen]])
    offsets, dag_offsets = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    np.cumsum(degrees[order], out=offsets[1:])

    threads = sorting_threads(threads, size, graph.arcs)
    cuts = [*np.searchsorted(offsets, np.arange(threads) * graph.arcs // threads).tolist(), size]
    old, cursors = (graph.offsets, graph.targets), np.zeros((threads, size), np.int64)
    if threads > 1:
        # The last thread's counts would place no other's entries.
        on_threads(lambda t: _count(*old, order[cuts[t] : cuts[t + 1]], cursors[t]), threads - 1)
    place_cursors(cursors, offsets[ranks_of(order)])
    # For each thread, how many of a vertex's neighbours come after the threads before it.
    unseen = [(offsets[1:] - own[order]).astype(np.uint32) for own in cursors]
    # The spare place takes the writes of the first turns.
    targets, split = np.empty(graph.arcs + 1, np.uint32), np.empty(size, np.int64)
    on_threads(lambda t: _renumber(*old, order, cuts[t], cuts[t + 1], cursors[t], targets), threads)
    on_threads(lambda t: _find_splits(offsets, targets, cuts[t], cuts[t + 1], split), threads)

    higher = offsets[1:] - split
    np.cumsum((higher + BLOCK - 1) // BLOCK * BLOCK, out=dag_offsets[1:])
    suffix_lengths, dag = np.zeros(graph.arcs, np.uint32), np.empty(dag_offsets[-1], np.uint32)
    csr = Adjacency(offsets, split, targets[:-1], suffix_lengths, dag_offsets, dag)
    for own in unseen:
        np.minimum(own, higher, out=own, casting="unsafe")
    on_threads(lambda t: _orient(csr, cuts[t], cuts[t + 1], unseen[t]), threads)
    return order, csr


def ranks_of(order: NDArray[np.uint32]) -> NDArray[np.uint32]:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order), dtype=np.uint32)
    return ranks


@kernel
def _count(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    vertices: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> None:
    for i, vertex in enumerate(vertices):
        prefetch(targets, offsets[vertices[min(i + _ROWS_AHEAD, len(vertices) - 1)]])
        for arc in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
            counts[targets[arc]] += 1


@kernel
def _renumber(
    old_offsets: NDArray[np.int64],
    old_targets: NDArray[np.uint32],
    order: NDArray[np.uint32],
    first: int,
    end: int,
    cursors: NDArray[np.int64],
    targets: NDArray[np.uint32],
) -> None:
    """Append each vertex, in rank order, to its neighbours' rows, which leaves them sorted."""
    places, values = np.full(_DELAY, len(targets) - 1, np.uint64), np.zeros(_DELAY, np.uint32)
    turn = uint64(0)
    for vertex in range(first, end):
        prefetch(old_targets, old_offsets[order[min(vertex + _ROWS_AHEAD, end - 1)]])
        old = order[vertex]
        for arc in range(uint64(old_offsets[old]), uint64(old_offsets[old + 1])):
            place = cursors[old_targets[arc]]
            cursors[old_targets[arc]] = place + 1
            prefetch(targets, place)
            targets[places[turn]] = values[turn]
            places[turn], values[turn] = place, vertex
            turn = (turn + uint64(1)) % uint64(_DELAY)
    for i in range(_DELAY):
        targets[places[i]] = values[i]


@kernel
def _find_splits(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    first: int,
    end: int,
    split: NDArray[np.int64],
) -> None:
    for vertex in range(first, end):
        higher = 0
        for arc in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
            higher += targets[arc] > vertex
        split[vertex] = offsets[vertex + 1] - higher


@kernel
def _orient(csr: Adjacency, first: int, end: int, unseen: NDArray[np.uint32]) -> None:
    """Fill `suffix_lengths` and `dag_targets`. `unseen` counts the higher neighbours to come."""
    offsets, split, targets, suffix_lengths, dag_offsets, dag_targets = csr
    for vertex in range(first, end):
        for arc in range(uint64(offsets[vertex]), uint64(split[vertex])):
            unseen[targets[arc]] -= 1
            suffix_lengths[arc] = unseen[targets[arc]]
        shift = dag_offsets[vertex + 1] - offsets[vertex + 1]
        for place in range(dag_offsets[vertex], split[vertex] + shift):
            dag_targets[uint64(place)] = len(split)
        for place in range(split[vertex], offsets[vertex + 1]):
            dag_targets[uint64(place + shift)] = targets[uint64(place)]
