"""Betweenness: batches of sources run on the workers, and their running sum is checkpointed."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal import betweenness
from graphmill.storage.outputs import Checkpoints
from graphmill.tasks.cluster.gpu.cugraph_calls import CugraphDependencies
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse import solvers
from graphmill.tasks.stages.traverse.job import Route, TraversalJob, TraversalResult

# Work is counted in arcs. Below this much, threads here finish before workers could start.
SMALL_WORK = 4 * 10**9
# A thread's part of a batch, which is about what a kill loses: around a second.
BATCH_WORK = 4 * 10**8
# A vertex costs about this many arcs, and a weighted search this many unweighted ones.
_VERTEX_WORK = 8
_WEIGHTED_WORK = 8
_BATCHES_PER_WORKER = 4
_CHECKPOINT = "betweenness"

Sums = NDArray[np.float64]


@dataclass(frozen=True)
class _BatchJob:
    """What every batch has in common."""

    job: TraversalJob
    sources: int
    threads: int


class _SolverInfo(NamedTuple):
    blocking: str
    route: Route
    sources_per_round: int
    seconds: dict[str, float]


# A worker keeps its layouts from one batch to the next.
_prepared: list[tuple[_BatchJob, solvers.AnyDependencies, Route]] = []
# Layouts have working buffers, and a scheduler's worker may run several tasks at once.
_in_use = threading.Lock()


def solve(
    context: Context, job: TraversalJob, used: list[Pool], client: Any = None
) -> TraversalResult:
    """Adds to `used` the pool whose workers hold the graph. `client` is as in `algorithms`."""
    settings, vertices, directed = job.settings, job.loaded.vertices, job.loaded.directed
    sources = betweenness.pick_sources(vertices, settings.samples, context.settings.seed)
    work = job.loaded.edges * (1 if directed else 2) + _VERTEX_WORK * vertices + 1
    work *= _WEIGHTED_WORK if settings.weighted else 1
    done, total = _restore(context.checkpoints, vertices)
    if done:
        context.note(f"betweenness: {done:,} of {len(sources):,} sources were finished earlier")

    left = len(sources) - done
    small = left * work < SMALL_WORK or left < context.cluster.workers
    # A graph that cuGraph distributes needs all workers for each batch, so this process drives it.
    pool = Pool(1, 1) if client else context.cluster.pool(small=small, gpu=job.route != "cpu")
    used.append(pool)
    shared = _BatchJob(job, len(sources), pool.threads)
    if client:
        _prepared[:] = [(shared, CugraphDependencies.checked(job.graph(), client), job.route)]
    blocking, route, sources_per_round, seconds = pool.on_each(_prepare, shared)[0]
    size = _batch_size(pool.workers, sources_per_round, left, work)
    pieces = ((first, sources[first : first + size]) for first in range(done, len(sources), size))
    out_of_order: dict[int, Sums] = {}
    resumed, compiling, start = done, 0.0, time.perf_counter()
    with context.progress("Betweenness", len(sources), done) as advance:
        for (first, batch), (sums, compiled) in pool.map(_run_batch, pieces, shared):
            out_of_order[first], compiling = sums, max(compiling, compiled)
            # Added in order, so that the rounding does not depend on which worker was faster.
            while done in out_of_order:
                total += out_of_order.pop(done)
                done = min(done + size, len(sources))
            if first < done < len(sources):
                context.checkpoints.put(_CHECKPOINT, np.append(total, done).tobytes())
            advance(len(batch))
    seconds["kernel"] = time.perf_counter() - start - compiling
    seconds["compile"] += compiling
    values = betweenness.scale(total, len(sources), directed=directed)
    metrics = {"sources": len(sources), "resumed_sources": resumed}
    return TraversalResult(values, seconds, metrics, None, blocking, route)


def drop_layouts() -> None:
    with _in_use:
        _prepared.clear()


def _batch_size(workers: int, sources_per_round: int, sources: int, work: int) -> int:
    """A whole number of rounds, where a worker runs `sources_per_round` sources side by side."""
    rounds = BATCH_WORK // work
    if workers > 1:
        rounds = min(rounds, sources // (_BATCHES_PER_WORKER * workers * sources_per_round))
    return max(rounds, 1) * sources_per_round


def _restore(checkpoints: Checkpoints, vertices: int) -> tuple[int, Sums]:
    """How many of the sources are finished, and their sum. Neither depends on the batch size."""
    stored = checkpoints.get(_CHECKPOINT)
    if stored is None:
        return 0, np.zeros(vertices)
    numbers = np.frombuffer(stored)
    return int(numbers[-1]), numbers[:-1].copy()


def _dependencies(shared: _BatchJob) -> tuple[solvers.AnyDependencies, Route]:
    if not _prepared or _prepared[0][0] != shared:
        _prepared.clear()
        _prepared.append(
            (shared, *solvers.dependencies(shared.job, shared.sources, shared.threads))
        )
    return _prepared[0][1:]


def _prepare(shared: _BatchJob) -> _SolverInfo:
    clock = Clock()
    shared.job.graph()  # Read here, so that it is not timed.
    with _in_use, clock.timed("prepare"):
        dependencies, route = _dependencies(shared)
    return _SolverInfo(dependencies.blocking, route, dependencies.batch, clock.seconds)


def _run_batch(piece: tuple[int, NDArray[np.int64]], shared: _BatchJob) -> tuple[Sums, float]:
    clock = Clock()
    with _in_use, clock.timed("kernel"):
        sums = _dependencies(shared)[0].of(piece[1])
    return sums, clock.seconds["compile"]
