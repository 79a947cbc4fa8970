"""Run the chosen traversals, and store a column for each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.engines.traversal.checks import BadWeight
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.lookup import find_vertex
from graphmill.tasks.data.multi_gpu import on_enough_gpus
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.traverse import algorithms, batches, findings, need, routes
from graphmill.tasks.stages.traverse.job import AnyResult, TraversalJob, TraversalResult, drop_graph


@explain_gpu_oom("traverse")
def run(context: Context) -> Result:
    is_divided = need.must_divide(context)
    job = _job(context)
    _warn_of_unused(context, job)
    try:
        results = (_solve_divided if is_divided else _solve_whole)(context, job)
    except BadWeight as bad:
        ends = job.loaded.vertex_names([bad.src, bad.dst])
        raise InputError(f"traverse: {bad.describe(*ends)}") from None
    _warn_of_limit(context, job, results)
    for result in results.values():
        for phase, seconds in result.seconds.items():
            context.seconds[phase] = context.seconds.get(phase, 0.0) + seconds
    context.seconds.setdefault("prepare", 0.0)
    device = "gpu" if any(result.device == "gpu" for result in results.values()) else "cpu"
    return Result(_metrics(results), findings.describe(job, results), device)


def _solve_divided(context: Context, job: TraversalJob) -> Mapping[str, AnyResult]:
    from graphmill.tasks.stages.traverse.divided.solve import solve

    return solve(context, job)


def _solve_whole(context: Context, job: TraversalJob) -> Mapping[str, AnyResult]:
    """Write the table `values`, and return each algorithm's result."""
    try:
        results = _solve(context, job)
    finally:
        _release()
    columns = {name: to_arrow(r.values, r.unreached) for name, r in results.items()}
    # Trying a dictionary on values that are all distinct would take most of the time to write them.
    repeating = ["side", "bfs", "components", "cores"]
    context.draft.write("values", job.loaded.with_ids(columns), use_dictionary=repeating)
    return results


def _job(context: Context) -> TraversalJob:
    loaded, settings = context.graph, context.settings.traverse

    def find(name: str, flag: str) -> int:
        return find_vertex(context, name, settings.side, flag)

    source = -1 if settings.source is None else find(settings.source, "--source")
    restarts = settings.personalise if "pagerank" in settings.algorithms else []
    personalise = tuple(find(name, "--personalise") for name in restarts)
    return TraversalJob(loaded, settings, source, personalise, threads=context.cluster.own_threads)


def _solve(context: Context, job: TraversalJob) -> dict[str, TraversalResult]:
    # Every algorithm but betweenness runs in one process, so a CPU run starts no workers for it.
    used = [context.cluster.pool(small=True)]
    if job.settings.weighted or "sssp" in job.settings.algorithms:
        list(used[0].map(algorithms.check_weights, [job]))
    jobs: dict[str, TraversalJob] = {
        name: replace(job, route=routes.choose(context, name)) for name in job.settings.algorithms
    }
    results: dict[str, TraversalResult] = {}
    for name in jobs:
        if jobs[name].route == "cugraph":
            if result := _by_cugraph(context, name, jobs[name], used):
                results[name] = result
            else:
                jobs[name] = job
        elif name == "pagerank" and jobs[name].route == "cuda" and routes.divides_pagerank(context):
            from graphmill.tasks.stages.traverse.divided.solve import pagerank_on_gpus

            if result := pagerank_on_gpus(context, job):
                results[name] = result
    for route in ("cuda", "cpu"):
        if names := [name for name in jobs if jobs[name].route == route and name not in results]:
            results |= _by_route(context, names, jobs[names[0]], used)
    for name, result in results.items():
        if result.route != jobs[name].route:
            context.warn(f"{name} ran on the CPU: the graph does not fit the GPU's memory")
    _release_workers(used)
    return {name: results[name] for name in jobs}


def _by_route(
    context: Context, names: list[str], job: TraversalJob, used: list[Pool]
) -> dict[str, TraversalResult]:
    results = {}
    if whole := [name for name in names if name != "betweenness"]:
        pool = context.cluster.pool(small=True, gpu=job.route != "cpu")
        used.append(pool)
        listener = Listener() if pool.client else context.listener
        results = dict(pool.map(algorithms.solve, whole, job, pool.threads, listener))
    if "betweenness" in names:
        results["betweenness"] = batches.solve(context, job, used)
    return results


def _by_cugraph(
    context: Context, name: str, job: TraversalJob, used: list[Pool]
) -> TraversalResult | None:
    def on_all(client: Any) -> TraversalResult:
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


def _warn_of_limit(context: Context, job: TraversalJob, results: Mapping[str, AnyResult]) -> None:
    if "pagerank" in results and not (facts := results["pagerank"].metrics)["converged"]:
        context.warn(
            f"PageRank reached its limit of {facts['iterations']:,} iterations and did not "
            f"converge: the ranks are within {facts['error_bound']:.2g} of exact in L1, not "
            f"{job.settings.tolerance:g}; raise --max-iterations"
        )


def _metrics(results: Mapping[str, AnyResult]) -> dict[str, Any]:
    """`blocking` is that of the first algorithm that can be blocked, PageRank before the others."""
    blockable = (name for name in ("pagerank", "betweenness", "bfs") if name in results)
    metrics: dict[str, Any] = {
        "blocking": next((results[name].blocking for name in blockable), "none"),
        "iterations": 0,
    }
    for result in results.values():
        metrics |= result.metrics
    metrics["algorithms"] = {
        name: {
            "blocking": result.blocking,
            "device": result.device,
            "engine": "cugraph" if result.route == "cugraph" else "graphmill",
            "seconds": result.seconds,
        }
        for name, result in results.items()
    }
    return metrics
