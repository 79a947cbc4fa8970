"""Rings that follow a topology's own links."""

import random

import numpy as np

from graphmill.engines.collectives.arrays import Ints
from graphmill.engines.collectives.simulate.topology import Topology

ATTEMPTS = 12
MOVES_PER_RANK = 60


def _hamiltonian(neighbours: list[set[int]], rng: random.Random) -> list[int] | None:
    """Pósa's rotation-extension: extend the path, or rotate it about a neighbour of its end."""
    path, seen = [0], {0}
    for _ in range(MOVES_PER_RANK * len(neighbours)):
        adjacent = sorted(neighbours[path[-1]])
        if len(path) == len(neighbours) and path[0] in adjacent:
            return path
        if unvisited := [node for node in adjacent if node not in seen]:
            rng.shuffle(unvisited)
            path.append(min(unvisited, key=lambda node: len(neighbours[node] - seen)))
            seen.add(path[-1])
        else:
            pivot = path.index(rng.choice(adjacent)) + 1
            path[pivot:] = path[pivot:][::-1]
            if rng.random() < 0.1:
                path.reverse()
    return None


def _disjoint_cycles(links: list[set[int]], max_cycles: int) -> list[list[int]]:
    best: list[list[int]] = []
    max_cycles = min(max_cycles, min(map(len, links)) // 2)
    for seed in range(ATTEMPTS):
        unused, rng = [set(adjacent) for adjacent in links], random.Random(seed)
        found: list[list[int]] = []
        while max(len(best), len(found)) < max_cycles and (cycle := _hamiltonian(unused, rng)):
            found.append(cycle)
            for a, b in zip(cycle, cycle[1:] + cycle[:1], strict=True):
                unused[a].remove(b)
                unused[b].remove(a)
        best = max(best, found, key=len)
    return best


def find_rings(topology: Topology, ranks: int, max_cycles: int) -> Ints:
    """Ring orders of the first `ranks` ranks, one per row.

    These are up to `max_cycles` link-disjoint Hamiltonian cycles, each in both directions. Where
    the direct links hold no cycle, as behind a switch, there is one ring in rank order.
    """
    links: list[set[int]] = [set() for _ in range(ranks)]
    for link in topology.links:
        if max(link.a, link.b) < ranks:
            links[link.a].add(link.b)
            links[link.b].add(link.a)
    cycles = _disjoint_cycles(links, max_cycles)
    return np.array([*cycles, *(cycle[::-1] for cycle in cycles)] or [[*range(ranks)]])
