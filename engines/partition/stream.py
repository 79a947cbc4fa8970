"""A partition from one pass over the edges, in memory that grows with the vertices alone.

The rule is linear deterministic greedy (Stanton and Kliot, 2012): a vertex joins the part that
holds most of its placed neighbours, discounted by how full that part is. An undirected edge is
stored once, under its lower end, so the vertices are placed from the highest down: each row then
lists exactly the neighbours already placed. An arc to a vertex not yet placed, which only a
directed graph has, casts a vote there that Boyer and Moore's majority count keeps in two words.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.partition.balance import SIZE_SLACK, capacity, check_parts

Indices = NDArray[np.int32]


def stream_parts(
    batches: Iterable[tuple[ArrayLike, ArrayLike]], parts: int, training: NDArray[np.bool_]
) -> Indices:
    """Each vertex's part, from (src, dst) batches of a table sorted by src, last batch first."""
    vertices, train_vertices = len(training), int(training.sum())
    check_parts(parts, vertices)
    assignment = np.full(vertices, -1, np.int32)
    votes = np.zeros((vertices, 2), np.int32)
    load = np.zeros((2, parts), np.int64)
    limits = np.array(
        [capacity(n, parts, SIZE_SLACK) for n in (vertices - train_vertices, train_vertices)]
    )
    state = training.astype(np.uint8), assignment, votes, load, limits
    src = dst = np.empty(0, np.int32)
    top = vertices
    for tails, heads in batches:
        src = np.concatenate([np.asarray(tails, np.int32), src])
        dst = np.concatenate([np.asarray(heads, np.int32), dst])
        if not len(src):
            continue
        if src[-1] >= top or np.any(src[1:] < src[:-1]):
            raise ValueError("the edges must be sorted by src, and come last batch first")
        # The first row may begin in the next batch, so it is carried over.
        carried = int(np.searchsorted(src, src[0], "right"))
        _place(src, dst, int(src[0]) + 1, top, *state)
        top = int(src[0]) + 1
        src, dst = src[:carried], dst[:carried]
    _place(src, dst, 0, top, *state)
    return assignment


@kernel
def _place(
    src: Indices,
    dst: Indices,
    bottom: int,
    top: int,
    is_training: NDArray[np.uint8],
    assignment: Indices,
    votes: Indices,
    load: NDArray[np.int64],
    limits: NDArray[np.int64],
) -> None:
    """Place the vertices top - 1 … bottom. Training and other vertices have separate limits."""
    parts, part_capacity = load.shape[1], limits.sum()
    neighbours_in = np.zeros(parts, np.int64)
    end = len(src)
    for vertex in range(top - 1, bottom - 1, -1):
        neighbours_in[:] = 0
        neighbours_in[votes[vertex, 0]] = votes[vertex, 1]
        start = end
        while start and src[start - 1] == vertex:
            start -= 1
            if assignment[dst[start]] >= 0:
                neighbours_in[assignment[dst[start]]] += 1
        kind, best, best_score = is_training[vertex], 0, -1.0
        for part in range(parts):
            # The small constant sends a vertex with no placed neighbour to the emptiest part.
            score = (neighbours_in[part] + 1e-3) * (part_capacity - load[0, part] - load[1, part])
            if load[kind, part] < limits[kind] and score > best_score:
                best, best_score = part, score
        assignment[vertex] = best
        load[kind, best] += 1
        for head in dst[start:end]:
            if assignment[head] < 0:
                if not votes[head, 1]:
                    votes[head, 0] = best
                votes[head, 1] += 1 if votes[head, 0] == best else -1
        end = start
