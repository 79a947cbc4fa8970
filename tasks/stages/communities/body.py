"""Find the communities, and store them with their sizes and each vertex's features."""

from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.tasks.data.multi_gpu import on_enough_gpus
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.communities import GPU_PATH, detection, findings
from graphmill.tasks.stages.communities.detection import CommunityJob, Detected

# The graph and two levels above it, at their largest: in a random graph, levels hardly shrink.
_EDGE_BYTES, _WEIGHT_BYTES, _VERTEX_BYTES = 60, 28, 120


def run(context: Context) -> Result:
    loaded, settings = context.graph, context.options
    need = (_EDGE_BYTES + _WEIGHT_BYTES * settings.weighted) * loaded.edges
    context.cluster.require_memory(
        f"communities: a graph of {loaded.edges:,} edges",
        need + _VERTEX_BYTES * loaded.vertices,
        "load fewer edges",
    )
    job = CommunityJob(loaded, settings, context.settings.seed)
    by_gpu = _on_gpus(context, job) if context.cluster.on_gpu(GPU_PATH, context.listener) else None
    found = by_gpu or _on_cpu(context, job)
    context.seconds.update(found.seconds)

    communities, quality = found.communities, found.quality
    sizes = np.bincount(communities)
    inside, total = (np.bincount(communities, w) for w in (quality.inside, quality.strengths))
    edges = np.bincount(communities, quality.inside_degrees).astype(np.int64) // 2
    summary = {
        "community": np.arange(len(sizes), dtype=np.int32),
        "vertices": sizes,
        "edges": edges,
        "inside_share": inside / np.where(total, total, 1),
    }
    strengths = np.where(quality.strengths, quality.strengths, 1)
    features = {
        "community_size": sizes[communities],
        "community_density": (2 * edges / np.maximum(sizes * (sizes - 1), 1))[communities],
        "community_share": quality.inside / strengths,
        "other_communities": quality.others,
    }
    context.draft.write("communities", loaded.with_ids({"community": communities}))
    context.draft.write("community_sizes", pa.table(summary))
    context.draft.write("community_features", loaded.with_ids(features))
    metrics = {
        "communities": len(sizes),
        "modularity": quality.modularity,
        "largest": sizes.max(initial=0),
        "singletons": np.count_nonzero(sizes == 1),
    }
    return Result(metrics, findings.describe(job, found, summary), "gpu" if by_gpu else "cpu")


def _on_cpu(context: Context, job: CommunityJob) -> Detected:
    pool = context.cluster.pool(small=True)
    listener = Listener() if pool.client else context.listener
    ((_, found),) = pool.map(detection.on_cpu, [job], pool.threads, listener)
    return found


def _on_gpus(context: Context, job: CommunityJob) -> Detected | None:
    def on_one() -> Detected:
        pool = context.cluster.pool(small=True, gpu=True)
        ((_, found),) = pool.map(detection.on_gpu, [job], pool.threads)
        return found

    on_all = partial(detection.on_gpu, job, context.cluster.own_threads)
    return on_enough_gpus(context, "communities", on_one, on_all)
