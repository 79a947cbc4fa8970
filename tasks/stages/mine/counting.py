"""Counting a job's chunks on the pool, keeping what is finished."""

import io
import json
from collections.abc import Iterator, Sequence
from time import perf_counter

import numpy as np

from graphmill.engines.mining.job import MiningJob, PartialCounts
from graphmill.storage.outputs import Checkpoints
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.mining import Mining
from graphmill.tasks.stages.mine.resident import Subject

_OPERATION_SECONDS = 1e-9
_BATCH_SECONDS = 1.0
_CHUNKS_A_THREAD = 4  # in a batch, so that threads wait little for its last chunk
_SAVING_SHARE = 0.05


def count_chunks(
    mining: Mining, job: MiningJob, chunks: Sequence[int]
) -> tuple[PartialCounts, Pool, int]:
    """The chunks' tally, where they ran, and how many an earlier attempt had finished."""
    context, subject = mining.context, mining.subject
    tally = _restore(context.checkpoints, job)
    waiting = [chunk for chunk in chunks if chunk not in tally.sums]
    reused = len(chunks) - len(waiting)
    if reused:
        context.note(f"resuming with {reused} of {len(chunks)} chunks counted")

    seconds = sum(job.costs) * _OPERATION_SECONDS
    if context.cluster.is_local and context.cluster.workers > 1 and not subject.gpu:
        # Compiling here first also spares every worker from doing it.
        with context.timed("compile"):
            pilot = resident.counter(subject, job, context.cluster.pool(small=True).threads)
        # The trial misses the top hubs, which can be most of the work.
        seconds = max(seconds, pilot.estimate_seconds())
    pool = mining.pool(seconds * len(waiting) / job.chunks)
    with context.timed("compile"):
        pool.on_each(_compile, subject, job, pool.threads)

    batches = _batches(waiting, tally, pool)
    with context.timed("kernel"), context.progress("counting", len(chunks), reused) as advance:
        due = perf_counter() + _BATCH_SECONDS / 2
        for batch, part in pool.map(_count, batches, subject, job, pool.threads):
            tally.add(part)
            if (started := perf_counter()) >= due:
                _save(context.checkpoints, job, tally)
                due = started + max((perf_counter() - started) / _SAVING_SHARE, _BATCH_SECONDS / 2)
            advance(len(batch))
    return tally, pool, reused


def _batches(waiting: list[int], tally: PartialCounts, pool: Pool) -> Iterator[list[int]]:
    """About a second of work each, by the latest chunks' times, and smaller towards the end."""
    least = 1 if pool.threads == 1 else _CHUNKS_A_THREAD * pool.threads
    while waiting:
        recent = list(tally.seconds.values())[-32:]
        size = int(_BATCH_SECONDS * pool.threads * len(recent) / max(sum(recent), 1e-6))
        if pool.workers > 1:
            size = min(size, len(waiting) // (4 * pool.workers))
        size = max(size, min(least, -(-len(waiting) // pool.workers)))
        yield waiting[:size]
        waiting = waiting[size:]


def _compile(subject: Subject, job: MiningJob, threads: int) -> None:
    resident.counter(subject, job, threads)


def _count(chunks: list[int], subject: Subject, job: MiningJob, threads: int) -> PartialCounts:
    with resident.in_use:
        return resident.counter(subject, job, threads).run(chunks)


def _save(checkpoints: Checkpoints, job: MiningJob, tally: PartialCounts) -> None:
    rows = [[chunk, sums, tally.seconds[chunk]] for chunk, sums in tally.sums.items()]
    content = io.BytesIO()
    content.write(json.dumps(rows).encode() + b"\n")
    if tally.vertex_counts is not None:
        np.save(content, tally.vertex_counts)
    checkpoints.put(f"tally-{job.fingerprint}", content.getvalue())


def _restore(checkpoints: Checkpoints, job: MiningJob) -> PartialCounts:
    tally = PartialCounts()
    if stored := checkpoints.get(f"tally-{job.fingerprint}"):
        content = io.BytesIO(stored)
        for chunk, sums, seconds in json.loads(content.readline()):
            tally.sums[chunk], tally.seconds[chunk] = tuple(sums), seconds
        if job.per_vertex:
            tally.vertex_counts = np.load(content)
    return tally
