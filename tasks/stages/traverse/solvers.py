"""The traversals that have CUDA kernels, each with the route that it was really built for.

The CUDA modules are imported only on that route, since a run on the CPU would wait for them.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from graphmill.engines.traversal.betweenness import Dependencies
from graphmill.engines.traversal.bfs import Bfs
from graphmill.engines.traversal.pagerank import CpuStepper, PageRankProblem, Stepper
from graphmill.tasks.cluster.gpu.cugraph_calls import CugraphDependencies
from graphmill.tasks.stages.traverse.job import Route, TraversalJob

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device
    from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
    from graphmill.engines.traversal.cuda.bfs import CudaBfs

    AnyDependencies = Dependencies | CudaDependencies | CugraphDependencies

OnGpu = TypeVar("OnGpu")
OnCpu = TypeVar("OnCpu")


def stepper(job: TraversalJob, problem: PageRankProblem, threads: int) -> tuple[Stepper, Route]:
    plan = job.plan(threads)

    def on_gpu(device: Device) -> Stepper:
        from graphmill.engines.traversal.cuda.pagerank import CudaStepper

        return CudaStepper(problem, plan, device)

    return _on_route(job, on_gpu, lambda: CpuStepper(problem, plan))


def search(job: TraversalJob, threads: int) -> tuple[Bfs | CudaBfs, Route]:
    graph, plan = job.graph(), job.plan(threads)

    def on_gpu(device: Device) -> CudaBfs:
        from graphmill.engines.traversal.cuda.bfs import CudaBfs

        return CudaBfs(graph, plan, device)

    return _on_route(job, on_gpu, lambda: Bfs(graph, plan))


def dependencies(job: TraversalJob, sources: int, threads: int) -> tuple[AnyDependencies, Route]:
    weighted = job.settings.weighted
    graph, plan = job.graph(weights=weighted), job.plan(threads)
    if job.route == "cugraph":
        return CugraphDependencies.checked(graph), job.route

    def on_gpu(device: Device) -> CudaDependencies:
        from graphmill.engines.traversal.cuda.betweenness import CudaDependencies

        return CudaDependencies(graph, sources, plan, device)

    return _on_route(job, on_gpu, lambda: Dependencies(graph, sources, plan, weighted=weighted))


def _on_route(
    job: TraversalJob, on_gpu: Callable[[Device], OnGpu], on_cpu: Callable[[], OnCpu]
) -> tuple[OnGpu | OnCpu, Route]:
    """A graph that does not fit the GPU runs on the CPU. The stage then warns."""
    if job.route == "cuda":
        from graphmill.engines import cuda

        with suppress(MemoryError):
            return on_gpu(cuda.open_device()), "cuda"
    return on_cpu(), "cpu"
