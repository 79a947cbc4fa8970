"""Weighted trees on a wiring, and the packings that need no search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, shortest_path

from graphmill.engines.collectives.arrays import Floats, Indices
from graphmill.engines.collectives.direct_connect.wiring import Wiring, adjacency

MAX_ROOTS = 256


@dataclass(frozen=True, eq=False)
class Packing:
    """Each tree reduces its share of the message towards its centre, then broadcasts it back."""

    trees: tuple[Indices, ...]
    shares: Floats
    rate: float
    """The inverse of the largest sum of shares on one cable."""
    hops: int
    """Up and down the deepest tree."""


def pack(trees: Sequence[Indices], weights: Sequence[float], hops: int) -> Packing:
    shares = np.array(weights, np.float64) / sum(weights)
    loads = np.bincount(np.concatenate(trees), np.repeat(shares, [len(tree) for tree in trees]))
    return Packing(tuple(trees), shares, float(1 / loads.max()), hops)


def centre(wiring: Wiring, tree: Indices) -> tuple[int, int]:
    """The node from which a tree is shallowest, and that depth."""
    graph = adjacency(wiring.nodes, wiring.cables[tree])
    far = breadth_first_order(graph, 0, return_predecessors=False)[-1]
    order, parents = breadth_first_order(graph, far)
    path = [int(order[-1])]
    while path[-1] != far:
        path.append(int(parents[path[-1]]))
    return path[len(path) // 2], len(path) // 2


def shallowest(wiring: Wiring) -> tuple[Indices, Packing]:
    """The nodes most central to the workers, and a breadth-first tree from the first of them."""
    roots = np.arange(wiring.nodes, dtype=np.int32)
    if len(roots) > MAX_ROOTS:
        # A cluster's devices are numbered from its root down, so a root is never a higher end.
        inner = wiring.cables[wiring.cables.min(axis=1) >= wiring.workers].max(axis=1)
        cluster_roots = np.setdiff1d(roots[wiring.workers :], inner)[: MAX_ROOTS // 2]
        roots = np.union1d(cluster_roots, roots[:: 2 * len(roots) // MAX_ROOTS])
    distances = shortest_path(wiring.adjacency, unweighted=True, indices=roots)
    eccentricity = distances[:, : wiring.workers].max(axis=1)
    central = roots[eccentricity == eccentricity.min()][::-1]
    _, parents = breadth_first_order(wiring.adjacency, central[0])
    cable_of = {(min(a, b), max(a, b)): i for i, (a, b) in enumerate(wiring.cables.tolist())}
    tree, reached = [], {int(central[0])}
    for node in range(wiring.workers):
        while node not in reached:
            reached.add(node)
            parent = int(parents[node])
            tree.append(cable_of[min(node, parent), max(node, parent)])
            node = parent
    return central, pack([np.array(sorted(tree), np.int32)], [1.0], 2 * int(eccentricity.min()))


def closed_form(wiring: Wiring) -> list[Packing]:
    """Packings that need no search: the full trees, alone and with every ring's spanning paths."""
    trees, weights = list(wiring.full_trees), [1.0] * len(wiring.full_trees)
    hops = max((2 * centre(wiring, tree)[1] for tree in trees), default=0)
    packings = [pack(trees, weights, hops)] if trees else []
    for ring, rate in zip(wiring.rings, wiring.ring_rates, strict=True):
        trees += [np.delete(ring, gap) for gap in range(len(ring))]
        weights += [rate / (len(ring) - 1)] * len(ring)
    if wiring.rings:
        packings.append(pack(trees, weights, max(hops, 2 * (wiring.workers // 2))))
    return packings
