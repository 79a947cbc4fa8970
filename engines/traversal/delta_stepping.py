"""Shortest paths on threads, by delta-stepping (Meyer and Sanders, 2003).

Reached vertices wait in buckets of distances that are `delta` wide. A round takes the lowest bucket
and relaxes its vertices' arcs on all threads. While a thread's own part of that bucket is small, it
goes on without waiting for the others, which saves most rounds on a road network (Zhang et al.,
CGO 2020). Every order of relaxing ends at the same distances, to the last bit.

Non-negative floats compare as their bits do, so threads lower a distance by an integer swap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.handoff import barrier
from graphmill.engines.jit import compare_and_swap, fetch_add, inlined, kernel, prefetch
from graphmill.engines.threads import in_lockstep
from graphmill.engines.traversal.intrinsics import U, float_bits
from graphmill.engines.traversal.scheduling import useful_threads

# Buckets are open for this many deltas from a base. One more holds everything beyond.
_OPEN = 1024
# A bucket is a chain of blocks. A block's first word is the next block, and block 0 is none.
_BLOCK = 64
_TASK_VERTICES = 64
_OWN_VERTICES = 1024
_AHEAD = 8
_SAMPLED_ARCS = 1024
# Weights that no delta suits make the search visit the graph many times. It then gives up.
_MOST_VISITS = 16
# The shared counters, each in a cache line of its own.
_FRONTIER, _NEXT_TASK, _BLOCKS, _WORK = 0, 16, 32, 48
_LINE = 16


class _Shared(NamedTuple):
    distances: NDArray[np.float64]
    bits: NDArray[np.int64]  # the same memory
    # The distance with which each vertex last had its arcs relaxed, as bits.
    relaxed: NDArray[np.int64]
    frontier: NDArray[np.uint32]
    blocks: NDArray[np.uint32]
    counters: NDArray[np.int64]
    arrivals: NDArray[np.int64]
    # Each thread's lowest bucket, or its least distance beyond the open ones.
    lowest: NDArray[np.float64]


def delta_stepping(
    graph: Graph, source: int, threads: int, delta: float | None = None
) -> NDArray[np.float64] | None:
    """The distances, or None if the weights are too uneven for this method."""
    assert graph.weights is not None
    vertices, threads = graph.vertices, useful_threads(threads, graph.arcs)
    distances = np.full(vertices, np.inf)
    distances[source] = 0.0
    # Only the pages of blocks that are used are ever touched.
    blocks = min((graph.arcs + vertices) // (_BLOCK - 1) + threads * 2 * _OPEN, 2**32 // _BLOCK)
    shared = _Shared(
        distances,
        distances.view(np.int64),
        np.full(vertices, -1, np.int64),
        np.empty(vertices, np.uint32),
        np.empty(blocks * _BLOCK, np.uint32),
        np.zeros(_WORK + 1, np.int64),
        np.zeros(1, np.int64),
        np.zeros(threads * _LINE),
    )
    # For each bucket, the place after its last entry. The last item heads the free blocks.
    ends = np.zeros((threads, _OPEN + _LINE), np.int64)
    own = np.empty((threads, _OWN_VERTICES), np.uint32)
    budget = _MOST_VISITS * (graph.arcs + vertices)
    given = (
        graph.offsets,
        graph.targets,
        graph.weights,
        source,
        1 / (delta or _delta(graph)),
        budget,
    )
    in_lockstep(lambda t: _search(t, threads, *given, shared, ends[t], own[t]), threads)
    return distances if shared.counters[_WORK] <= budget else None


def _delta(graph: Graph) -> float:
    """A dense graph needs narrow buckets to relax each arc once, and a sparse one wide buckets to
    have any work in them."""
    assert graph.weights is not None
    sample = np.sort(graph.weights[:: graph.arcs // _SAMPLED_ARCS + 1])
    positive = sample[sample > 0]
    typical = float(positive[len(positive) // 2]) if len(positive) else 1.0
    degree = max(graph.arcs, 1) / max(int(np.count_nonzero(graph.degrees)), 1)
    return min(max(typical * 16 / degree**2, typical / 64, 1e-300), 1e300)


@kernel
def _search(
    thread: int,
    threads: int,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.float64],
    source: int,
    per_delta: float,
    budget: int,
    shared: _Shared,
    ends: NDArray[np.int64],
    own: NDArray[np.uint32],
) -> None:
    distances, bits, relaxed, frontier, blocks, counters, arrivals, lowest = shared
    base, bucket = 0.0, 0
    if thread == 0:
        _push(blocks, counters, budget, ends, 0, source)
    while True:
        _take(blocks, ends, bucket, bits, relaxed, own, frontier, counters)
        barrier(arrivals, threads)
        size, work, shares = counters[_FRONTIER], 0, True
        while True:
            first = fetch_add(counters, _NEXT_TASK, _TASK_VERTICES) if shares else size
            if first < size:
                queue, last, count = frontier, min(first + _TASK_VERTICES, size), size
            else:
                shares, first, queue = False, 0, own
                last = count = _take_few(blocks, ends, bucket, bits, relaxed, own)
                if not count or work > budget:
                    break
            for place in range(first, last):
                prefetch(offsets, queue[U(min(place + _AHEAD, count - 1))])
                soon = queue[U(min(place + _AHEAD // 2, count - 1))]
                for line in range(offsets[soon], min(offsets[soon + 1], offsets[soon] + 64), 8):
                    prefetch(targets, line)
                    prefetch(weights, line)
                prefetch(distances, soon)
                vertex = queue[U(place)]
                distance, start, end = distances[vertex], offsets[vertex], offsets[vertex + 1]
                work += end - start + 1
                for arc in range(start, end):
                    target, shorter = targets[U(arc)], distance + weights[U(arc)]
                    known = distances[target]
                    while shorter < known:
                        if compare_and_swap(bits, target, float_bits(known), float_bits(shorter)):
                            to = max(_bucket_of(shorter, base, per_delta), bucket)
                            if (
                                to == bucket
                                or known == np.inf
                                or to < _bucket_of(known, base, per_delta)
                            ):
                                _push(blocks, counters, budget, ends, to, target)
                            break
                        known = distances[target]
        while bucket < _OPEN and not ends[bucket]:
            bucket += 1
        lowest[thread * _LINE] = bucket
        fetch_add(counters, _WORK, work)
        barrier(arrivals, threads)
        bucket, gave_up = int(_least(lowest, 0)), counters[_WORK] > budget
        if thread == 0:
            counters[_FRONTIER] = counters[_NEXT_TASK] = 0
        if bucket == _OPEN:
            lowest[thread * _LINE + 1] = _nearest_beyond(blocks, ends, distances, bits, relaxed)
        barrier(arrivals, threads)
        if bucket == _OPEN:
            base, bucket = _least(lowest, 1), 0
            if base == np.inf:
                return
            _reopen(blocks, counters, budget, ends, distances, bits, relaxed, base, per_delta)
        if gave_up:
            return


@inlined
def _bucket_of(distance: float, base: float, per_delta: float) -> int:
    return int(min((distance - base) * per_delta, _OPEN))


@inlined
def _least(lowest: NDArray[np.float64], column: int) -> float:
    least = np.inf
    for place in range(column, len(lowest), _LINE):
        least = min(least, lowest[place])
    return least


@inlined
def _push(
    blocks: NDArray[np.uint32],
    counters: NDArray[np.int64],
    budget: int,
    ends: NDArray[np.int64],
    bucket: int,
    vertex: int,
) -> None:
    """Without a block left, it spends the whole budget."""
    end = ends[bucket]
    if not end % _BLOCK:
        block = ends[-1]
        if block:
            ends[-1] = blocks[U(block * _BLOCK)]
        else:
            block = fetch_add(counters, _BLOCKS, 1) + 1
        if (block + 1) * _BLOCK > len(blocks):
            if counters[_WORK] <= budget:
                fetch_add(counters, _WORK, budget + 1)
            return
        blocks[U(block * _BLOCK)] = max(end // _BLOCK - 1, 0)
        end = block * _BLOCK + 1
    blocks[U(end)], ends[bucket] = vertex, end + 1


@inlined
def _pop_block(blocks: NDArray[np.uint32], ends: NDArray[np.int64], bucket: int) -> int:
    """Free a bucket's newest block, and give the place of its first entry."""
    block = (ends[bucket] - 1) // _BLOCK
    older = np.int64(blocks[U(block * _BLOCK)])
    ends[bucket] = (older + 1) * _BLOCK if older else 0
    blocks[U(block * _BLOCK)], ends[-1] = ends[-1], block
    first: int = block * _BLOCK + 1
    return first


