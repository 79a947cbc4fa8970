"""Local moving: each vertex goes to the community that raises modularity most.

A round visits the vertices in batches. Threads propose a batch's moves from the same frozen
communities, and one thread then applies them in order, each only if it still gains. Batches are
cut without regard to the number of threads, so that number cannot change the result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.communities.level import Labels, Level, Scratch, ids, tally, weight_of
from graphmill.engines.handoff import count_up, wait_for
from graphmill.engines.jit import fetch_add, inlined, kernel, prefetch
from graphmill.engines.stopping import raise_if_stopped
from graphmill.engines.traversal.intrinsics import U, reducing_kernel
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads

_MAX_ROUNDS = 30
# A round that adds less than this to modularity is the last. Later levels find the rest.
_LEAST_GAIN = 2e-3
# A proposal misses the moves of its own batch, so a batch is a small share of the round.
_BATCHES, _MAX_BATCH_TASKS = 48, 256
_TASKS, _MAX_TASK_ARCS = 768, 4096
_STAY, _ALONE = -1, -2


class _Partition(NamedTuple):
    labels: Labels
    # Each community's strength, and its number of vertices.
    totals: NDArray[np.float64]
    sizes: NDArray[np.int64]
    # The first label that has never been used.
    unused: NDArray[np.int64]
    # The last batch that visited each vertex, and the last in which a neighbour left for another
    # community than the vertex's own.
    visited: NDArray[np.int32]
    disturbed: NDArray[np.int32]


class _Round(NamedTuple):
    queue: Labels
    tasks: NDArray[np.int64]
    batch_tasks: int
    first_batch: int
    # For each place in the queue: where to go, and how much more weight leads there.
    proposals: NDArray[np.int64]
    extra_weights: NDArray[np.float64]
    proposed_tasks: NDArray[np.int64]
    applied_batches: NDArray[np.int64]
    gain: NDArray[np.float64]


def move_locally(
    level: Level, labels: Labels, count: int, order: Labels, penalty: float, scratch: Scratch
) -> None:
    """Improve the labels, which are below `count`, in place.

    Joining a community gains the weight towards it, less `penalty` times the two strengths.
    """
    vertices, total = len(labels), level.strengths.sum()
    partition = _Partition(
        labels,
        np.bincount(labels, level.strengths, vertices).astype(np.float64, copy=False),
        np.bincount(labels, minlength=vertices),
        np.array([count]),
        *np.zeros((2, vertices), np.int32),
    )
    proposals, extra_weights, batch = np.empty(vertices, np.int64), np.empty(vertices), 1
    for _ in range(_MAX_ROUNDS):
        raise_if_stopped()
        queue, tasks, arcs = _unsettled(level, partition, order)
        batch_tasks = min(len(tasks) // _BATCHES + 1, _MAX_BATCH_TASKS)
        # Rows of a cache line each.
        (proposed, applied), gain = np.zeros((2, 16), np.int64), np.zeros(1)
        round_ = _Round(
            queue, tasks, batch_tasks, batch, proposals, extra_weights, proposed, applied, gain
        )
        threads = min(useful_threads(len(scratch.sums), arcs), batch_tasks)
        arguments = (level, partition, round_, penalty, scratch)
        run_tasks(_run_round, threads, *arguments, scratch=ids(threads))
        if 2 * gain[0] <= _LEAST_GAIN * total:
            return
        batch += int(applied[0])


@kernel
def _unsettled(
    level: Level, partition: _Partition, order: Labels
) -> tuple[Labels, NDArray[np.int64], int]:
    """The vertices disturbed since their last visit, their cut into tasks, and their arcs."""
    starts, ends, visited, disturbed = (
        level.starts,
        level.ends,
        partition.visited,
        partition.disturbed,
    )
    queue, length, arcs = np.empty(len(order) + 1, np.uint32), 0, 0
    for vertex in order:
        degree = ends[vertex] - starts[vertex]
        wanted = (disturbed[vertex] >= visited[vertex]) & (degree > 0)
        queue[U(length)] = vertex
        length += wanted
        arcs += wanted * degree
    task_arcs = min(arcs // _TASKS + 1, _MAX_TASK_ARCS)
    tasks, count, filled = np.zeros(arcs // task_arcs + 2, np.int64), 0, 0
    for place in range(length):
        filled += ends[queue[place]] - starts[queue[place]]
        if filled >= task_arcs or place == length - 1:
            count, filled = count + 1, 0
            tasks[count] = place + 1
    return queue[:length], tasks[: count + 1], arcs


@reducing_kernel
def _run_round(
    next_task: TaskCounter,
    level: Level,
    partition: _Partition,
    round_: _Round,
    penalty: float,
    scratch: Scratch,
    thread: int,
) -> None:
    """Whichever thread finishes a batch's last task applies the batch."""
    tasks, batch_tasks, task_count = round_.tasks, round_.batch_tasks, len(round_.tasks) - 1
    sums, seen = scratch.sums[thread], scratch.seen[thread]
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= task_count:
            break
        batch = task // batch_tasks
        wait_for(round_.applied_batches, batch)
        stamp = round_.first_batch + batch
        _propose(level, partition, round_, tasks[task], tasks[task + 1], stamp, penalty, sums, seen)
        last = min((batch + 1) * batch_tasks, task_count)
        if count_up(round_.proposed_tasks) == last:
            _apply(
                level, partition, round_, tasks[batch * batch_tasks], tasks[last], stamp, penalty
            )
            count_up(round_.applied_batches)


