"""Rings that follow a topology's own links."""

import random

import numpy as np

from graphmill.engines.collectives.arrays import Ints
from graphmill.engines.collectives.topology import Topology

ATTEMPTS = 12
MOVES_PER_RANK = 60


def _hamiltonian(neighbours: list[set[int]], chance: random.Random) -> list[int] | None:
    """Pósa's walk: extend the path, or else turn its end about one of that end's neighbours."""
    path, seen = [0], {0}
    for _ in range(MOVES_PER_RANK * len(neighbours)):
        near = sorted(neighbours[path[-1]])
        if len(path) == len(neighbours) and path[0] in near:
            return path
        if fresh := [node for node in near if node not in seen]:
            chance.shuffle(fresh)
            path.append(min(fresh, key=lambda node: len(neighbours[node] - seen)))
            seen.add(path[-1])
        else:
            pivot = path.index(chance.choice(near)) + 1
            path[pivot:] = path[pivot:][::-1]
            if chance.random() < 0.1:
                path.reverse()
    return None


def _disjoint_cycles(links: list[set[int]], most: int) -> list[list[int]]:
    best: list[list[int]] = []
    most = min(most, min(map(len, links)) // 2)
    for seed in range(ATTEMPTS):
        left, chance = [set(near) for near in links], random.Random(seed)
        found: list[list[int]] = []
        while len(best) < most > len(found) and (cycle := _hamiltonian(left, chance)):
            found.append(cycle)
            for a, b in zip(cycle, cycle[1:] + cycle[:1], strict=True):
                left[a].remove(b)
                left[b].remove(a)
        best = max(best, found, key=len)
    return best


def rings(topology: Topology, ranks: int, most: int) -> Ints:
    """Orders of the first `ranks` ranks, a row a ring.

    These are up to `most` cycles that share no link, each in both directions. Where the direct
    links hold no cycle, as behind a switch, there is one ring in rank order.
    """
    links: list[set[int]] = [set() for _ in range(ranks)]
    for link in topology.links:
        if max(link.a, link.b) < ranks:
            links[link.a].add(link.b)
            links[link.b].add(link.a)
    cycles = _disjoint_cycles(links, most)
    return np.array([*cycles, *(cycle[::-1] for cycle in cycles)] or [[*range(ranks)]])