@inlined
def _claim_block(
    blocks: NDArray[np.uint32],
    ends: NDArray[np.int64],
    bucket: int,
    bits: NDArray[np.int64],
    relaxed: NDArray[np.int64],
    own: NDArray[np.uint32],
    count: int,
) -> int:
    """Append to `own` the block's vertices whose distance no thread has relaxed from yet."""
    end = ends[bucket]
    first = _pop_block(blocks, ends, bucket)
    for place in range(first, end):
        prefetch(bits, blocks[U(place)])
        prefetch(relaxed, blocks[U(place)])
    for place in range(first, end):
        vertex = blocks[U(place)]
        while True:
            last, now = relaxed[vertex], bits[vertex]
            if last == now:
                break
            # Whoever wins this swap may have seen an older distance, so the loser looks again.
            if compare_and_swap(relaxed, vertex, last, now):
                own[U(count)] = vertex
                count += 1
                break
    return count


@inlined
def _take(
    blocks: NDArray[np.uint32],
    ends: NDArray[np.int64],
    bucket: int,
    bits: NDArray[np.int64],
    relaxed: NDArray[np.int64],
    own: NDArray[np.uint32],
    frontier: NDArray[np.uint32],
    counters: NDArray[np.int64],
) -> None:
    """Move a bucket to the frontier. No distance changes meanwhile, so no vertex enters twice."""
    while ends[bucket]:
        count = _claim_block(blocks, ends, bucket, bits, relaxed, own, 0)
        first = fetch_add(counters, _FRONTIER, count)
        for i in range(count):
            frontier[U(first + i)] = own[i]


