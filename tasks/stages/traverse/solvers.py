"""The traversals that have CUDA kernels, each with the route that it was really built for."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from graphmill.engines import cuda
from graphmill.engines.traversal.betweenness import Dependencies
from graphmill.engines.traversal.bfs import Bfs
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaBfs
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.engines.traversal.pagerank import CpuStepper, PageRankProblem, Stepper
from graphmill.tasks.cluster.gpu.cugraph_calls import CugraphDependencies
from graphmill.tasks.stages.traverse.job import Route, TraversalJob

OnGpu = TypeVar("OnGpu")
OnCpu = TypeVar("OnCpu")
AnyDependencies = Dependencies | CudaDependencies | CugraphDependencies


def stepper(job: TraversalJob, problem: PageRankProblem, threads: int) -> tuple[Stepper, Route]:
    plan = job.plan(threads)
    return _on_route(
        job, lambda gpu: CudaStepper(problem, plan, gpu), lambda: CpuStepper(problem, plan)
    )


def search(job: TraversalJob, threads: int) -> tuple[Bfs | CudaBfs, Route]:
    graph, plan = job.graph(), job.plan(threads)
    return _on_route(job, lambda gpu: CudaBfs(graph, plan, gpu), lambda: Bfs(graph, plan))


def dependencies(job: TraversalJob, sources: int, threads: int) -> tuple[AnyDependencies, Route]:
    weighted = job.settings.weighted
    graph, plan = job.graph(weights=weighted), job.plan(threads)
    if job.route == "cugraph":
        return CugraphDependencies.checked(graph), job.route
    return _on_route(
        job,
        lambda gpu: CudaDependencies(graph, sources, plan, gpu),
        lambda: Dependencies(graph, sources, plan, weighted=weighted),
    )


def _on_route(
    job: TraversalJob, on_gpu: Callable[[cuda.Device], OnGpu], on_cpu: Callable[[], OnCpu]
) -> tuple[OnGpu | OnCpu, Route]:
    """A graph that does not fit the GPU runs on the CPU. The stage then warns."""
    if job.route == "cuda":
        with suppress(MemoryError):
            return on_gpu(cuda.open_device()), "cuda"
    return on_cpu(), "cpu"
