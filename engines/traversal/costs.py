"""The cost model behind `auto`, and the block sizes that follow from the caches.

Costs are nanoseconds on one thread. Only their ratios matter, except against WORTH_BLOCKING.
"""

import numpy as np

from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bins import MAX_BLOCK_VERTICES
from graphmill.engines.traversal.caches import CacheSizes
from graphmill.engines.traversal.spmv import Blocking

# The share of a cache that a block's values take. The rest is for the arcs that stream past.
PULL_CACHE_SHARE = 0.25
PUSH_CACHE_SHARE = 0.25
BINS_CACHE_SHARE = 0.5
# Where a thread owns a block, this many blocks per thread balance the load.
BLOCKS_PER_THREAD = 4

# Plain pull: the cost of an arc, and the extra for a private-cache miss and a last-level miss.
PLAIN_ARC = 0.9
PLAIN_NEAR_MISS = 1.2
PLAIN_FAR_MISS = 4.0
# The share of the last level that plain pull's values keep.
PLAIN_CACHE_SHARE = 0.4

BINS_ARC = 1.4
BINS_TILE = 60.0
BINS_BUILD_ARC = 7.0

PULL_ARC = 1.6
PULL_ROW = 0.8
PULL_BUILD_ARC = 5.5

# Blocking must promise this much of plain pull's time or less, since the model is rough.
MARGIN = 0.9
# Below this much work, loading more kernels costs more than blocking can save.
WORTH_BLOCKING = 1e8

_LINE_BYTES = 64
_SAMPLES = 4


def block_vertices(
    blocking: Blocking, vertices: int, value_bytes: int, threads: int, caches: CacheSizes
) -> int:
    """How many vertices a block should hold."""
    if blocking == "tocab-pull":
        return max(1, int(caches.shared * PULL_CACHE_SHARE) // value_bytes)
    if blocking == "bins":
        fitting = min(int(caches.private * BINS_CACHE_SHARE) // 8, MAX_BLOCK_VERTICES)
    else:
        fitting = int(max(caches.shared * PUSH_CACHE_SHARE / threads, caches.private / 2)) // 8
    return max(1, min(fitting, max(vertices // (BLOCKS_PER_THREAD * threads), 1 << 10)))


def choose(
    graph: Graph, spmvs: int, value_bytes: int, threads: int, caches: CacheSizes
) -> Blocking:
    """The blocking that should finish this many SpMVs first, building included."""
    vertices, arcs = graph.vertices, graph.arcs
    values_bytes = vertices * value_bytes
    if values_bytes <= caches.private or spmvs * arcs * PLAIN_ARC < WORTH_BLOCKING:
        return "none"
    near = _miss_rate(graph, value_bytes, caches.private)
    far = near * max(0.0, 1 - caches.shared * PLAIN_CACHE_SHARE / values_bytes)
    plain = arcs * (PLAIN_ARC + near * PLAIN_NEAR_MISS + far * PLAIN_FAR_MISS)
    tiles = (vertices / block_vertices("bins", vertices, value_bytes, threads, caches)) ** 2
    blocks = -(-vertices // block_vertices("tocab-pull", vertices, value_bytes, threads, caches))
    rows = min(arcs, vertices * blocks)
    costs: dict[Blocking, float] = {
        "none": MARGIN * spmvs * plain,
        "bins": arcs * BINS_BUILD_ARC + spmvs * (arcs * BINS_ARC + tiles * BINS_TILE),
        "tocab-pull": arcs * PULL_BUILD_ARC + spmvs * (arcs * PULL_ARC + rows * PULL_ROW),
    }
    return min(costs, key=costs.__getitem__)


def _miss_rate(graph: Graph, value_bytes: int, cache_bytes: int) -> float:
    """The share of distinct cache lines among runs of arcs long enough to fill the cache.

    It is near 1 with shuffled ids, and small where neighbours have nearby ids, as on roads.
    """
    run = min(2 * cache_bytes // _LINE_BYTES, graph.arcs)
    distinct = 0
    for sample in range(_SAMPLES):
        first = (graph.arcs - run) * (2 * sample + 1) // (2 * _SAMPLES)
        lines = np.sort(graph.targets[first : first + run] // (_LINE_BYTES // value_bytes))
        distinct += int(np.count_nonzero(np.diff(lines))) + 1
    return distinct / (_SAMPLES * run)
