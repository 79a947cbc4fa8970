"""The mine stage's body: plan, count, and then list and search as asked."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.mining.job import MOTIF, MiningJob, plan_job
from graphmill.engines.mining.listing import plan_listing
from graphmill.engines.mining.pattern import Pattern, parse_pattern
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data.footprints import require_graph_fits
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Finding
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.mine import findings, resident, triangles
from graphmill.tasks.stages.mine.counting import count_chunks
from graphmill.tasks.stages.mine.frequent import find_frequent, frequent_table
from graphmill.tasks.stages.mine.matches import write_matches
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.plans import explain
from graphmill.tasks.stages.mine.resident import Labels, MiningInput
from graphmill.tasks.stages.mine.tables import count_table

_ESTIMATE_CHUNKS = 2048


@explain_gpu_oom("mine")
def run(context: Context) -> Result:
    try:
        return _run(context)
    finally:
        resident.release()


def _run(context: Context) -> Result:
    require_graph_fits(context, "mine")
    settings, loaded = context.settings.mine, context.graph
    labelled = settings.uses_labels and "labels" in loaded.tables
    labels = resident.read_labels(loaded) if labelled else None
    if settings.frequent and not labels:
        raise InputError("mine: --frequent needs vertex labels; give a node table with --nodes")
    names = labels.names if labels else ()
    patterns = {text: parse_pattern(text, names) for text in settings.chosen_patterns()}
    if loaded.directed:
        context.warn("the graph is directed, and mining ignores direction")

    by_cugraph = triangles.uses_cugraph(context, patterns)
    gpu = not by_cugraph and context.cluster.on_gpu("mine", context.listener)
    inputs = MiningInput(loaded, labelled, gpu)
    with Clock(context.seconds).timed("prepare"):
        mining = MiningRun(context, inputs, resident.ranked(inputs))
    context.seconds.update(compile=0.0, kernel=0.0)
    metrics: dict[str, Any] = {"counts": {}}
    shown: list[Finding] = []
    cugraph_counts = triangles.count(context) if by_cugraph else None
    if patterns or settings.motifs:
        metrics, shown = _count(mining, patterns, labels, cugraph_counts)
    if settings.frequent and settings.support and labels:
        found = find_frequent(mining, settings.frequent, settings.support)
        context.draft.write("frequent", frequent_table(found, labels))
        metrics["frequent"] = len(found)
        shown += findings.frequent(found, labels, settings.support)
    mining.release()
    metrics["engine"] = "graphmill" if cugraph_counts is None else "cugraph"
    return Result(metrics, shown, "gpu" if gpu or cugraph_counts is not None else "cpu")


def _count(
    mining: MiningRun,
    patterns: Mapping[str, Pattern],
    labels: Labels | None,
    cugraph_counts: NDArray[Any] | None,
) -> tuple[dict[str, Any], list[Finding]]:
    """`cugraph_counts` are the triangles at each vertex, if cuGraph has already counted them."""
    context, graph, gpu = mining.context, mining.graph, mining.inputs.gpu
    settings = context.settings.mine
    with context.timed("compile"):
        job = plan_job(
            graph,
            patterns,
            induced=settings.induced,
            motifs=settings.motifs,
            per_vertex=settings.per_vertex,
            gpu=gpu,
            chunks=_ESTIMATE_CHUNKS if settings.estimate else None,
        )
        listings = {
            name: plan_listing(graph, pattern, induced=settings.induced, gpu=gpu)
            for name, pattern in (patterns if settings.list else {}).items()
        }
    explained: dict[str, Any] = {}
    plans: list[Finding] = []
    if settings.explain:
        explained, plan = explain(context, job, listings)
        plans.append(plan)
    if settings.estimate:
        metrics, shown = _estimate(mining, job)
        return metrics | explained, shown + plans

    if cugraph_counts is None:
        counts, _, reused = count_chunks(mining, job, range(job.chunks))
        totals, chunks = job.totals(counts), job.chunks
    else:
        totals, chunks, reused = dict.fromkeys(patterns, int(cugraph_counts.sum()) // 3), 0, 0
    context.draft.write("counts", count_table(job, count=list(totals.values())))
    metrics = {"counts": {name: totals[name] for name in patterns}}
    if settings.motifs:
        metrics["motifs"] = {n.removeprefix(MOTIF): totals[n] for n in totals if n not in patterns}
    metrics |= {"chunks": chunks, "chunks_reused": reused}
    shown = list(findings.counts(job, totals, labels))
    if settings.per_vertex:
        columns = (
            job.vertex_counts(counts, graph)
            if cugraph_counts is None
            else dict.fromkeys(patterns, cugraph_counts)
        )
        # A motif keeps its prefix only beside a pattern of the same name.
        columns = {
            name if name.removeprefix(MOTIF) in patterns else name.removeprefix(MOTIF): values
            for name, values in columns.items()
        }
        context.draft.write("per_vertex", mining.inputs.loaded.with_ids(columns))
        shown += findings.top_vertices(mining.inputs.loaded, columns)
    if listings:
        metrics["listed"] = write_matches(mining, listings, totals)
    return metrics | explained, shown + plans


def _estimate(mining: MiningRun, job: MiningJob) -> tuple[dict[str, Any], list[Finding]]:
    from graphmill.engines.mining.estimate import CONFIDENCE, StratifiedSample

    context = mining.context
    sample = StratifiedSample.draw(
        job.chunks, context.settings.mine.estimate_share, context.settings.seed
    )
    counts, pool, _ = count_chunks(mining, job, sample.chunks)
    intervals = {
        query.name: sample.interval(
            {c: job.partial_count(query, sums) for c, sums in counts.sums.items()}
        )
        for query in job.queries
    }
    for name, interval in intervals.items():
        if not interval.high and len(sample.chunks) < job.chunks:
            context.warn(
                f"the sample met no match of {name}, which does not show that there is none"
            )
    threads = pool.workers * (1 if mining.inputs.gpu else pool.threads)
    seconds = float(sample.total({c: Fraction(s) for c, s in counts.seconds.items()})) / threads
    estimates = {
        name: {"count": found.value, "low": found.low, "high": found.high}
        for name, found in intervals.items()
    }
    columns = {key: [row[key] for row in estimates.values()] for key in ("count", "low", "high")}
    context.draft.write("estimates", count_table(job, **columns))
    metrics = {
        "estimates": estimates,
        "confidence": CONFIDENCE,
        "expected_seconds": seconds,
        "chunks": job.chunks,
        "chunks_sampled": len(sample.chunks),
    }
    return metrics, list(findings.estimates(job, intervals, len(sample.chunks), seconds))
