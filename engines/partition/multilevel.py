"""A large graph is shrunk before METIS sees it, which takes a fraction of its time and memory.

Label propagation under a size limit merges vertices into clusters, level by level (Meyerhenke,
Sanders and Schulz, 2014). METIS cuts the last level. The same propagation then improves the cut on
the way back down, with the parts as labels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel, prefetch
from graphmill.engines.partition.balance import SIZE_SLACK, capacity, check_parts, rebalance
from graphmill.engines.partition.methods import metis_parts, run_metis

# METIS cuts a graph of this many arcs in a fraction of a second.
COARSE_ARCS = 1 << 19
# A cluster may hold this share of a part, and grow this many times in one level.
_CLUSTER_SHARE = 1 / 64
_GROWTH = 64
_CLUSTERING_PASSES, _REFINING_PASSES = 2, 6
# Passes end when fewer than this share of the vertices move, and levels when no fewer are merged.
_SETTLED, _LEAST_MERGED = 0.002, 0.1

Labels = NDArray[np.int32]


class _Level(NamedTuple):
    offsets: NDArray[np.int64]
    targets: NDArray[np.uint32]
    # The edges and the vertices of the first level that each stands for. Its own weigh 1.
    weights: NDArray[np.uint32] | None
    sizes: NDArray[np.int64]


def multilevel_parts(
    graph: Graph, parts: int, training: NDArray[np.bool_], seed: int, coarse_arcs: int = COARSE_ARCS
) -> Labels:
    """Each vertex's part, with the balance that `metis_parts` gives."""
    check_parts(parts, graph.vertices)
    graph, rng = graph.undirected(), np.random.default_rng([seed, parts])
    levels = [_Level(graph.offsets, graph.targets, None, np.ones(graph.vertices, np.int64))]
    clusters: list[Labels] = []
    largest, limit = int(graph.vertices / parts * _CLUSTER_SHARE), 1
    while len(levels[-1].targets) > coarse_arcs and parts > 1:
        level, limit = levels[-1], min(limit * _GROWTH, largest)
        labels = np.arange(len(level.sizes), dtype=np.int32)
        _propagate(level, labels, level.sizes.copy(), limit, _CLUSTERING_PASSES, rng)
        used, numbered = np.unique(labels, return_inverse=True)
        if np.count_nonzero(np.diff(level.offsets)) * _LEAST_MERGED > len(labels) - len(used):
            break
        clusters.append(numbered.astype(np.int32))
        levels.append(_contract(level, clusters[-1], len(used)))
    if not clusters:
        return metis_parts(graph, parts, training, seed)
    assignment = run_metis(*levels[-1], parts, seed)
    limit = capacity(graph.vertices, parts, SIZE_SLACK)
    while clusters:
        levels.pop()
        assignment = assignment[clusters.pop()]
        loads = np.bincount(assignment, levels[-1].sizes, parts).astype(np.int64)
        _propagate(levels[-1], assignment, loads, limit, _REFINING_PASSES, rng)
    rebalance(graph, assignment, parts, training)
    return assignment


def _propagate(
    level: _Level,
    labels: Labels,
    loads: NDArray[np.int64],
    limit: int,
    passes: int,
    rng: np.random.Generator,
) -> None:
    """Vertices of low degree go first, so that clusters form before the hubs choose among them."""
    magnitudes = np.frexp(np.diff(level.offsets).astype(np.float32))[1].astype(np.uint8)
    order = np.argsort(magnitudes, kind="stable")
    pulls, seen = np.zeros(len(loads), np.uint32), np.empty(len(loads) + 1, np.int32)
    awake = np.ones(len(labels), np.bool_)
    for _ in range(passes):
        salt = int(rng.integers(1 << 31))
        moved = _move(*level, order, limit, salt, labels, loads, awake, pulls, seen)
        if moved <= _SETTLED * len(labels):
            return


@kernel
def _move(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.uint32] | None,
    sizes: NDArray[np.int64],
    order: NDArray[np.int64],
    limit: int,
    salt: int,
    labels: Labels,
    loads: NDArray[np.int64],
    awake: NDArray[np.bool_],
    pulls: NDArray[np.uint32],
    seen: Labels,
) -> int:
    """Give each vertex the label, among those with room, that most of its edges lead to."""
    moved = 0
    for place in range(len(order)):
        prefetch(targets, offsets[order[min(place + 4, len(order) - 1)]])
        vertex = order[place]
        if not awake[vertex]:
            continue
        awake[vertex] = False
        start, end, count = np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1]), 0
        for arc in range(start, end):
            label = np.uint32(labels[targets[arc]])
            seen[np.uint64(count)] = label
            count += pulls[label] == 0
            pulls[label] += 1 if weights is None else weights[arc]
        own = best = labels[vertex]
        # The low bits break ties at random.
        most = np.int64(pulls[own]) << 8 | 128
        for i in range(count):
            other = np.uint32(seen[i])
            pull = np.int64(pulls[other]) << 8 | ((other ^ vertex ^ salt) * 0x9E3779B1 >> 16) & 255
            pulls[other] = 0
            if pull > most and other != own and loads[other] + sizes[vertex] <= limit:
                best, most = seen[i], pull
        if best != own:
            labels[vertex] = best
            loads[own] -= sizes[vertex]
            loads[best] += sizes[vertex]
            moved += 1
            for arc in range(start, end):
                awake[targets[arc]] = True
    return moved


def _contract(level: _Level, clusters: Labels, count: int) -> _Level:
    members = np.argsort(clusters, kind="stable")
    offsets, sums = np.zeros(count + 1, np.int64), np.zeros(count, np.uint32)
    # Only the pages that are filled take memory.
    targets, weights = (np.empty(len(level.targets) + 1, np.uint32) for _ in range(2))
    _merge_rows(*level[:3], clusters, members, sums, offsets, targets, weights)
    sizes = np.bincount(clusters, level.sizes, count).astype(np.int64)
    return _Level(offsets, targets[: offsets[-1]], weights[: offsets[-1]], sizes)


@kernel
def _merge_rows(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.uint32] | None,
    clusters: Labels,
    members: NDArray[np.int64],
    sums: NDArray[np.uint32],
    new_offsets: NDArray[np.int64],
    new_targets: NDArray[np.uint32],
    new_weights: NDArray[np.uint32],
) -> None:
    place = filled = 0
    for cluster in range(len(sums)):
        first = filled
        # A sum that is not zero keeps the cluster out of its own row.
        sums[cluster] = 1
        while place < len(members) and clusters[members[place]] == cluster:
            prefetch(targets, offsets[members[min(place + 4, len(members) - 1)]])
            vertex, place = members[place], place + 1
            for arc in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
                other = np.uint32(clusters[targets[arc]])
                new_targets[np.uint64(filled)] = other
                filled += sums[other] == 0
                sums[other] += 1 if weights is None else weights[arc]
        for arc in range(first, filled):
            new_weights[arc], sums[new_targets[arc]] = sums[new_targets[arc]], 0
        sums[cluster], new_offsets[cluster + 1] = 0, filled
