"""Which parts of a request go to the GPUs, and how much memory they have for it."""

from collections.abc import Iterable

from graphmill.engines.mining.job import MiningJob
from graphmill.engines.mining.pattern import Pattern
from graphmill.tasks.cluster.gpu.memory import free_memory
from graphmill.tasks.runtime.context import Context


def counts_on_gpu(context: Context, patterns: Iterable[Pattern], *, divided: bool = False) -> bool:
    """Whether there is a GPU, on which every kind of kernel that the patterns may take works."""
    patterns, motifs = list(patterns), context.settings.mine.motifs or 0
    sizes = [motifs, *(pattern.size for pattern in patterns if not pattern.directed)]
    needed = {
        "mine": True,
        "mine arrows": any(pattern.directed for pattern in patterns),
        "mine bitmaps": max(sizes) > 3 and not divided,
        "mine divided": divided,
    }
    paths = (path for path, is_needed in needed.items() if is_needed)
    return all(context.cluster.on_gpu(path, context.listener) for path in paths)


def gpu_room(context: Context) -> int:
    """The bytes that each GPU has for arrays. As much again is left for the searches' buffers."""
    return min(context.cluster.pool(small=True, gpu=True).on_each(free_memory)) // 2


def has_gpu_terms(job: MiningJob) -> bool:
    from graphmill.engines.mining.cuda.runners import DeviceGraph

    return any(map(DeviceGraph.runs, job.terms))


def split_by_device(job: MiningJob) -> list[MiningJob]:
    """The queries that have work for a GPU, and those that have none. Neither part is empty.

    One thread drives a GPU, so a census or a pivoted clique beside its work would get only that.
    """
    on_gpu = [query for query in job.queries if has_gpu_terms(job.only([query]))]
    on_cpu = [query for query in job.queries if query not in on_gpu]
    return [job.only(queries) for queries in (on_gpu, on_cpu) if queries]
