"""Run the chosen traversals, and store a column for each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.engines.traversal.checks import BadWeight
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.footprints import require_graph
from graphmill.tasks.data.multi_gpu import on_enough_gpus
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.traverse import algorithms, batches, findings, routes
from graphmill.tasks.stages.traverse.job import Answer, TraversalJob, drop_graph
from graphmill.tasks.stages.traverse.lookup import find_vertex


@explain_gpu_oom("traverse")
def run(context: Context) -> Result:
    require_graph(context, "traverse")
    job = _job(context)
    _warn_of_unused(context, job)
    try:
        answers = _solve(context, job)
    except BadWeight as bad:
        ends = (job.loaded.vertex_name(end) for end in (bad.src, bad.dst))
        raise InputError(f"traverse: {bad.describe(*ends)}") from None
    finally:
        _release()
    _warn_of_limit(context, job, answers)
    for answer in answers.values():
        for phase, seconds in answer.seconds.items():
            context.seconds[phase] = context.seconds.get(phase, 0.0) + seconds
    context.seconds.setdefault("prepare", 0.0)
    columns = {name: pa.array(a.values, mask=a.unreached) for name, a in answers.items()}
    context.draft.write("values", job.loaded.with_ids(columns))
    device = "gpu" if any(answer.device == "gpu" for answer in answers.values()) else "cpu"
    return Result(_metrics(answers), findings.describe(job, answers), device)


def _job(context: Context) -> TraversalJob:
    loaded, settings = context.graph, context.settings.traverse

    def find(name: str, flag: str) -> int:
        return find_vertex(loaded, name, settings.side, flag, context.warn)

    source = -1 if settings.source is None else find(settings.source, "--source")
    restarts = settings.personalise if "pagerank" in settings.algorithms else []
    personalise = tuple(find(name, "--personalise") for name in restarts)
    return TraversalJob(loaded, settings, source, personalise)


def _solve(context: Context, job: TraversalJob) -> dict[str, Answer]:
    # One process does each but betweenness whole, so starting workers would gain the CPU nothing.
    used = [context.cluster.pool(small=True)]
    if job.settings.weighted or "sssp" in job.settings.algorithms:
        list(used[0].map(algorithms.check_weights, [job]))
    jobs: dict[str, TraversalJob] = {
        name: replace(job, route=routes.choose(context, name)) for name in job.settings.algorithms
    }
    answers: dict[str, Answer] = {}
    for name in jobs:
        if jobs[name].route == "cugraph":
            if answer := _by_cugraph(context, name, jobs[name], used):
                answers[name] = answer
            else:
                jobs[name] = job
    for route in ("cuda", "cpu"):
        if names := [name for name in jobs if jobs[name].route == route]:
            answers |= _by_route(context, names, jobs[names[0]], used)
    for name, answer in answers.items():
        if answer.route != jobs[name].route:
            context.warn(f"{name} ran on the CPU: the graph does not fit the GPU's memory")
    _release_workers(used)
    return {name: answers[name] for name in jobs}


def _by_route(
    context: Context, names: list[str], job: TraversalJob, used: list[Pool]
) -> dict[str, Answer]:
    answers = {}
    if whole := [name for name in names if name != "betweenness"]:
        pool = context.cluster.pool(small=True, gpu=job.route != "cpu")
        used.append(pool)
        listener = Listener() if pool.client else context.listener
        answers = dict(pool.map(algorithms.solve, whole, job, pool.threads, listener))
    if "betweenness" in names:
        answers["betweenness"] = batches.solve(context, job, used)
    return answers


def _by_cugraph(context: Context, name: str, job: TraversalJob, used: list[Pool]) -> Answer | None:
    def on_all(client: Any) -> Answer:
        _release_workers(used)
        try:
            if name == "betweenness":
                return batches.solve(context, job, used, client)
            return algorithms.solve(name, job, 1, context.listener, client)
        finally:
            batches.drop_layouts()

    return on_enough_gpus(
        context, name, lambda: _by_route(context, [name], job, used)[name], on_all
    )


def _release_workers(used: list[Pool]) -> None:
    if pool := next((pool for pool in used if pool.client), None):
        pool.on_each(_release)


def _release() -> None:
    """Workers outlive the stage, and the next one needs their memory."""
    batches.drop_layouts()
    drop_graph()


def _warn_of_unused(context: Context, job: TraversalJob) -> None:
    chosen = set(job.settings.algorithms)
    if job.settings.source is not None and not chosen & {"bfs", "sssp"}:
        context.warn("only bfs and sssp use --source; to personalise PageRank give --personalise")
    if "sssp" in chosen and not job.loaded.weighted:
        context.warn("the graph has no weights, so sssp counts every edge as 1")
    if job.settings.weighted and not chosen & {"pagerank", "betweenness", "sssp"}:
        context.warn("--weighted changes only pagerank and betweenness; for distances use sssp")


def _warn_of_limit(context: Context, job: TraversalJob, answers: Mapping[str, Answer]) -> None:
    if "pagerank" in answers and not (facts := answers["pagerank"].metrics)["converged"]:
        context.warn(
            f"PageRank reached its limit of {facts['iterations']:,} iterations and did not "
            f"converge: the ranks are within {facts['error_bound']:.2g} of exact in L1, not "
            f"{job.settings.tolerance:g}; raise --max-iterations"
        )


def _metrics(answers: Mapping[str, Answer]) -> dict[str, Any]:
    """`blocking` is that of the first algorithm that can be blocked, PageRank before the others."""
    blockable = (name for name in ("pagerank", "betweenness", "bfs") if name in answers)
    metrics: dict[str, Any] = {
        "blocking": next((answers[name].blocking for name in blockable), "none"),
        "iterations": 0,
    }
    for answer in answers.values():
        metrics |= answer.metrics
    metrics["algorithms"] = {
        name: {
            "blocking": answer.blocking,
            "device": answer.device,
            "engine": "cugraph" if answer.route == "cugraph" else "graphmill",
            "seconds": answer.seconds,
        }
        for name, answer in answers.items()
    }
    return metrics
