"""Whose code runs each traversal: our CPU kernels, our CUDA kernels or cuGraph."""

from graphmill.configs.units import show_size
from graphmill.engines.traversal.pagerank import value_type
from graphmill.tasks.cluster.gpu.memory import free_memory
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse import DIVIDED_GPU_PATH
from graphmill.tasks.stages.traverse.job import Route

_WITH_CUDA_KERNELS = ("pagerank", "bfs", "betweenness")
# Dividing repays filing the edges if there are this many iterations, and the GPUs keep this share
# of the edges. Both are reasoned, not measured: an upload is about as slow as a sweep on the CPU.
_LEAST_ITERATIONS, _LEAST_KEPT_SHARE = 10, 0.5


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


def divides_pagerank(context: Context) -> bool:
    """Whether PageRank passes one GPU's memory, and does better by ranges than on the CPU.

    The other traversals do not: on the CPU they take about one pass over the edges, as filing does.
    """
    from graphmill.tasks.stages.traverse.divided import gpu

    cluster, loaded, settings = context.cluster, context.graph, context.settings.traverse
    iterations = settings.max_iterations if settings.iterations is None else settings.iterations
    if iterations < _LEAST_ITERATIONS:
        return False
    free = min(cluster.pool(small=True, gpu=True).on_each(free_memory))
    edge_bytes = loaded.edges * (12 if settings.weighted else 4)
    value_bytes = value_type(settings.damping, settings.tolerance, settings.weighted)().itemsize
    # An offset, a sum, a contribution, an out-weight, and perhaps a restart.
    vertex_bytes = 16 + 2 * value_bytes + (8 if settings.personalise else 0)
    whole = edge_bytes * (1 if loaded.directed else 2) + vertex_bytes * loaded.vertices
    # An undirected edge between two workers' ranges is on both GPUs.
    divided = edge_bytes * (1 if loaded.directed else 2 - 1 / cluster.workers)
    if whole <= free or _LEAST_KEPT_SHARE * divided > gpu.USABLE_SHARE * free * cluster.workers:
        return False
    if not cluster.on_gpu(DIVIDED_GPU_PATH, context.listener):
        return False
    context.note(
        f"pagerank needs about {show_size(whole)} and a GPU has {show_size(free)} free, "
        "so the work is divided"
    )
    return True
