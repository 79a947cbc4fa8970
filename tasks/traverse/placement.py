"""The traversals that have CUDA kernels, built for the job's device, with its name."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from graphmill.configs.traverse import TraverseSettings
from graphmill.engines import cuda
from graphmill.engines.traversal.betweenness import Dependencies
from graphmill.engines.traversal.bfs import Search
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaSearch
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.engines.traversal.pagerank import CpuStepper, Stepper, Walk
from graphmill.tasks.traverse.job import Job

OnGpu = TypeVar("OnGpu")
OnCpu = TypeVar("OnCpu")
AnyDependencies = Dependencies | CudaDependencies


def has_kernel(algorithm: str, settings: TraverseSettings) -> bool:
    if algorithm == "betweenness":
        return not settings.weighted
    return algorithm in ("pagerank", "bfs")


def stepper(job: Job, walk: Walk, threads: int) -> tuple[Stepper, str]:
    plan = job.plan(threads)
    return _place(job.gpu, lambda gpu: CudaStepper(walk, plan, gpu), lambda: CpuStepper(walk, plan))


def search(job: Job, threads: int) -> tuple[Search | CudaSearch, str]:
    graph, plan = job.graph(), job.plan(threads)
    return _place(job.gpu, lambda gpu: CudaSearch(graph, plan, gpu), lambda: Search(graph, plan))


def dependencies(job: Job, sources: int, threads: int) -> tuple[AnyDependencies, str]:
    weighted = job.settings.weighted
    graph, plan = job.graph(weights=weighted), job.plan(threads)
    return _place(
        job.gpu and has_kernel("betweenness", job.settings),
        lambda gpu: CudaDependencies(graph, sources, plan, gpu),
        lambda: Dependencies(graph, sources, plan, weighted=weighted),
    )


def _place(
    gpu: bool, on_gpu: Callable[[cuda.Device], OnGpu], on_cpu: Callable[[], OnCpu]
) -> tuple[OnGpu | OnCpu, str]:
    """A graph that does not fit the GPU still gets its answer. The stage then warns."""
    if gpu:
        with suppress(MemoryError):
            return on_gpu(cuda.open_device()), "gpu"
    return on_cpu(), "cpu"
