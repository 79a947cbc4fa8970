"""Weak components by Afforest (Sutton, Ben-Nun and Barak, IPDPS 2018).

Linking each vertex to two neighbours nearly completes the largest component, whose other arcs can
then be skipped. A parent is never above its child, so each root is its component's first vertex.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import compare_and_swap, fetch_add, inlined, kernel, prefetch
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads

PREFETCH_VERTICES = 32
_TASK_VERTICES = 1 << 13
_SAMPLES = 1024
# The passes are one kernel, which compiles in half the time of four.
_HOOK, _LINK_SECOND, _LINK_REST, _COMPRESS = range(4)


def components(graph: Graph, threads: int = 1) -> NDArray[np.uint32]:
    """For each vertex, the lowest vertex of its component."""
    if graph.arcs == 0:
        return np.arange(graph.vertices, dtype=np.uint32)
    # `seconds` holds each vertex's second neighbour.
    parents, seconds = (np.empty(graph.vertices, np.uint32), np.empty(graph.vertices, np.uint32))
    threads = useful_threads(threads, graph.arcs // 4 + graph.vertices)

    def run(step: int, skipped: int = -1) -> None:
        for each in (step, _COMPRESS):
            run_tasks(
                _run_pass, threads, each, skipped, graph.offsets, graph.targets, seconds, parents
            )

    run(_HOOK)
    run(_LINK_SECOND)
    sample = parents[np.random.default_rng(0).integers(graph.vertices, size=_SAMPLES)]
    roots, sizes = np.unique(sample, return_counts=True)
    # An arc out of the largest component is seen from its other end only if it has a reverse.
    run(_LINK_REST, -1 if graph.directed else int(roots[sizes.argmax()]))
    return parents


@inlined
def _link(parents: NDArray[np.uint32], one: int, other: int) -> None:
    one, other = parents[U(one)], parents[U(other)]
    while one != other:
        high, other = max(one, other), min(one, other)
        parent = parents[U(high)]
        if parent != high:
            # Halve the path. This races with nothing: only roots are swapped.
            one = parents[U(high)] = parents[U(parent)]
        elif compare_and_swap(parents, high, high, other):
            break
        else:
            one = high


@kernel
def _run_pass(
    next_task: TaskCounter,
    step: int,
    skipped: int,
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    seconds: NDArray[np.uint32],
    parents: NDArray[np.uint32],
) -> None:
    top, top_arc = len(parents) - 1, len(targets) - 1
    while True:
        first = fetch_add(next_task, 0, _TASK_VERTICES)
        if first > top:
            break
        end = min(first + _TASK_VERTICES, top + 1)
        if step == _HOOK:
            # A row is sorted, so its first neighbour is the lowest, and hooking needs no atomics.
            # The second is noted now, so that the arcs are fetched from memory only once.
            for v in range(first, end):
                prefetch(targets, offsets[U(min(v + PREFETCH_VERTICES, top))])
                arc, degree = offsets[U(v)], offsets[U(v + 1)] - offsets[U(v)]
                lowest = np.int64(targets[U(min(arc, top_arc))])
                second = np.int64(targets[U(min(arc + ((degree > 1) & (lowest < v)), top_arc))])
                has_arcs = degree > 0
                parents[U(v)] = v + has_arcs * min(lowest - v, np.int64(0))
                seconds[U(v)] = v + has_arcs * (second - v)
        elif step == _LINK_SECOND:
            for v in range(first, end):
                prefetch(parents, seconds[U(min(v + PREFETCH_VERTICES, top))])
                _link(parents, v, seconds[U(v)])
        elif step == _LINK_REST:
            for v in range(first, end):
                # The first arc is linked already. One test, not two, is easier to predict.
                arc, last = offsets[U(v)] + 1, offsets[U(v + 1)]
                for rest in range(arc, last * (parents[U(v)] != skipped)):
                    prefetch(parents, targets[U(min(rest + PREFETCH_VERTICES, top_arc))])
                    _link(parents, v, targets[U(rest)])
        else:
            for v in range(first, end):
                prefetch(parents, parents[U(min(v + PREFETCH_VERTICES, end - 1))])
                root = parents[parents[U(v)]]
                while root != parents[root]:
                    root = parents[root]
                parents[U(v)] = root
