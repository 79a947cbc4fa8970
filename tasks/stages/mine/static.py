"""Patterns without times: plan, count, and then list, rewire and search as asked."""

from collections.abc import Mapping
from functools import partial
from time import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.job import MOTIF, TRIAD, MiningJob, distinct_name, short_name
from graphmill.engines.mining.listing import plan_listing
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import findings, triangles
from graphmill.tasks.stages.mine.counting import count_chunks
from graphmill.tasks.stages.mine.frequent import find_frequent, frequent_table
from graphmill.tasks.stages.mine.gpu import counts_on_gpu, has_gpu_terms, split_by_device
from graphmill.tasks.stages.mine.matches import write_matches
from graphmill.tasks.stages.mine.mining import MiningRun, start_mining
from graphmill.tasks.stages.mine.request import Mined, MiningRequest

_ESTIMATE_CHUNKS = 2048


def mine_static(context: Context, request: MiningRequest) -> Mined:
    settings, patterns, labels = context.settings.mine, request.static, request.labels
    by_cugraph = triangles.uses_cugraph(context, patterns)
    gpu = not by_cugraph and counts_on_gpu(context, patterns.values())
    mining, mined = start_mining(context, request, gpu=gpu), Mined()
    # Whoever asks for arrows as well knows the difference.
    if context.graph.directed and not (mining.inputs.directed or settings.uses_events):
        context.warn(findings.DIRECTION_IGNORED)
    cugraph_counts = triangles.count(context) if by_cugraph else None
    if patterns or settings.motifs or settings.triads:
        mined = mining.with_cpu_fallback(partial(_count, mining, request, cugraph_counts))
    if settings.frequent and settings.support and labels:
        search = partial(find_frequent, mining, settings.frequent, settings.support)
        found = mining.with_cpu_fallback(search)
        mined.on_gpu |= mining.inputs.gpu
        context.draft.write("frequent", frequent_table(found, labels))
        mined.metrics["frequent"] = len(found)
        mined.shown += findings.frequent(found, labels, settings.support)
    mining.release()
    mined.metrics["engine"] = "graphmill" if cugraph_counts is None else "cugraph"
    mined.on_gpu |= cugraph_counts is not None
    return mined


def _count(mining: MiningRun, request: MiningRequest, cugraph_counts: NDArray[Any] | None) -> Mined:
    """`cugraph_counts` are the triangles at each vertex, if cuGraph has already counted them."""
    context, graph, patterns = mining.context, mining.graph, request.static
    settings, started, mined = context.settings.mine, time(), Mined()
    with context.timed("compile"):
        chunks = _ESTIMATE_CHUNKS if settings.estimate else None
        job = mining.plan(patterns, per_vertex=settings.per_vertex, chunks=chunks)
        listings = {
            name: plan_listing(graph, pattern, induced=settings.induced, gpu=mining.inputs.gpu)
            for name, pattern in (patterns if settings.list else {}).items()
        }
    if mining.inputs.gpu:
        mined.on_gpu = has_gpu_terms(job) or any(listing.plan for listing in listings.values())
    if settings.estimate:
        from graphmill.tasks.stages.mine.estimating import estimate

        estimate(mining, job, started, mined)
    else:
        totals = _count_exactly(mining, job, request, cugraph_counts, mined)
        if listings:
            mined.metrics["listed"] = write_matches(mining, listings, totals)
        if settings.significance:
            from graphmill.tasks.stages.mine.significance import assess_significance

            metrics, shown = assess_significance(mining, patterns, totals)
            mined.metrics |= metrics
            mined.shown += shown
    if settings.explain:
        from graphmill.tasks.stages.mine.plans import explain

        metrics, plan = explain(context, job, listings)
        mined.metrics |= metrics
        mined.shown.append(plan)
    return mined


def _count_exactly(
    mining: MiningRun,
    job: MiningJob,
    request: MiningRequest,
    cugraph_counts: NDArray[Any] | None,
    mined: Mined,
) -> Mapping[str, int]:
    settings, patterns = mining.context.settings.mine, request.static
    if cugraph_counts is None:
        totals, columns = _count_by_kernels(mining, job, mined)
    else:
        totals = dict.fromkeys(patterns, int(cugraph_counts.sum()) // 3)
        mined.add_job(job, totals, 0, 0)
        columns = dict.fromkeys(patterns, cugraph_counts) if job.per_vertex else {}
    mined.metrics["counts"] |= {name: totals[name] for name in patterns}
    for metric, prefix in (("motifs", MOTIF), ("triads", TRIAD)):
        if census := {short_name(n): count for n, count in totals.items() if n.startswith(prefix)}:
            mined.metrics[metric] = census
    mined.shown += findings.counts(job, totals, request.labels, settings.around)
    taken = settings.chosen_patterns()
    mined.columns |= {distinct_name(name, taken): values for name, values in columns.items()}
    return totals


def _count_by_kernels(
    mining: MiningRun, job: MiningJob, mined: Mined
) -> tuple[dict[str, int], dict[str, NDArray[np.int64]]]:
    """The totals and any counts per vertex, in the order of the queries."""
    parts = split_by_device(job) if mining.inputs.gpu else [job]
    totals, reused = dict.fromkeys((query.name for query in job.queries), 0), 0
    columns: dict[str, NDArray[np.int64]] = {}
    for part in parts:
        with mining.on_device_for(part):
            counts, _, restored = count_chunks(mining, part, range(part.chunks))
        totals |= part.totals(counts)
        columns |= part.vertex_counts(counts, mining.graph) if job.per_vertex else {}
        reused += restored
    mined.add_job(job, totals, len(parts) * job.chunks, reused)
    return totals, {name: columns[name] for name in totals if name in columns}
