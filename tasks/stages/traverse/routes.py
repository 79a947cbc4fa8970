"""Whose code runs each traversal: our CPU kernels, our CUDA kernels or cuGraph."""

from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse.job import Route

_WITH_CUDA_KERNELS = ("pagerank", "bfs", "betweenness")


def choose(context: Context, algorithm: str) -> Route:
    cluster, settings = context.cluster, context.settings.traverse
    if cluster.device == "cpu":
        return "cpu"
    if algorithm == "betweenness" and settings.weighted:
        context.note("betweenness stays off the GPU: nothing there takes weights")
        return "cpu"
    has_kernel = algorithm in _WITH_CUDA_KERNELS
    if not has_kernel or cluster.settings.engine == "cugraph":
        if algorithm == "pagerank" and settings.iterations is not None:
            context.note("cuGraph cannot run a set number of iterations, so it is not used")
        elif cluster.on_gpu(f"cugraph {algorithm}", context.listener):
            return "cugraph"
    return "cuda" if has_kernel and cluster.on_gpu(algorithm, context.listener) else "cpu"
