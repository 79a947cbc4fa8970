"""Dynamic scheduling: free threads take the next small task from an atomic counter."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.threads import on_threads

T = TypeVar("T")
TaskCounter = NDArray[np.int64]

# Waking a thread costs about as much as this many arcs.
ARCS_PER_THREAD = 1 << 16
CHUNK_VERTICES = 1 << 12
CHUNK_ARCS = 1 << 16


def useful_threads(threads: int, arcs: int) -> int:
    return max(1, min(threads, arcs // ARCS_PER_THREAD))


def run_tasks(
    work: Callable[..., T], threads: int, *args: Any, scratch: NDArray[Any] | None = None
) -> list[T]:
    """Call `work(next_task, *args)` on each thread, with that thread's row of `scratch` last.

    The kernel takes its next task with `fetch_add(next_task, 0, 1)`, inside `while True`: Numba
    cannot type `:=` in a loop's condition.
    """
    next_task = np.zeros(1, np.int64)
    if scratch is None:
        return on_threads(lambda _: work(next_task, *args), threads)
    return on_threads(lambda thread: work(next_task, *args, scratch[thread]), threads)


def chunks(graph: Graph) -> NDArray[np.int64]:
    """Bounds that cut the rows into runs of at most CHUNK_VERTICES, and about CHUNK_ARCS."""
    by_arcs = np.searchsorted(graph.offsets, np.arange(0, graph.arcs, CHUNK_ARCS))
    by_vertices = np.r_[0 : graph.vertices : CHUNK_VERTICES, graph.vertices]
    return np.array(sorted({*by_arcs.tolist(), *by_vertices.tolist()}), np.int64)
