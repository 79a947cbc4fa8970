"""Counting a job's chunks on the pool, with checkpoints."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from time import perf_counter, time

import numpy as np

from graphmill.engines.mining.job import MiningJob, PartialCounts
from graphmill.engines.stopping import Stopped, stop_when
from graphmill.storage.outputs import Checkpoints
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.mining import SMALL_SECONDS, MiningRun
from graphmill.tasks.stages.mine.resident import MiningInput

# The time of one unit of the planner's cost.
OPERATION_SECONDS = 1e-9
_BATCH_SECONDS = 1.0
_CHUNKS_PER_THREAD = 8  # in a batch, so that threads wait little for its last chunk
# Local workers take seconds to start, which is then a small share of the time.
_WORKERS_SECONDS = 120.0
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

    pool = _pool(mining, sum(job.costs) * OPERATION_SECONDS * len(waiting) / job.chunks)
    with context.timed("compile"):
        pool.on_each(_compile, inputs, job, pool.threads, deadline)

    batches = _batches(waiting, counts, pool)
    with context.timed("kernel"), context.progress("counting", len(chunks), reused) as advance:
        due = perf_counter() + _BATCH_SECONDS / 2
        for batch, part in pool.map(_count, batches, inputs, job, pool.threads, deadline):
            counts.add(part)
            if (started := perf_counter()) >= due:
                _save(context.checkpoints, job, counts)
                due = started + max((perf_counter() - started) / _SAVING_SHARE, _BATCH_SECONDS / 2)
            advance(len(batch))
    return counts, pool, reused


def _pool(mining: MiningRun, seconds: float) -> Pool:
    """Threads count as fast as local workers do, so they take the cores that those would have."""
    cluster, asked = mining.context.cluster, mining.context.cluster.settings
    if mining.inputs.gpu or not cluster.is_local or (asked.workers and seconds > _WORKERS_SECONDS):
        return mining.pool(seconds)
    workers = cluster.workers if asked.workers or seconds >= SMALL_SECONDS else 1
    threads = asked.threads * workers if asked.threads else cluster.own_threads
    return replace(cluster.pool(small=True), threads=threads)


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


def _compile(inputs: MiningInput, job: MiningJob, threads: int, deadline: float) -> None:
    with stop_when(lambda: time() > deadline):
        inputs.counter(job, threads)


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
