"""Measuring a partition's balance, and restoring it at the least cost in cut edges."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.jit import inlined, kernel

SIZE_SLACK = 1.03
# Gradients are weighted by training vertices, so a looser limit costs no accuracy.
TRAINING_SLACK = 1.10


def check_parts(parts: int, vertices: int) -> None:
    if parts > vertices:
        raise Refusal(
            f"cannot make {parts:,} parts: the graph has only {vertices:,} vertices; "
            "ask for fewer parts"
        )


def capacity(count: int, parts: int, slack: float) -> int:
    """How many of `count` vertices one part may hold."""
    return max(math.ceil(count / parts), math.floor(slack * count / parts))


def part_sizes(assignment: NDArray[np.int32], parts: int) -> NDArray[np.int64]:
    """Unlike `np.bincount`, this makes no wider copy of the assignment."""
    sizes = np.zeros(parts, np.int64)
    np.add.at(sizes, assignment, 1)
    return sizes


def count_cut_edges(
    batches: Iterable[tuple[NDArray[np.int32], NDArray[np.int32]]],
    assignment: NDArray[np.int32],
    parts: int,
) -> NDArray[np.int64]:
    """Each part's edges to other parts, from batches of (src, dst)."""
    cut, homes = np.zeros(parts, np.int64), assignment.astype(np.min_scalar_type(parts))
    for src, dst in batches:
        tails, heads = homes.take(src), homes.take(dst)
        crossing = np.flatnonzero(tails != heads)
        for ends in (tails, heads):
            cut += np.bincount(ends.take(crossing), minlength=parts)
    return cut


def imbalance(assignment: NDArray[np.int32], parts: int) -> float:
    """The largest part's size over the mean size."""
    if not len(assignment):
        return 1.0
    return float(part_sizes(assignment, parts).max() * parts / len(assignment))


def rebalance(
    graph: Graph, assignment: NDArray[np.int32], parts: int, training: NDArray[np.bool_]
) -> None:
    """Move training vertices out of parts with too many, then others out of parts too large."""
    max_size = capacity(graph.vertices, parts, SIZE_SLACK)
    max_training = min(max_size, capacity(int(training.sum()), parts, TRAINING_SLACK))
    for counted, movable, limit in ((training, training, max_training), (..., ~training, max_size)):
        load = np.bincount(assignment[counted], minlength=parts)
        overloaded = np.flatnonzero(movable & (load > limit)[assignment])
        if len(overloaded):
            arguments = graph.offsets, graph.targets, assignment, load, limit
            gains = _move_to_best_parts(*arguments, overloaded, False)
            _move_to_best_parts(*arguments, overloaded[np.argsort(-gains, kind="stable")], True)


@kernel
def _move_to_best_parts(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    assignment: NDArray[np.int32],
    load: NDArray[np.int64],
    limit: int,
    candidates: NDArray[np.int64],
    move: bool,
) -> NDArray[np.int64]:
    """The cut edges that each candidate's best move saves. With `move`, make those moves."""
    gains = np.zeros(len(candidates), np.int64)
    neighbours_in = np.zeros(len(load), np.int64)
    for i, vertex in enumerate(candidates):
        current = assignment[vertex]
        if load[current] <= limit:
            continue
        neighbours_in[:] = 0
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            neighbours_in[assignment[targets[arc]]] += 1
        best = _best_part_with_room(neighbours_in, load, limit)
        gains[i] = neighbours_in[best] - neighbours_in[current]
        if move:
            assignment[vertex] = best
            load[current] -= 1
            load[best] += 1
    return gains


@inlined
def _best_part_with_room(
    neighbours_in: NDArray[np.int64], load: NDArray[np.int64], limit: int
) -> int:
    best = -1
    for part in range(len(load)):
        if load[part] < limit and (
            best < 0 or (neighbours_in[part], -load[part]) > (neighbours_in[best], -load[best])
        ):
            best = part
    return best
