"""Refinement: each community is rebuilt from single vertices, as connected subcommunities.

Only a vertex that is still alone moves, and only to a neighbour's subcommunity, so none can come
apart. A community belongs to one thread, and its refinement reads no other's.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.communities.level import (
    Groups,
    Labels,
    Level,
    Scratch,
    grouped,
    ids,
    tally,
    task_bounds,
    weight_of,
)
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads


def refine(
    level: Level, labels: Labels, count: int, order: Labels, penalty: float, scratch: Scratch
) -> Labels:
    """Each vertex's subcommunity, named by one of its vertices."""
    groups = grouped(level, labels, count, order)
    refined, totals = np.arange(len(labels), dtype=np.uint32), level.strengths.copy()
    threads = useful_threads(len(scratch.sums), int(groups.arcs.sum()))
    arguments = (task_bounds(groups), level, labels, groups, refined, totals, penalty, scratch)
    run_tasks(_merge_singletons, threads, *arguments, scratch=ids(threads))
    return refined


@kernel
def _merge_singletons(
    next_task: TaskCounter,
    tasks: NDArray[np.int64],
    level: Level,
    labels: Labels,
    groups: Groups,
    refined: Labels,
    totals: NDArray[np.float64],
    penalty: float,
    scratch: Scratch,
    thread: int,
) -> None:
    starts, ends, targets, weights, strengths = level
    bounds, members, _ = groups
    sums, seen = scratch.sums[thread], scratch.seen[thread]
    # A vertex that another has joined must stay.
    joined = np.zeros(len(labels), np.bool_)
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(tasks) - 1:
            break
        last = bounds[tasks[task + 1]]
        for place in range(bounds[tasks[task]], last):
            vertex = members[U(place)]
            prefetch(targets, starts[members[U(min(place + 2, last - 1))]])
            if joined[vertex]:
                continue
            own, count = labels[vertex], 0
            for arc in range(starts[vertex], ends[vertex]):
                neighbour = targets[U(arc)]
                if labels[neighbour] == own:
                    count = tally(refined[neighbour], weight_of(weights, arc), sums, seen, count)
            best, best_gain, cost = vertex, 0.0, penalty * strengths[vertex]
            for each in range(count):
                other = seen[U(each)]
                gain = sums[other] - cost * totals[other]
                if gain > best_gain:
                    best, best_gain = other, gain
                sums[other] = 0
            if best != vertex:
                refined[vertex], joined[best] = best, True
                totals[best] += strengths[vertex]


@kernel
def split_disconnected(level: Level, labels: Labels) -> Labels:
    """The connected pieces of the communities. Splitting them never lowers modularity."""
    starts, ends, targets, _, _ = level
    vertices = len(labels)
    pieces, stack = np.full(vertices, vertices, np.uint32), np.empty(vertices, np.uint32)
    for root in range(vertices):
        if pieces[root] != vertices:
            continue
        pieces[root], stack[0], height = root, root, 1
        while height:
            height -= 1
            vertex = stack[height]
            for arc in range(starts[vertex], ends[vertex]):
                neighbour = targets[U(arc)]
                if pieces[neighbour] == vertices and labels[neighbour] == labels[root]:
                    pieces[neighbour], stack[height] = root, neighbour
                    height += 1
    return pieces
