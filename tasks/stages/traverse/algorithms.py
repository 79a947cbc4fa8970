"""The traversals that run whole, in one process. Betweenness, which is dealt out, is apart."""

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
from graphmill.tasks.stages.traverse.job import Answer, TraversalJob

# A progress bar for less work than this, in arcs visited, would only flicker.
_WORTH_A_BAR = 10**9


def check_weights(job: TraversalJob) -> None:
    """Refuse before anything runs."""
    settings, graph = job.settings, job.graph(weights=True)
    if "sssp" in settings.algorithms and graph.weights is not None:
        checks.check_distances(graph, checks.checked_weights(graph, "sssp"))
    if settings.weighted and "betweenness" in settings.algorithms:
        check_lengths(graph)
    elif settings.weighted:
        checks.checked_weights(graph, "--weighted")


def solve(
    algorithm: str, job: TraversalJob, threads: int, listener: Listener, spread: Any = None
) -> Answer:
    """`spread` is a Dask client, over whose workers cuGraph is to spread the graph."""
    if algorithm == "pagerank":
        return _pagerank(job, threads, listener, spread)
    return _OTHERS[algorithm](job, threads, spread)


def _pagerank(job: TraversalJob, threads: int, listener: Listener, spread: Any) -> Answer:
    settings, clock = job.settings, Clock()
    graph = job.graph(weights=settings.weighted)
    with clock.timed("prepare"):
        walk = pagerank.PageRankProblem.on(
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
            values, converged = cugraph_calls.pagerank(walk, spread)
        # It tells only whether it reached the limit. Every iteration shrinks the error.
        limit = walk.max_iterations
        facts = (
            (None, True, walk.tolerance) if converged else (limit, False, 2 * walk.damping**limit)
        )
        return Answer(values, clock.seconds, _progress(*facts), route=job.route)
    with clock.timed("prepare"):
        stepper, route = solvers.stepper(job, walk, threads)
    if graph.arcs * walk.expected_iterations < _WORTH_A_BAR:
        listener = Listener()
    with listener.progress("PageRank", 1.0) as advance, clock.timed("kernel"):
        ranks = pagerank.converge(walk, stepper, advance)
    metrics = _progress(ranks.iterations, ranks.converged, ranks.error)
    return Answer(ranks.values, clock.seconds, metrics, None, ranks.blocking, route)


def _progress(iterations: int | None, converged: bool, error: float) -> dict[str, Any]:
    return {"iterations": iterations, "converged": converged, "error_bound": error}


def _bfs(job: TraversalJob, threads: int, spread: Any) -> Answer:
    graph, clock = job.graph(), Clock()
    blocking, route = "none", job.route
    if route == "cugraph":
        with clock.timed("kernel"):
            depths = cugraph_calls.bfs(graph, job.source, spread)
    else:
        with clock.timed("prepare"):
            search, route = solvers.search(job, threads)
        with clock.timed("kernel"):
            depths = search.run(job.source).depths.astype(np.int64)
        blocking = search.blocking
    unreached = depths == bfs.UNREACHED
    metrics = {"reached": np.count_nonzero(~unreached), "depth": depths.max()}
    return Answer(depths, clock.seconds, metrics, unreached, blocking, route)


def _sssp(job: TraversalJob, threads: int, spread: Any) -> Answer:
    graph, clock = job.graph(weights=True), Clock()
    with clock.timed("kernel"):
        if job.route == "cugraph":
            distances = cugraph_calls.sssp(graph, job.source, spread)
        else:
            distances = dijkstra.sssp(graph, job.source, threads)
    unreached = np.isinf(distances)
    metrics = {"reached": np.count_nonzero(~unreached), "farthest": distances[~unreached].max()}
    return Answer(distances, clock.seconds, metrics, unreached, route=job.route)


def _components(job: TraversalJob, threads: int, spread: Any) -> Answer:
    """Numbered from 0 by falling size, and then by first vertex."""
    graph, clock = job.graph(), Clock()
    firsts: NDArray[Any]
    with clock.timed("kernel"):
        if job.route == "cugraph":
            firsts = cugraph_calls.components(graph, spread)
        else:
            firsts = components.components(graph, threads)
    sizes = np.bincount(firsts)
    roots = np.flatnonzero(sizes)
    numbers = np.empty_like(sizes)
    numbers[roots[np.argsort(-sizes[roots], kind="stable")]] = np.arange(len(roots))
    metrics = {"components": len(roots), "largest_component": sizes.max(initial=0)}
    return Answer(numbers[firsts], clock.seconds, metrics, route=job.route)


def _cores(job: TraversalJob, threads: int, spread: Any) -> Answer:
    graph, clock = job.graph(), Clock()
    with clock.timed("prepare"):
        graph = graph.undirected()
    with clock.timed("kernel"):
        on_gpu = job.route == "cugraph"
        numbers = cugraph_calls.cores(graph, spread) if on_gpu else cores.cores(graph)
    metrics = {"max_core": numbers.max(initial=0)}
    return Answer(numbers.astype(np.int64), clock.seconds, metrics, route=job.route)


_OTHERS: dict[str, Callable[[TraversalJob, int, Any], Answer]] = {
    "bfs": _bfs,
    "sssp": _sssp,
    "components": _components,
    "cores": _cores,
}
