"""Running the chosen algorithms on one division of the graph."""

from collections.abc import Callable
from functools import partial

from graphmill.tasks.data.by_range import Division
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse.divided import components, cores, pagerank, searches
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.weights import check_weights
from graphmill.tasks.stages.traverse.job import TraversalJob

# What a task holds for each vertex of its range.
_VERTEX_BYTES, _CORES_VERTEX_BYTES = 48, 84


def solve(context: Context, job: TraversalJob) -> dict[str, DividedResult]:
    """Write the table `values`, and return each algorithm's result."""
    if context.cluster.device == "gpu":
        context.note("divided traversals run on the CPU")
    chosen, span = job.settings.algorithms, check_weights(context, job)
    solvers: dict[str, Callable[[Division, TraversalJob], DividedResult]] = {
        "pagerank": partial(pagerank.solve, span=span),
        "bfs": searches.bfs,
        "sssp": searches.sssp,
        "components": components.solve,
        # Last, because it takes the direction off the edges.
        "cores": cores.solve,
    }
    vertex_bytes = _CORES_VERTEX_BYTES if "cores" in chosen else _VERTEX_BYTES
    results = {}
    with Division(context, vertex_bytes, weights=span is not None) as division:
        for name in (name for name in solvers if name in chosen):
            if name == "cores":
                division.ignore_direction()
            seconds: dict[str, float] = {}
            with division.timed("kernel", seconds):
                results[name] = solvers[name](division, job)
            results[name].seconds = seconds
    division.write("values", {name: results[name].column for name in chosen})
    return {name: results[name] for name in chosen}
