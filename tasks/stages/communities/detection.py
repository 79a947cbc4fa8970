"""Finding and measuring the communities, in the one process that holds the graph."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.communities import CommunitySettings
from graphmill.configs.errors import InputError
from graphmill.engines.communities.leiden import default_iterations, leiden
from graphmill.engines.communities.merging import merge_opposite_arcs
from graphmill.engines.communities.quality import Quality, measure
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.checks import BadWeight, checked_weights
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.progress import Listener

# How many of the largest communities the findings show.
SHOWN = 12


@dataclass(frozen=True)
class CommunityJob:
    loaded: StoredGraph
    settings: CommunitySettings
    seed: int


@dataclass(frozen=True)
class Detected:
    communities: NDArray[np.int32]
    quality: Quality
    seconds: dict[str, float]


def on_cpu(job: CommunityJob, threads: int, listener: Listener) -> Detected:
    start = time.perf_counter()
    graph, settings = _undirected(job, threads), job.settings
    prepared, passes = time.perf_counter(), settings.iterations or default_iterations(graph)
    with listener.progress("Finding communities", passes) as advance:
        options: dict[str, Any] = {"seed": job.seed, "threads": threads, "advance": advance}
        found = leiden(graph, settings.resolution, iterations=passes, **options)
    return _measured(job, graph, found, start, prepared)


def on_gpu(job: CommunityJob, threads: int, client: Any = None) -> Detected:
    from graphmill.tasks.stages.communities.gpu import by_cugraph

    start = time.perf_counter()
    graph, prepared = _undirected(job, threads), time.perf_counter()
    found = by_cugraph(graph, job.settings.resolution, job.seed, client)
    return _measured(job, graph, found, start, prepared)


def _measured(
    job: CommunityJob, graph: Graph, found: NDArray[np.int32], start: float, prepared: float
) -> Detected:
    seconds = {"prepare": prepared - start, "kernel": time.perf_counter() - prepared}
    return Detected(found, measure(graph, found, job.settings.resolution, SHOWN), seconds)


def _undirected(job: CommunityJob, threads: int) -> Graph:
    """Two opposite arcs are one edge, and with weights it has their sum."""
    if not job.settings.weighted:
        return job.loaded.csr(undirected=True, threads=threads)
    graph = job.loaded.csr(weights=True, threads=threads)
    try:
        weights = checked_weights(graph, "modularity")
    except BadWeight as bad:
        ends = job.loaded.vertex_names([bad.src, bad.dst])
        raise InputError(f"communities: {bad.describe(*ends)}") from None
    if graph.arcs and not weights.any():
        raise InputError("communities: every edge's weight is 0; leave out --weighted")
    return merge_opposite_arcs(graph) if graph.directed and graph.arcs else graph
