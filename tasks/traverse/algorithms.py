"""The traversals that run whole, in one process. Betweenness, which is dealt out, is apart."""

from collections.abc import Callable

import numpy as np

from graphmill.configs.errors import InputError
from graphmill.engines.traversal import bfs, checks, components, cores, dijkstra, pagerank
from graphmill.engines.traversal.betweenness import check_lengths
from graphmill.tasks.progress import Listener
from graphmill.tasks.tables import vertex_name
from graphmill.tasks.traverse import placement
from graphmill.tasks.traverse.clock import Clock
from graphmill.tasks.traverse.job import Answer, Job

# A progress bar for less work than this, in arcs visited, would only flicker.
_WORTH_A_BAR = 10**9


def check_weights(job: Job) -> None:
    """Refuse before anything runs, and name the edge by the user's ids."""
    settings, graph = job.settings, job.graph(weights=True)
    try:
        if "sssp" in settings.algorithms and graph.weights is not None:
            checks.checked_weights(graph, "sssp")
        if settings.weighted and "betweenness" in settings.algorithms:
            check_lengths(graph)
        elif settings.weighted:
            checks.checked_weights(graph, "--weighted")
    except checks.BadWeight as bad:
        ends = (vertex_name(job.loaded, end) for end in (bad.src, bad.dst))
        raise InputError(f"traverse: {bad.naming(*ends)}") from None


def solve(algorithm: str, job: Job, threads: int, listener: Listener) -> Answer:
    if algorithm == "pagerank":
        return _pagerank(job, threads, listener)
    return _OTHERS[algorithm](job, threads)


def _pagerank(job: Job, threads: int, listener: Listener) -> Answer:
    settings, clock = job.settings, Clock()
    graph = job.graph(weights=settings.weighted)
    with clock.timed("prepare"):
        walk = pagerank.Walk.on(
            graph,
            damping=settings.damping,
            tolerance=settings.tolerance,
            iterations=settings.iterations,
            max_iterations=settings.max_iterations,
            weighted=settings.weighted,
            personalise=job.personalise,
        )
        stepper, device = placement.stepper(job, walk, threads)
    if graph.arcs * walk.expected_iterations < _WORTH_A_BAR:
        listener = Listener()
    with listener.progress("PageRank", 1.0) as advance, clock.timed("kernel"):
        ranks = pagerank.converge(walk, stepper, advance)
    metrics = {
        "iterations": ranks.iterations,
        "converged": ranks.converged,
        "error_bound": ranks.error,
    }
    return Answer(ranks.values, clock.seconds, metrics, None, ranks.blocking, device)


def _bfs(job: Job, threads: int) -> Answer:
    clock = Clock()
    job.graph()  # Reading it is no part of any phase.
    with clock.timed("prepare"):
        search, device = placement.search(job, threads)
    with clock.timed("kernel"):
        depths = search.run(job.source).depths
    unreached = depths == bfs.UNREACHED
    metrics = {"reached": np.count_nonzero(~unreached), "depth": depths.max()}
    return Answer(
        depths.astype(np.int64), clock.seconds, metrics, unreached, search.blocking, device
    )


def _sssp(job: Job, threads: int) -> Answer:
    graph, clock = job.graph(weights=True), Clock()
    with clock.timed("kernel"):
        distances = dijkstra.sssp(graph, job.source, threads)
    unreached = np.isinf(distances)
    metrics = {"reached": np.count_nonzero(~unreached), "farthest": distances[~unreached].max()}
    return Answer(distances, clock.seconds, metrics, unreached)


def _components(job: Job, threads: int) -> Answer:
    """Numbered from 0 by falling size, and then by first vertex."""
    graph, clock = job.graph(), Clock()
    with clock.timed("kernel"):
        firsts = components.components(graph, threads)
    sizes = np.bincount(firsts)
    roots = np.flatnonzero(sizes)
    numbers = np.empty_like(sizes)
    numbers[roots[np.argsort(-sizes[roots], kind="stable")]] = np.arange(len(roots))
    metrics = {"components": len(roots), "largest_component": sizes.max(initial=0)}
    return Answer(numbers[firsts], clock.seconds, metrics)


def _cores(job: Job, threads: int) -> Answer:
    graph, clock = job.graph(), Clock()
    with clock.timed("prepare"):
        graph = graph.undirected()
    with clock.timed("kernel"):
        numbers = cores.cores(graph)
    return Answer(numbers.astype(np.int64), clock.seconds, {"max_core": numbers.max(initial=0)})


_OTHERS: dict[str, Callable[[Job, int], Answer]] = {
    "bfs": _bfs,
    "sssp": _sssp,
    "components": _components,
    "cores": _cores,
}
