"""Equal-cost multipath (ECMP) routing on a topology.

A link costs the inverse of its bandwidth, and traffic splits evenly among the next hops on shortest
paths. An arc is one direction of a link.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra

from graphmill.engines.collectives.arrays import Floats, Ints
from graphmill.engines.collectives.simulate.topology import Link, Topology

PAIRS_PER_BATCH = 4096


def csr_entries(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For every entry of some rows of a CSR structure: which of `rows` holds it, and where."""
    counts = starts[rows + 1] - starts[rows]
    owner = np.repeat(np.arange(len(rows)), counts)
    return owner, np.arange(len(owner)) + (starts[rows] - np.cumsum(counts) + counts)[owner]


def _arcs(links: Iterable[Link]) -> list[Link]:
    arcs: dict[tuple[int, int], Link] = {}
    for link in links:
        for a, b in ((link.a, link.b), (link.b, link.a)):
            old = arcs.get((a, b), Link(a, b, 0, 0))
            wider, slower = old.bandwidth + link.bandwidth, max(old.latency, link.latency)
            arcs[a, b] = Link(a, b, wider, slower, link.kind)
    return sorted(arcs.values())


@dataclass(frozen=True)
class PacedAllToAll:
    """Flows that all start together, paced so that the busiest arc never idles."""

    busy: Floats
    """The seconds for which each arc is busy, for each byte exchanged by one member."""
    latency: float

    def seconds(self, size: float) -> float:
        return float(size * self.busy.max() + self.latency)


class Router:
    def __init__(self, topology: Topology) -> None:
        self.nodes = topology.nodes
        tails, heads, bandwidth, latency, self.kinds = zip(*_arcs(topology.links), strict=True)
        self.tails, self.heads = np.array(tails), np.array(heads)
        self.bandwidth, self.latency = np.array(bandwidth, float), np.array(latency, float)
        self._costs = self.bandwidth.max() / self.bandwidth
        self._starts = np.searchsorted(self.tails, np.arange(self.nodes + 1))
        self.graph = csr_array((self._costs, self.heads, self._starts), (self.nodes, self.nodes))

    def _next_hops(self, distance: Floats, rows: Ints, nodes: Ints) -> tuple[Ints, Ints, Floats]:
        """The arcs that lead from each of `nodes` towards the target of its row of `distance`."""
        owner, arcs = csr_entries(self._starts, nodes)
        here, there = distance[rows, nodes][owner], distance[rows[owner], self.heads[arcs]]
        on_path = (there < here) & (there + self._costs[arcs] <= here * (1 + 1e-11))
        owner, arcs = owner[on_path], arcs[on_path]
        return owner, arcs, 1 / np.bincount(owner)[owner]

    def routes(self, sources: Ints, targets: Ints) -> tuple[csr_array, Floats]:
        """For each pair, the share of its bytes on each arc, and its slowest path's latency."""
        destinations, rows = np.unique(targets, return_inverse=True)
        distance = dijkstra(self.graph, indices=destinations)
        latency = np.zeros(len(sources))
        entries = []
        for first in range(0, len(sources), PAIRS_PER_BATCH):
            pair = np.arange(first, min(first + PAIRS_PER_BATCH, len(sources)))
            nodes, share, delay = sources[pair], np.ones(len(pair)), np.zeros(len(pair))
            while len(pair):
                owner, arcs, split = self._next_hops(distance, rows[pair], nodes)
                pair, share = pair[owner], share[owner] * split
                arrival = delay[owner] + self.latency[arcs]
                entries.append((share, pair, arcs))
                np.maximum.at(latency, pair, arrival)
                keys, group = np.unique(pair * self.nodes + self.heads[arcs], return_inverse=True)
                pair, nodes = np.divmod(keys, self.nodes)
                share, delay = np.bincount(group, share).astype(float), np.zeros(len(keys))
                np.maximum.at(delay, group, arrival)
        shares, pairs, used = (np.concatenate(column) for column in zip(*entries, strict=True))
        return coo_array((shares, (pairs, used)), (len(sources), len(self.tails))).tocsr(), latency

    def all_to_all(self, sources: Ints, targets: Ints) -> PacedAllToAll:
        """Each target fetches one byte, in equal parts from all the sources.

        The work grows with targets × arcs and not with the pairs, as flows to a target merge.
        """
        distance = dijkstra(self.graph, indices=targets)
        volume, delay = np.zeros(distance.shape), np.full(distance.shape, -np.inf)
        volume[:, sources], delay[:, sources] = 1 / len(sources), 0
        rows, load = np.arange(len(targets)), np.zeros(len(self.tails))
        for nodes in np.argsort(-distance, axis=1, kind="stable").T:
            owner, arcs, split = self._next_hops(distance, rows, nodes)
            moved, heads = volume[owner, nodes[owner]] * split, self.heads[arcs]
            np.add.at(load, arcs, moved)
            volume[owner, heads] += moved
            arrival = delay[owner, nodes[owner]] + self.latency[arcs]
            delay[owner, heads] = np.maximum(delay[owner, heads], arrival)
        return PacedAllToAll(load / self.bandwidth, float(delay[rows, targets].max()))