@inlined
def _propose(
    level: Level,
    partition: _Partition,
    round_: _Round,
    first: int,
    last: int,
    stamp: int,
    penalty: float,
    sums: NDArray[np.float32],
    seen: Labels,
) -> None:
    starts, ends, targets, weights, strengths = level
    labels, totals, sizes, _, visited, disturbed = partition
    queue, proposals, extra_weights = round_.queue, round_.proposals, round_.extra_weights
    for place in range(first, last):
        vertex = queue[U(place)]
        prefetch(targets, starts[queue[U(min(place + 2, last - 1))]])
        own, start, end = labels[vertex], starts[vertex], ends[vertex]
        visited[vertex], proposals[U(place)] = stamp, _STAY
        cost = penalty * strengths[vertex]
        staying_cost = cost * (totals[own] - strengths[vertex])
        inside = outside = np.float32(0)
        if sizes[own] > 1:
            for arc in range(start, end):
                weight, is_inside = weight_of(weights, arc), labels[targets[U(arc)]] == own
                inside += weight if is_inside else np.float32(0)
                outside += np.float32(0) if is_inside else weight
            # Most vertices end here, which spares them the sums by community.
            if inside - staying_cost >= outside:
                continue
        best, best_gain, best_weight = _STAY, inside - staying_cost, np.float32(0)
        if best_gain < 0 and sizes[own] > 1:
            best, best_gain = _ALONE, 0.0
        count = 0
        for arc in range(start, end):
            count = tally(labels[targets[U(arc)]], weight_of(weights, arc), sums, seen, count)
        for each in range(count):
            other = seen[U(each)]
            gain = sums[other] - cost * totals[other]
            if gain > best_gain and other != own:
                best, best_gain, best_weight = int(other), gain, sums[other]
            sums[other] = 0
        if best != _STAY:
            proposals[U(place)], extra_weights[U(place)] = best, best_weight - inside
            for arc in range(start, end):
                neighbour = targets[U(arc)]
                if labels[neighbour] != best:
                    disturbed[neighbour] = stamp


@inlined
def _apply(
    level: Level,
    partition: _Partition,
    round_: _Round,
    first: int,
    last: int,
    stamp: int,
    penalty: float,
) -> None:
    labels, totals, sizes, unused, _, disturbed = partition
    queue, proposals, strengths = round_.queue, round_.proposals, level.strengths
    for place in range(first, last):
        goal = proposals[U(place)]
        if goal == _STAY:
            continue
        vertex = queue[U(place)]
        own, strength = labels[vertex], strengths[vertex]
        is_new = goal == _ALONE
        if is_new:
            goal = unused[0]
            if goal == len(labels):
                continue
        shift = totals[goal] - totals[own] + strength
        gain = round_.extra_weights[U(place)] - penalty * strength * shift
        # Two lone neighbours would otherwise swap places.
        if gain <= 0 or not (is_new or sizes[goal]):
            disturbed[vertex] = stamp
            continue
        unused[0] += is_new
        labels[vertex] = goal
        totals[own] -= strength
        totals[goal] += strength
        sizes[own] -= 1
        sizes[goal] += 1
        round_.gain[0] += gain
