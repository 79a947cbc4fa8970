"""The traversals that run in one process. Betweenness is distributed: see `batches`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal import bfs, checks, components, cores, dijkstra, pagerank
from graphmill.engines.traversal.betweenness import check_lengths
from graphmill.tasks.cluster.gpu import cugraph_calls
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.stages.traverse import solvers
from graphmill.tasks.stages.traverse.job import TraversalJob, TraversalResult, convergence_metrics

# A progress bar for less work than this, in arcs visited, would only flicker.
_MIN_WORK_FOR_PROGRESS_BAR = 10**9


def check_weights(job: TraversalJob) -> None:
    """Refuse unusable weights before any algorithm runs."""
    settings, graph = job.settings, job.graph(weights=True)
    if "sssp" in settings.algorithms and graph.weights is not None:
        checks.check_distances(graph, checks.checked_weights(graph, "sssp"))
    if settings.weighted and "betweenness" in settings.algorithms:
        check_lengths(graph)
    elif settings.weighted:
        checks.checked_weights(graph, "--weighted")


def solve(
    algorithm: str, job: TraversalJob, threads: int, listener: Listener, client: Any = None
) -> TraversalResult:
    """With a Dask `client`, cuGraph distributes the graph over its workers."""
    if algorithm == "pagerank":
        return _pagerank(job, threads, listener, client)
    return _SOLVERS[algorithm](job, threads, client)


def _pagerank(job: TraversalJob, threads: int, listener: Listener, client: Any) -> TraversalResult:
    settings, clock = job.settings, Clock()
    graph = job.graph(weights=settings.weighted)
    with clock.timed("prepare"):
        problem = pagerank.PageRankProblem.on(
            graph,
            damping=settings.damping,
            tolerance=settings.tolerance,
            iterations=settings.iterations,
            max_iterations=settings.max_iterations,
            weighted=settings.weighted,
            personalise=job.personalise,
        )
    if job.route == "cugraph":
        with clock.timed("kernel"):
            values, converged = cugraph_calls.pagerank(problem, client)
        # cuGraph reports only convergence. The error bound follows from the damping.
        limit = problem.max_iterations
        facts = (
            (None, True, problem.tolerance)
            if converged
            else (limit, False, 2 * problem.damping**limit)
        )
        return TraversalResult(values, clock.seconds, convergence_metrics(*facts), route=job.route)
    with clock.timed("prepare"):
        stepper, route = solvers.stepper(job, problem, threads)
    if graph.arcs * problem.expected_iterations < _MIN_WORK_FOR_PROGRESS_BAR:
        listener = Listener()
    with listener.progress("PageRank", 1.0) as advance, clock.timed("kernel"):
        ranks = pagerank.converge(problem, stepper, advance)
    metrics = convergence_metrics(ranks.iterations, ranks.converged, ranks.error)
    return TraversalResult(ranks.values, clock.seconds, metrics, None, ranks.blocking, route)


def _bfs(job: TraversalJob, threads: int, client: Any) -> TraversalResult:
    graph, clock = job.graph(), Clock()
    blocking, route = "none", job.route
    if route == "cugraph":
        with clock.timed("kernel"):
            depths = cugraph_calls.bfs(graph, job.source, client)
    else:
        with clock.timed("prepare"):
            search, route = solvers.search(job, threads)
        with clock.timed("kernel"):
            depths = search.run(job.source).depths.astype(np.int64)
        blocking = search.blocking
    unreached = depths == bfs.UNREACHED
    metrics = {"reached": np.count_nonzero(~unreached), "depth": depths.max()}
    return TraversalResult(depths, clock.seconds, metrics, unreached, blocking, route)


def _sssp(job: TraversalJob, threads: int, client: Any) -> TraversalResult:
    graph, clock = job.graph(weights=True), Clock()
    with clock.timed("kernel"):
        if job.route == "cugraph":
            distances = cugraph_calls.sssp(graph, job.source, client)
        else:
            distances = dijkstra.sssp(graph, job.source, threads)
    unreached = np.isinf(distances)
    metrics = {"reached": np.count_nonzero(~unreached), "farthest": distances[~unreached].max()}
    return TraversalResult(distances, clock.seconds, metrics, unreached, route=job.route)


def _components(job: TraversalJob, threads: int, client: Any) -> TraversalResult:
    """Numbered from 0 by falling size, and then by first vertex."""
    graph, clock = job.graph(), Clock()
    firsts: NDArray[Any]
    with clock.timed("kernel"):
        if job.route == "cugraph":
            firsts = cugraph_calls.components(graph, client)
        else:
            firsts = components.components(graph, threads)
    sizes = np.bincount(firsts)
    roots = np.flatnonzero(sizes)
    numbers = np.empty_like(sizes)
    numbers[roots[np.argsort(-sizes[roots], kind="stable")]] = np.arange(len(roots))
    metrics = {"components": len(roots), "largest_component": sizes.max(initial=0)}
    return TraversalResult(numbers[firsts], clock.seconds, metrics, route=job.route)


def _cores(job: TraversalJob, threads: int, client: Any) -> TraversalResult:
    graph, clock = job.graph(), Clock()
    with clock.timed("prepare"):
        graph = graph.undirected()
    with clock.timed("kernel"):
        on_gpu = job.route == "cugraph"
        numbers = cugraph_calls.cores(graph, client) if on_gpu else cores.cores(graph, threads)
    metrics = {"max_core": numbers.max(initial=0)}
    return TraversalResult(numbers.astype(np.int64), clock.seconds, metrics, route=job.route)


_SOLVERS: dict[str, Callable[[TraversalJob, int, Any], TraversalResult]] = {
    "bfs": _bfs,
    "sssp": _sssp,
    "components": _components,
    "cores": _cores,
}
