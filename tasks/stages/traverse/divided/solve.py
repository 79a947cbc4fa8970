"""Running the chosen algorithms on one division of the graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphmill.tasks.cluster.gpu.memory import free_memory, is_out_of_memory
from graphmill.tasks.data.by_range import Division
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse import DIVIDED_GPU_PATH
from graphmill.tasks.stages.traverse.divided import components, cores, pagerank, searches
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.sweepers import CpuSweeper, Sweeper
from graphmill.tasks.stages.traverse.divided.weights import check_weights
from graphmill.tasks.stages.traverse.job import TraversalJob, TraversalResult

# What a task holds for each vertex of its range.
_VERTEX_BYTES, _CORES_VERTEX_BYTES = 48, 84

_Solver = Callable[[Division, TraversalJob, Sweeper], DividedResult]


def solve(context: Context, job: TraversalJob) -> dict[str, DividedResult]:
    """Write the table `values`, and return each algorithm's result."""
    chosen, span = job.settings.algorithms, check_weights(context, job)
    solvers: dict[str, _Solver] = {
        "pagerank": partial(pagerank.solve, span=span),
        "bfs": searches.bfs,
        "sssp": searches.sssp,
        "components": components.solve,
    }
    solvers = {name: solver for name, solver in solvers.items() if name in chosen}
    on_gpu = bool(solvers) and context.cluster.on_gpu(DIVIDED_GPU_PATH, context.listener)
    vertex_bytes = _CORES_VERTEX_BYTES if "cores" in chosen else _VERTEX_BYTES
    with _division(context, vertex_bytes, span is not None, on_gpu) as division:
        results = _on_gpus(division, job, solvers) if on_gpu else {}
        for name in (name for name in solvers if name not in results):
            results[name] = _timed(division, solvers[name], job, CpuSweeper())
            if on_gpu:
                context.warn(f"{name} ran on the CPU: even one range does not fit a GPU's memory")
        # Last, because it takes the direction off the edges.
        if "cores" in chosen:
            if context.cluster.device == "gpu":
                context.note("divided core numbers run on the CPU")
            division.ignore_direction()
            results["cores"] = _timed(division, cores.solve, job)
    division.write("values", {name: results[name].column for name in chosen})
    return {name: results[name] for name in chosen}


def pagerank_on_gpus(context: Context, job: TraversalJob) -> TraversalResult | None:
    """For a graph that a process holds and a GPU does not. None if even a range does not fit."""
    span = check_weights(context, job) if job.settings.weighted else None
    with _division(context, _VERTEX_BYTES, span is not None, on_gpu=True) as division:
        results = _on_gpus(division, job, {"pagerank": partial(pagerank.solve, span=span)})
    if (ranks := results.get("pagerank")) is None:
        return None
    values = np.concatenate([ranks.column.array.get(k) for k in range(len(division.ranges))])
    return TraversalResult(values, ranks.seconds, ranks.metrics, None, ranks.blocking, ranks.route)


def _division(context: Context, vertex_bytes: int, weights: bool, on_gpu: bool) -> Division:
    """A range's arrays take no greater a share of a GPU's memory than of a worker's room."""
    if on_gpu:
        from graphmill.tasks.stages.traverse.divided import gpu

        free = min(context.cluster.pool(gpu=True).on_each(free_memory))
        vertex_bytes = max(vertex_bytes, gpu.VERTEX_BYTES * context.cluster.room() // max(free, 1))
    return Division(context, vertex_bytes, weights=weights)


def _on_gpus(
    division: Division, job: TraversalJob, solvers: dict[str, _Solver]
) -> dict[str, DividedResult]:
    """The results up to the first for which a GPU's memory runs out."""
    from graphmill.tasks.stages.traverse.divided.gpu import gpu_sweeper

    results = {}
    with gpu_sweeper(division) as sweeper:
        try:
            for name, solver in solvers.items():
                results[name] = _timed(division, solver, job, sweeper)
                results[name].route = "cuda"
        except Exception as error:
            if not is_out_of_memory(error):
                raise
    return results


def _timed(division: Division, solver: Callable[..., DividedResult], *given: Any) -> DividedResult:
    seconds: dict[str, float] = {}
    with division.timed("kernel", seconds):
        result = solver(division, *given)
    result.seconds = seconds
    return result
