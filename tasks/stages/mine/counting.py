"""Counting a job's chunks on the pool, with checkpoints."""

import io
import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from math import inf
from time import perf_counter, time
from typing import Self

import numpy as np

from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.job import MiningJob, PartialCounts
from graphmill.engines.stopping import Stopped, stop_when
from graphmill.engines.threads import POOL
from graphmill.storage.outputs import Checkpoints
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.resident import MiningInput

# The time of one unit of the planner's cost.
OPERATION_SECONDS = 1e-9
_BATCH_SECONDS = 1.0
_CHUNKS_PER_THREAD = 4  # in a batch, so that threads wait little for its last chunk
_SAVING_SHARE = 0.05  # of the time, at most, goes to writing checkpoints


def count_chunks(
    mining: MiningRun, job: MiningJob, chunks: Sequence[int], deadline: float = inf
) -> tuple[PartialCounts, Pool, int]:
    """The chunks' counts, the pool that ran them, and how many an earlier attempt had finished.

    Raises `Stopped` soon after `time()` passes the deadline.
    """
    context, inputs = mining.context, mining.inputs
    counts = _restore(context.checkpoints, job)
    waiting = [chunk for chunk in chunks if chunk not in counts.sums]
    reused = len(chunks) - len(waiting)
    if reused:
        context.note(f"resuming with {reused} of {len(chunks)} chunks counted")

    seconds, own = sum(job.costs) * OPERATION_SECONDS * len(waiting) / job.chunks, None
    if context.cluster.is_local and context.cluster.workers > 1 and not inputs.gpu:
        # Compiling here first also spares every worker from doing it.
        with context.timed("compile"):
            own = _counter(inputs, job, context.cluster.own_threads, deadline)
        if mining.is_small(seconds):
            # The pilot run misses the top hubs, which can be most of the work.
            seconds = max(seconds, own.estimate_seconds() * len(waiting) / job.chunks)
    is_starting = not (mining.is_small(seconds) or context.cluster.is_started)
    with _HeadStart(own if is_starting else None, waiting, deadline) as head_start:
        pool = mining.pool(seconds)
        with context.timed("compile"):
            pool.on_each(_compile, inputs, job, pool.threads, deadline)
        batches = _batches(head_start.hand_over(), counts, pool)
        with context.timed("kernel"), context.progress("counting", len(chunks), reused) as advance:
            due = perf_counter() + _BATCH_SECONDS / 2
            parts = pool.map(_count, batches, inputs, job, pool.threads, deadline)
            for part in head_start.among(part for _, part in parts):
                counts.add(part)
                if (started := perf_counter()) >= due:
                    _save(context.checkpoints, job, counts)
                    spent = perf_counter() - started
                    due = started + max(spent / _SAVING_SHARE, _BATCH_SECONDS / 2)
                advance(len(part.sums))
    return counts, pool, reused


class _HeadStart:
    """Workers take seconds to start, and this process counts the first chunks meanwhile."""

    def __init__(self, counter: PatternCounter | None, waiting: list[int], deadline: float) -> None:
        self._waiting, self._deadline, self._lock = waiting[::-1], deadline, threading.Lock()
        self._counting = counter and POOL.submit(self._count, counter)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = -inf
        wait([self._counting] if self._counting else [])

    def hand_over(self) -> list[int]:
        """The chunks that it has not begun. It finishes the others."""
        with self._lock:
            rest, self._waiting = self._waiting[::-1], []
        return rest

    def among(self, parts: Iterable[PartialCounts]) -> Iterator[PartialCounts]:
        """These parts, and its own as soon as that is ready."""
        for part in parts:
            yield part
            if self._counting and self._counting.done():
                yield self._result()
        if self._counting:
            yield self._result()

    def _count(self, counter: PatternCounter) -> PartialCounts:
        with stop_when(lambda: time() > self._deadline):
            return counter.run(iter(self._next, -1))

    def _next(self) -> int:
        with self._lock:
            return self._waiting.pop() if self._waiting else -1

    def _result(self) -> PartialCounts:
        assert self._counting
        part, self._counting = self._counting.result(), None
        return part


def _batches(waiting: list[int], counts: PartialCounts, pool: Pool) -> Iterator[list[int]]:
    """About a second of work each, by the latest chunks' times, and smaller towards the end."""
    min_size = 1 if pool.threads == 1 else _CHUNKS_PER_THREAD * pool.threads
    while waiting:
        recent = list(counts.seconds.values())[-32:]
        size = int(_BATCH_SECONDS * pool.threads * len(recent) / max(sum(recent), 1e-6))
        if pool.workers > 1:
            size = min(size, len(waiting) // (4 * pool.workers))
        size = max(size, min(min_size, -(-len(waiting) // pool.workers)))
        yield waiting[:size]
        waiting = waiting[size:]


def _counter(inputs: MiningInput, job: MiningJob, threads: int, deadline: float) -> PatternCounter:
    with stop_when(lambda: time() > deadline):
        return inputs.counter(job, threads)


def _compile(inputs: MiningInput, job: MiningJob, threads: int, deadline: float) -> None:
    _counter(inputs, job, threads, deadline)


def _count(
    chunks: list[int], inputs: MiningInput, job: MiningJob, threads: int, deadline: float
) -> PartialCounts:
    if time() > deadline:
        raise Stopped
    with resident.in_use, stop_when(lambda: time() > deadline):
        return inputs.counter(job, threads).run(chunks)


def _save(checkpoints: Checkpoints, job: MiningJob, counts: PartialCounts) -> None:
    rows = [[chunk, sums, counts.seconds[chunk]] for chunk, sums in counts.sums.items()]
    content = io.BytesIO()
    content.write(json.dumps(rows).encode() + b"\n")
    if counts.vertex_counts is not None:
        np.save(content, counts.vertex_counts)
    checkpoints.put(f"tally-{job.fingerprint}", content.getvalue())


def _restore(checkpoints: Checkpoints, job: MiningJob) -> PartialCounts:
    counts = PartialCounts()
    if stored := checkpoints.get(f"tally-{job.fingerprint}"):
        content = io.BytesIO(stored)
        for chunk, sums, seconds in json.loads(content.readline()):
            counts.sums[chunk], counts.seconds[chunk] = tuple(sums), seconds
        if job.per_vertex:
            counts.vertex_counts = np.load(content)
    return counts
