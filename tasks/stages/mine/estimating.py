"""`--estimate`: from a sample of the chunks if that ends in time, and otherwise by random walks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import compress
from time import time

from graphmill.engines.mining.estimate import CONFIDENCE, Interval, StratifiedSample
from graphmill.engines.mining.job import MiningJob, Query
from graphmill.engines.mining.walks import estimate_by_walks
from graphmill.engines.stopping import Stopped
from graphmill.tasks.stages.mine import findings
from graphmill.tasks.stages.mine.counting import OPERATION_SECONDS, count_chunks
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.request import Mined
from graphmill.tasks.stages.mine.tables import count_table

_NAMED_IN_WARNING = 5
# The cost model can be this far too high, so chunks are tried unless it predicts more.
_MODEL_ERROR = 4


@dataclass
class _Estimates:
    intervals: dict[str, Interval] = field(default_factory=dict)
    walks: dict[str, int] = field(default_factory=dict)
    chunks: int = 0
    # What the exact count would take on one thread.
    seconds: float = 0.0


def estimate(mining: MiningRun, job: MiningJob, started: float, mined: Mined) -> None:
    """`started` is when the time limit began, before the job was planned."""
    context, found = mining.context, _Estimates()
    settings, cluster = context.settings.mine, context.cluster
    limit, own_threads = settings.estimate_seconds, cluster.own_threads
    threads = max(own_threads, cluster.workers)
    sample = StratifiedSample.draw(job.chunks, settings.estimate_share, context.settings.seed)
    affordable = _MODEL_ERROR * limit / 2 * threads * job.chunks / len(sample.chunks)
    if quick := [query for query in job.queries if _seconds(job, [query]) <= affordable]:
        try:
            with mining.on_device_for(sampled := job.only(quick)):
                threads = _sample_chunks(mining, sampled, sample, started + limit / 2, found)
        except Stopped:
            context.note("the sample of chunks would take too long, so random walks are used")
    slow = [query for query in job.queries if query.name not in found.intervals]
    found.seconds += _seconds(job, slow)
    with context.timed("kernel"):
        for done, query in enumerate(slow):
            found.intervals[query.name], found.walks[query.name] = estimate_by_walks(
                mining.graph,
                query.pattern,
                induced=query.induced,
                seed=(context.settings.seed, job.queries.index(query)),
                seconds=(started + limit - time()) / (len(slow) - done),
                threads=own_threads,
            )
    _report(mining, job, found, found.seconds / threads, mined)


def _seconds(job: MiningJob, queries: Sequence[Query]) -> float:
    used = map(any, zip(*(query.coefficients for query in queries), strict=True))
    return sum(compress(job.costs, used)) * OPERATION_SECONDS


def _sample_chunks(
    mining: MiningRun, job: MiningJob, sample: StratifiedSample, deadline: float, found: _Estimates
) -> int:
    """Returns the threads that counted."""
    counts, pool, _ = count_chunks(mining, job, sample.chunks, deadline)
    for query in job.queries:
        shares = {chunk: job.partial_count(query, sums) for chunk, sums in counts.sums.items()}
        found.intervals[query.name] = sample.interval(shares)
    found.chunks = len(sample.chunks)
    found.seconds = float(sample.total({c: Fraction(s) for c, s in counts.seconds.items()}))
    return pool.workers * (1 if mining.inputs.gpu else pool.threads)


def _report(
    mining: MiningRun, job: MiningJob, found: _Estimates, seconds: float, mined: Mined
) -> None:
    context = mining.context
    intervals = {query.name: found.intervals[query.name] for query in job.queries}
    sampled = intervals if found.chunks < job.chunks else found.walks
    if unseen := [n for n in sampled if not intervals[n].high and found.walks.get(n) != 0]:
        names = "; ".join(unseen[:_NAMED_IN_WARNING])
        if len(unseen) > _NAMED_IN_WARNING:
            names += f" and {len(unseen) - _NAMED_IN_WARNING} more"
        context.warn(f"the sample met no match of {names}, which does not show that there is none")
    estimates = {
        name: {"count": interval.value, "low": interval.low, "high": interval.high}
        for name, interval in intervals.items()
    }
    columns = {key: [row[key] for row in estimates.values()] for key in ("count", "low", "high")}
    context.draft.write("estimates", count_table(job, **columns))
    del mined.metrics["counts"]
    mined.metrics |= {
        "estimates": estimates,
        "confidence": CONFIDENCE,
        "expected_seconds": seconds,
        "chunks": job.chunks,
        "chunks_sampled": found.chunks,
        "walks": found.walks,
    }
    mined.shown += findings.estimates(job, intervals, found.chunks, found.walks, seconds)
