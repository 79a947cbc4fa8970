"""Measuring a partition's balance, and restoring it at the least cost in cut edges."""

import math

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
    """The most of `count` things that one part may hold."""
    return max(math.ceil(count / parts), math.floor(slack * count / parts))


def imbalance(assignment: NDArray[np.int32], parts: int) -> float:
    """The largest part's size over the mean size."""
    if not len(assignment):
        return 1.0
    return float(np.bincount(assignment).max() * parts / len(assignment))


def rebalance(
    graph: Graph, assignment: NDArray[np.int32], parts: int, training: NDArray[np.bool_]
) -> None:
    """Move training vertices out of parts with too many, then others out of parts too large."""
    most = capacity(graph.vertices, parts, SIZE_SLACK)
    most_training = min(most, capacity(int(training.sum()), parts, TRAINING_SLACK))
    for counted, movable, limit in ((training, training, most_training), (..., ~training, most)):
        load = np.bincount(assignment[counted], minlength=parts)
        crowded = np.flatnonzero(movable & (load > limit)[assignment])
        if len(crowded):
            arguments = graph.offsets, graph.targets, assignment, load, limit
            gains = _relieve(*arguments, crowded, False)
            _relieve(*arguments, crowded[np.argsort(-gains, kind="stable")], True)


@kernel
def _relieve(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    assignment: NDArray[np.int32],
    load: NDArray[np.int64],
    limit: int,
    candidates: NDArray[np.int64],
    move: bool,
) -> NDArray[np.int64]:
    """The edges that each candidate's best move saves; with `move`, it is also made."""
    gains = np.zeros(len(candidates), np.int64)
    tally = np.zeros(len(load), np.int64)
    for i, vertex in enumerate(candidates):
        home = assignment[vertex]
        if load[home] <= limit:
            continue
        tally[:] = 0
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            tally[assignment[targets[arc]]] += 1
        best = _closest_with_room(tally, load, limit)
        gains[i] = tally[best] - tally[home]
        if move:
            assignment[vertex] = best
            load[home] -= 1
            load[best] += 1
    return gains


@inlined
def _closest_with_room(tally: NDArray[np.int64], load: NDArray[np.int64], limit: int) -> int:
    best = -1
    for part in range(len(load)):
        if load[part] < limit and (
            best < 0 or (tally[part], -load[part]) > (tally[best], -load[best])
        ):
            best = part
    return best
