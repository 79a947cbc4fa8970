"""The pricing step of the tree packing: a cheap Steiner tree at given cable prices.

Workers are the terminals, and devices the optional Steiner nodes. Local search picks the devices,
in whole groups because a lone device of a cluster is seldom worth its cables. For a given set of
devices the cheapest tree is a minimum spanning tree, with the devices that are leaves pruned.
"""

import numpy as np

from graphmill.engines.collectives.arrays import Flags, Floats, Indices
from graphmill.engines.jit import kernel

PASSES = 3


@kernel
def _find(component: Indices, node: np.int64) -> np.int64:
    while component[node] != node:
        component[node] = component[component[node]]
        node = component[node]
    return node


@kernel
def _prune_leaves(
    cables: Indices, workers: int, chosen: Flags, degree: Indices, cable_xor: Indices
) -> None:
    """Cut off devices that are leaves. `cable_xor` is the xor of a node's chosen cables."""
    for device in range(workers, len(degree)):
        node = np.int64(device)
        while node >= workers and degree[node] == 1:
            cable = cable_xor[node]
            chosen[cable] = False
            degree[node] = 0
            node = np.int64(cables[cable, 0]) + cables[cable, 1] - node
            degree[node] -= 1
            cable_xor[node] ^= cable


@kernel
def _kruskal(
    cables: Indices,
    prices: Floats,
    order: Indices,
    workers: int,
    enabled: Flags,
    chosen: Flags,
    scratch: Indices,
) -> float:
    """The price of a minimum spanning tree of the enabled nodes; infinite if it misses a worker."""
    component, degree, cable_xor = scratch[0], scratch[1], scratch[2]
    for node in range(len(enabled)):
        component[node], degree[node], cable_xor[node] = node, 0, 0
    for cable in order:
        a, b = np.int64(cables[cable, 0]), np.int64(cables[cable, 1])
        chosen[cable] = False
        if enabled[a] and enabled[b]:
            x, y = _find(component, a), _find(component, b)
            if x != y:
                component[max(x, y)] = min(x, y)
                chosen[cable] = True
                degree[a] += 1
                degree[b] += 1
                cable_xor[a] ^= cable
                cable_xor[b] ^= cable
    for worker in range(1, workers):
        if component[worker] == worker:
            return np.inf
    _prune_leaves(cables, workers, chosen, degree, cable_xor)
    total = 0.0
    for cable in range(len(chosen)):
        total += prices[cable] * chosen[cable]
    return total


@kernel
def _set_group(enabled: Flags, group: Flags, value: bool, trial: Flags) -> bool:
    """Make `trial` a copy of `enabled` with a group set to `value`, and say whether they differ."""
    changed = False
    for node in range(len(enabled)):
        trial[node] = value if group[node] else enabled[node]
        changed |= trial[node] != enabled[node]
    return changed


@kernel
def steiner_tree(
    cables: Indices,
    prices: Floats,
    order: Indices,
    workers: int,
    groups: Flags,
    group_order: Indices,
    enabled: Flags,
    chosen: Flags,
    scratch: Indices,
    trial: Flags,
) -> float:
    """Local search over the `enabled` devices. Leaves the tree in `chosen`; returns its price.

    `order` sorts the cables by price, and `group_order` is the order in which to try the groups.
    """
    best = _kruskal(cables, prices, order, workers, enabled, chosen, scratch)
    for _ in range(PASSES):
        before = best
        for turn in group_order:
            for side in range(2):
                if _set_group(enabled, groups[turn], side == 0, trial):
                    price = _kruskal(cables, prices, order, workers, trial, chosen, scratch)
                    if price < best or (best == np.inf and side == 0):
                        best = price
                        _set_group(enabled, groups[turn], side == 0, enabled)
                        break
        if best >= before:
            break
    _kruskal(cables, prices, order, workers, enabled, chosen, scratch)
    for device in range(workers, len(enabled)):
        enabled[device] = scratch[1, device] > 0
    return best


@kernel
def prim_dijkstra(
    cables: Indices,
    prices: Floats,
    starts: Indices,
    incident: Indices,
    workers: int,
    enabled: Flags,
    root: int,
    depth_price: float,
    chosen: Flags,
    scratch: Indices,
    key: Floats,
) -> None:
    """Prim's tree from `root`, with each cable dearer by `depth_price` for every hop above it."""
    nodes = len(enabled)
    depth, degree, cable_xor = scratch[0], scratch[1], scratch[2]
    via, frontier = scratch[3], scratch[4]
    for node in range(nodes):
        depth[node], degree[node], cable_xor[node], key[node] = -1, 0, 0, np.inf
    for cable in range(len(chosen)):
        chosen[cable] = False
    node, count = root, 0
    depth[node] = 0
    while True:
        for slot in range(starts[node], starts[node + 1]):
            cable = incident[slot]
            other = cables[cable, 0] + cables[cable, 1] - node
            offer = prices[cable] + depth_price * depth[node]
            if enabled[other] and depth[other] < 0 and offer < key[other]:
                if key[other] == np.inf:
                    frontier[count] = other
                    count += 1
                key[other], via[other] = offer, cable
        if count == 0:
            break
        pick = 0
        for slot in range(1, count):
            if key[frontier[slot]] < key[frontier[pick]]:
                pick = slot
        count -= 1
        node, frontier[pick] = frontier[pick], frontier[count]
        cable = via[node]
        parent = cables[cable, 0] + cables[cable, 1] - node
        depth[node], chosen[cable] = depth[parent] + 1, True
        degree[node] += 1
        degree[parent] += 1
        cable_xor[node] ^= cable
        cable_xor[parent] ^= cable
    _prune_leaves(cables, workers, chosen, degree, cable_xor)


@kernel
def radius(cables: Indices, chosen: Flags, scratch: Indices) -> int:
    """A tree's depth below its centre, by peeling off its leaves layer by layer."""
    height, degree, neighbour_xor, queue = scratch[0], scratch[1], scratch[2], scratch[3]
    for node in range(len(height)):
        height[node], degree[node], neighbour_xor[node] = 0, 0, 0
    for cable in range(len(chosen)):
        if chosen[cable]:
            a, b = cables[cable, 0], cables[cable, 1]
            degree[a] += 1
            degree[b] += 1
            neighbour_xor[a] ^= b
            neighbour_xor[b] ^= a
    head, tail, tallest = 0, 0, 0
    for node in range(len(height)):
        if degree[node] == 1:
            queue[tail] = node
            tail += 1
    while head < tail:
        leaf = queue[head]
        head += 1
        if degree[leaf] == 1:
            parent = neighbour_xor[leaf]
            neighbour_xor[parent] ^= leaf
            degree[parent] -= 1
            height[parent] = tallest = max(height[parent], height[leaf] + 1)
            if degree[parent] == 1:
                queue[tail] = parent
                tail += 1
    return tallest
