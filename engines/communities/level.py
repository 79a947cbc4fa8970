"""One level of the hierarchy: a weighted graph whose vertices are groups of the level below."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, inlined, kernel
from graphmill.engines.traversal.intrinsics import U
from graphmill.engines.traversal.scheduling import TaskCounter, run_tasks, useful_threads

Labels = NDArray[np.uint32]
Weights = NDArray[np.float32]

# A sum of zero marks a label as unseen, so no arc may weigh nothing.
_LEAST_WEIGHT = 1e-30
_TASK_ARCS = 1 << 14


class Level(NamedTuple):
    """Rows may have gaps between them, so threads can write them without knowing their sizes."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    targets: NDArray[np.uint32]
    # Empty if every arc weighs 1.
    weights: Weights
    # Each vertex's weighted degree, with the edges inside it, which have no arcs.
    strengths: NDArray[np.float64]


class Scratch(NamedTuple):
    """A row for each thread: the weight towards each label, and the labels that have any."""

    sums: Weights
    seen: Labels

    @classmethod
    def of(cls, vertices: int, threads: int) -> "Scratch":
        # The padding keeps two threads' rows out of one cache line.
        shape = (threads, vertices + 32)
        return cls(np.zeros(shape, np.float32), np.empty(shape, np.uint32))


class Groups(NamedTuple):
    """The vertices of label g are `members[bounds[g] : bounds[g + 1]]`, and have `arcs[g]` arcs."""

    bounds: NDArray[np.int64]
    members: Labels
    arcs: NDArray[np.int64]


def first_level(graph: Graph) -> Level:
    """Of an undirected graph. Weights are scaled to at most 1, which leaves modularity as it is."""
    weights, strengths = np.empty(0, np.float32), graph.degrees.astype(np.float64)
    if graph.weights is not None:
        weights, largest = np.empty(graph.arcs, np.float32), graph.weights.max(initial=0.0) or 1.0
        _scale(graph.offsets, graph.weights, largest, weights, strengths)
    return Level(graph.offsets[:-1], graph.offsets[1:], graph.targets, weights, strengths)


@kernel
def _scale(
    offsets: NDArray[np.int64],
    given: NDArray[np.float64],
    largest: float,
    weights: Weights,
    strengths: NDArray[np.float64],
) -> None:
    for vertex in range(len(strengths)):
        strengths[vertex] = 0
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            weights[U(arc)] = max(given[U(arc)] / largest, _LEAST_WEIGHT)
            strengths[vertex] += weights[U(arc)]


@inlined
def weight_of(weights: Weights, arc: int) -> np.float32:
    return weights[U(arc)] if len(weights) else np.float32(1)


@inlined
def tally(label: int, weight: np.float32, sums: Weights, seen: Labels, count: int) -> int:
    """Add to a label's sum without a branch, and return how many labels have been seen."""
    before = sums[U(label)]
    sums[U(label)] = before + weight
    seen[U(count)] = label
    return int(count + (before == 0))


@kernel
def renumber(labels: Labels) -> int:
    """Number the labels from 0 in place, as they first appear, and return how many there are."""
    numbers, count = np.zeros(len(labels), np.uint32), 0
    for vertex in range(len(labels)):
        old = labels[vertex]
        if not numbers[old]:
            count += 1
            numbers[old] = count
        labels[vertex] = numbers[old] - 1
    return count


@kernel
def grouped(level: Level, labels: Labels, count: int, order: Labels) -> Groups:
    """Each group's members keep the given order."""
    bounds, arcs = np.zeros(count + 2, np.int64), np.zeros(count, np.int64)
    for vertex in range(len(labels)):
        bounds[labels[vertex] + 2] += 1
        arcs[labels[vertex]] += level.ends[vertex] - level.starts[vertex]
    for group in range(2, count + 2):
        bounds[group] += bounds[group - 1]
    members = np.empty(len(labels), np.uint32)
    for vertex in order:
        members[bounds[labels[vertex] + 1]] = vertex
        bounds[labels[vertex] + 1] += 1
    return Groups(bounds[:-1], members, arcs)


def task_bounds(groups: Groups) -> NDArray[np.int64]:
    """Cuts the groups into runs of about equal work."""
    work = np.cumsum(groups.arcs + 1)
    cuts = np.searchsorted(work, np.arange(_TASK_ARCS, work[-1], _TASK_ARCS)) + 1
    return np.concatenate(([0], cuts, [len(work)]))


def aggregate(level: Level, labels: Labels, count: int, scratch: Scratch) -> Level:
    """The next level, which has a vertex for each label."""
    groups = grouped(level, labels, count, np.arange(len(labels), dtype=np.uint32))
    # A row is no longer than its members' rows together, nor than the level has vertices.
    longest = np.minimum(groups.arcs, count)
    ends = np.cumsum(longest)
    size = int(ends[-1]) + 1
    strengths = np.bincount(labels, level.strengths, count).astype(np.float64, copy=False)
    targets, weights = np.empty(size, np.uint32), np.empty(size, np.float32)
    above = Level(ends - longest, ends, targets, weights, strengths)
    threads = useful_threads(len(scratch.sums), int(groups.arcs.sum()))
    tasks = task_bounds(groups)
    run_tasks(
        _write_rows, threads, tasks, level, labels, groups, above, scratch, scratch=ids(threads)
    )
    return above


def ids(threads: int) -> NDArray[np.int64]:
    """As `run_tasks`' scratch, this gives each thread its number."""
    return np.arange(threads)


@kernel
def _write_rows(
    next_task: TaskCounter,
    tasks: NDArray[np.int64],
    level: Level,
    labels: Labels,
    groups: Groups,
    above: Level,
    scratch: Scratch,
    thread: int,
) -> None:
    starts, ends, targets, weights, _ = level
    bounds, members, _ = groups
    new_starts, new_ends, new_targets, new_weights, _ = above
    sums, seen = scratch.sums[thread], scratch.seen[thread]
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(tasks) - 1:
            break
        if tasks[task] == tasks[task + 1]:
            continue
        at = new_starts[tasks[task]]
        for group in range(tasks[task], tasks[task + 1]):
            count = 0
            for place in range(bounds[group], bounds[group + 1]):
                vertex = members[U(place)]
                for arc in range(starts[vertex], ends[vertex]):
                    count = tally(
                        labels[targets[U(arc)]], weight_of(weights, arc), sums, seen, count
                    )
            new_starts[group] = at
            for each in range(count):
                other = seen[U(each)]
                if other != group:
                    new_targets[U(at)], new_weights[U(at)] = other, sums[other]
                    at += 1
                sums[other] = 0
            new_ends[group] = at
