"""Means and maxima over each vertex's neighbours, for a block of columns at once.

One thread sums a whole row, in the order of its arcs, so the thread count cannot change a result.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.adjacency import Adjacency, Targets, Tile, Windows, gather
from graphmill.engines.graph import Graph
from graphmill.engines.jit import fetch_add, kernel, prefetch
from graphmill.engines.traversal.scheduling import TaskCounter, chunks, run_tasks, useful_threads

# A row for each vertex, of float32 or float64.
Block = NDArray[np.floating[Any]]

_AHEAD = 8


def aggregate(graph: Graph, to_mean: Block, to_max: Block, threads: int) -> tuple[Block, Block]:
    """The mean of one block and the maximum of the other, over the vertices that each points to.

    NaN is a missing value. It is left out, and is the result where no neighbour has a value.
    """
    means, maxima = np.empty_like(to_mean), np.empty_like(to_max)
    arrays = (chunks(graph), graph.offsets, graph.targets, to_mean, to_max, means, maxima)
    run_tasks(_aggregate, useful_threads(threads, graph.arcs), *arrays)
    return means, maxima


def aggregate_windows(
    adjacency: Adjacency, windows: Windows, width: int, dtype: DTypeLike, threads: int
) -> tuple[Block, Block]:
    """What `aggregate` gives for some vertices, from one block that comes in windows."""
    shape = len(adjacency), width
    sums, counts, maxima = (
        np.zeros(shape),
        np.zeros(shape, np.int32),
        np.full(shape, -np.inf, dtype),
    )

    def add(tile: Tile, window: Block) -> None:
        _add_tile(tile.rows, tile.far, window, sums, counts, maxima)

    gather(adjacency, windows, add, threads)
    with np.errstate(invalid="ignore"):
        sums /= counts
    maxima[counts == 0] = np.nan
    return sums.astype(dtype, copy=False), maxima


def mutual_neighbours(graph: Graph, threads: int) -> NDArray[np.int64]:
    """How many of the vertices that each points to also point back."""
    counts, back = np.zeros(graph.vertices, np.int64), graph.transpose()
    arrays = (chunks(graph), graph.offsets, graph.targets, back.offsets, back.targets, counts)
    run_tasks(_count_mutual, useful_threads(threads, graph.arcs), *arrays)
    return counts


@kernel
def _aggregate(
    next_task: TaskCounter,
    bounds: NDArray[np.int64],
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    to_mean: Block,
    to_max: Block,
    means: Block,
    maxima: Block,
) -> None:
    width, last_arc = to_mean.shape[1], len(targets) - 1
    sums, counts = np.empty(width), np.empty(width)
    greatest = np.empty(width, to_max.dtype)
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(bounds) - 1:
            return
        for vertex in range(bounds[task], bounds[task + 1]):
            for column in range(width):
                sums[column] = counts[column] = 0
                greatest[column] = -np.inf
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                coming = np.int64(targets[min(arc + _AHEAD, last_arc)]) * width
                prefetch(to_mean, coming)
                prefetch(to_mean, coming + width - 1)
                prefetch(to_max, coming)
                prefetch(to_max, coming + width - 1)
                neighbour = targets[arc]
                for column in range(width):
                    value = to_mean[neighbour, column]
                    is_set = not np.isnan(value)
                    sums[column] += value if is_set else 0.0
                    counts[column] += 1.0 if is_set else 0.0
                for column in range(width):
                    value, best = to_max[neighbour, column], greatest[column]
                    # Unlike `max`, this keeps `best` when the value is NaN.
                    greatest[column] = value if value > best else best
            for column in range(width):
                means[vertex, column] = sums[column] / counts[column]
                maxima[vertex, column] = greatest[column] if greatest[column] > -np.inf else np.nan


@kernel
def _add_tile(
    rows: Targets,
    far: Targets,
    window: Block,
    sums: NDArray[np.float64],
    counts: NDArray[np.int32],
    maxima: Block,
) -> None:
    width = window.shape[1]
    for i, row in enumerate(rows):
        coming = np.int64(far[min(i + _AHEAD, len(far) - 1)]) * width
        prefetch(window, coming)
        prefetch(window, coming + width - 1)
        neighbour = far[i]
        for column in range(width):
            value, best = window[neighbour, column], maxima[row, column]
            is_set = not np.isnan(value)
            sums[row, column] += value if is_set else 0.0
            counts[row, column] += is_set
            maxima[row, column] = value if value > best else best


@kernel
def _count_mutual(
    next_task: TaskCounter,
    bounds: NDArray[np.int64],
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    back_offsets: NDArray[np.int64],
    sources: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> None:
    while True:
        task = fetch_add(next_task, 0, 1)
        if task >= len(bounds) - 1:
            return
        for vertex in range(bounds[task], bounds[task + 1]):
            arc, back = offsets[vertex], back_offsets[vertex]
            while arc < offsets[vertex + 1] and back < back_offsets[vertex + 1]:
                target, source = targets[arc], sources[back]
                counts[vertex] += target == source
                arc += target <= source
                back += source <= target
