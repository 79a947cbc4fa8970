"""Cheap trees that span the workers of a wiring, at given cable prices.

This is the Steiner problem, as devices are optional. The devices to use are found by local search,
switching whole groups because a lone device of a cluster is seldom worth its cables; for a given
set of devices the cheapest tree is a minimum spanning tree with its idle devices cut off.
"""

import numpy as np

from graphmill.engines.collectives.arrays import Flags, Floats, Indices
from graphmill.engines.jit import kernel

PASSES = 3


@kernel
def _find(leader: Indices, node: np.int64) -> np.int64:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = leader[node]
    return node


@kernel
def _trim(cables: Indices, workers: int, chosen: Flags, degree: Indices, last: Indices) -> None:
    """Cut off devices that are leaves. `last` is the xor of a node's chosen cables."""
    for device in range(workers, len(degree)):
        node = np.int64(device)
        while node >= workers and degree[node] == 1:
            cable = last[node]
            chosen[cable] = False
            degree[node] = 0
            node = np.int64(cables[cable, 0]) + cables[cable, 1] - node
            degree[node] -= 1
            last[node] ^= cable


@kernel
def _span(
    cables: Indices,
    prices: Floats,
    order: Indices,
    workers: int,
    on: Flags,
    chosen: Flags,
    scratch: Indices,
) -> float:
    """Kruskal's tree on the nodes that are `on`; its price, or infinity if a worker is left out."""
    leader, degree, last = scratch[0], scratch[1], scratch[2]
    for node in range(len(on)):
        leader[node], degree[node], last[node] = node, 0, 0
    for cable in order:
        a, b = np.int64(cables[cable, 0]), np.int64(cables[cable, 1])
        chosen[cable] = False
        if on[a] and on[b]:
            x, y = _find(leader, a), _find(leader, b)
            if x != y:
                leader[max(x, y)] = min(x, y)
                chosen[cable] = True
                degree[a] += 1
                degree[b] += 1
                last[a] ^= cable
                last[b] ^= cable
    for worker in range(1, workers):
        if leader[worker] == worker:
            return np.inf
    _trim(cables, workers, chosen, degree, last)
    total = 0.0
    for cable in range(len(chosen)):
        total += prices[cable] * chosen[cable]
    return total


@kernel
def _switch(on: Flags, group: Flags, value: bool, trial: Flags) -> bool:
    """Make `trial` a copy of `on` with a group set to `value`, and say whether they differ."""
    changed = False
    for node in range(len(on)):
        trial[node] = value if group[node] else on[node]
        changed |= trial[node] != on[node]
    return changed


@kernel
def cheapest(
    cables: Indices,
    prices: Floats,
    order: Indices,
    workers: int,
    groups: Flags,
    turns: Indices,
    on: Flags,
    chosen: Flags,
    scratch: Indices,
    trial: Flags,
) -> float:
    """Improve the devices that are `on`, leave the tree in `chosen`, and give its price.

    `order` sorts the cables by price, and `turns` is the order in which to try the groups.
    """
    best = _span(cables, prices, order, workers, on, chosen, scratch)
    for _ in range(PASSES):
        before = best
        for turn in turns:
            for side in range(2):
                if _switch(on, groups[turn], side == 0, trial):
                    price = _span(cables, prices, order, workers, trial, chosen, scratch)
                    if price < best or (best == np.inf and side == 0):
                        best = price
                        _switch(on, groups[turn], side == 0, on)
                        break
        if best >= before:
            break
    _span(cables, prices, order, workers, on, chosen, scratch)
    for device in range(workers, len(on)):
        on[device] = scratch[1, device] > 0
    return best


@kernel
def grow(
    cables: Indices,
    prices: Floats,
    starts: Indices,
    incident: Indices,
    workers: int,
    on: Flags,
    root: int,
    depth_price: float,
    chosen: Flags,
    scratch: Indices,
    key: Floats,
) -> None:
    """Prim's tree from `root`, with each cable dearer by `depth_price` for every hop above it."""
    nodes = len(on)
    depth, degree, last, via, waiting = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for node in range(nodes):
        depth[node], degree[node], last[node], key[node] = -1, 0, 0, np.inf
    for cable in range(len(chosen)):
        chosen[cable] = False
    node, count = root, 0
    depth[node] = 0
    while True:
        for slot in range(starts[node], starts[node + 1]):
            cable = incident[slot]
            other = cables[cable, 0] + cables[cable, 1] - node
            offer = prices[cable] + depth_price * depth[node]
            if on[other] and depth[other] < 0 and offer < key[other]:
                if key[other] == np.inf:
                    waiting[count] = other
                    count += 1
                key[other], via[other] = offer, cable
        if count == 0:
            break
        pick = 0
        for slot in range(1, count):
            if key[waiting[slot]] < key[waiting[pick]]:
                pick = slot
        count -= 1
        node, waiting[pick] = waiting[pick], waiting[count]
        cable = via[node]
        parent = cables[cable, 0] + cables[cable, 1] - node
        depth[node], chosen[cable] = depth[parent] + 1, True
        degree[node] += 1
        degree[parent] += 1
        last[node] ^= cable
        last[parent] ^= cable
    _trim(cables, workers, chosen, degree, last)


@kernel
def radius(cables: Indices, chosen: Flags, scratch: Indices) -> int:
    """A tree's depth below its centre, by peeling off its leaves layer by layer."""
    height, degree, others, queue = scratch[0], scratch[1], scratch[2], scratch[3]
    for node in range(len(height)):
        height[node], degree[node], others[node] = 0, 0, 0
    for cable in range(len(chosen)):
        if chosen[cable]:
            a, b = cables[cable, 0], cables[cable, 1]
            degree[a] += 1
            degree[b] += 1
            others[a] ^= b
            others[b] ^= a
    head, tail, tallest = 0, 0, 0
    for node in range(len(height)):
        if degree[node] == 1:
            queue[tail] = node
            tail += 1
    while head < tail:
        leaf = queue[head]
        head += 1
        if degree[leaf] == 1:
            parent = others[leaf]
            others[parent] ^= leaf
            degree[parent] -= 1
            height[parent] = tallest = max(height[parent], height[leaf] + 1)
            if degree[parent] == 1:
                queue[tail] = parent
                tail += 1
    return tallest