@inlined
def _take_few(
    blocks: NDArray[np.uint32],
    ends: NDArray[np.int64],
    bucket: int,
    bits: NDArray[np.int64],
    relaxed: NDArray[np.int64],
    own: NDArray[np.uint32],
) -> int:
    """Move a bucket to `own` if it fits, and give the number of vertices."""
    block, length, count = max(ends[bucket] - 1, 0) // _BLOCK, 0, 0
    while block and length <= len(own):
        block, length = np.int64(blocks[U(block * _BLOCK)]), length + _BLOCK
    while ends[bucket] and length <= len(own):
        count = _claim_block(blocks, ends, bucket, bits, relaxed, own, count)
    return count


@inlined
def _nearest_beyond(
    blocks: NDArray[np.uint32],
    ends: NDArray[np.int64],
    distances: NDArray[np.float64],
    bits: NDArray[np.int64],
    relaxed: NDArray[np.int64],
) -> float:
    nearest, end = np.inf, ends[_OPEN]
    while end:
        first = (end - 1) // _BLOCK * _BLOCK
        for place in range(first + 1, end):
            if relaxed[blocks[U(place)]] != bits[blocks[U(place)]]:
                nearest = min(nearest, distances[blocks[U(place)]])
        older = np.int64(blocks[U(first)])
        end = (older + 1) * _BLOCK if older else 0
    return nearest


@inlined
def _reopen(
    blocks: NDArray[np.uint32],
    counters: NDArray[np.int64],
    budget: int,
    ends: NDArray[np.int64],
    distances: NDArray[np.float64],
    bits: NDArray[np.int64],
    relaxed: NDArray[np.int64],
    base: float,
    per_delta: float,
) -> None:
    """Deal what lay beyond the open buckets into those from a new base."""
    spare, work = _OPEN + 1, 0
    ends[spare], ends[_OPEN] = ends[_OPEN], 0
    while ends[spare]:
        end = ends[spare]
        for place in range((end - 1) // _BLOCK * _BLOCK + 1, end):
            vertex, work = blocks[U(place)], work + 1
            if relaxed[vertex] != bits[vertex]:
                to = _bucket_of(distances[vertex], base, per_delta)
                _push(blocks, counters, budget, ends, to, vertex)
        _pop_block(blocks, ends, spare)
    fetch_add(counters, _WORK, work)
