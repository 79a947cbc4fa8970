"""Where bytes go on a topology.

They take the cheapest paths, where a link costs the inverse of its bandwidth, and split evenly
wherever several links lead on. An arc is one direction of a link.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra

from graphmill.engines.collectives.arrays import Floats, Ints
from graphmill.engines.collectives.topology import Link, Topology

PAIRS_AT_ONCE = 4096


def ragged(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For every entry of some rows of a CSR structure: which of `rows` holds it, and where."""
    counts = starts[rows + 1] - starts[rows]
    owner = np.repeat(np.arange(len(rows)), counts)
    return owner, np.arange(len(owner)) + (starts[rows] - np.cumsum(counts) + counts)[owner]


def _merged(links: Iterable[Link]) -> list[Link]:
    arcs: dict[tuple[int, int], Link] = {}
    for link in links:
        for a, b in ((link.a, link.b), (link.b, link.a)):
            old = arcs.get((a, b), Link(a, b, 0, 0))
            wider, slower = old.bandwidth + link.bandwidth, max(old.latency, link.latency)
            arcs[a, b] = Link(a, b, wider, slower, link.kind)
    return sorted(arcs.values())


@dataclass(frozen=True)
class Exchange:
    """Flows that all start together, paced so that the busiest arc never idles."""

    busy: Floats
    """The seconds for which each arc is busy, for each byte exchanged by one member."""
    latency: float

    def seconds(self, size: float) -> float:
        return float(size * self.busy.max() + self.latency)


class Router:
    def __init__(self, topology: Topology) -> None:
        self.nodes = topology.nodes
        tails, heads, bandwidth, latency, self.kinds = zip(*_merged(topology.links), strict=True)
        self.tails, self.heads = np.array(tails), np.array(heads)
        self.bandwidth, self.latency = np.array(bandwidth, float), np.array(latency, float)
        self._costs = self.bandwidth.max() / self.bandwidth
        self._starts = np.searchsorted(self.tails, np.arange(self.nodes + 1))
        self.graph = csr_array((self._costs, self.heads, self._starts), (self.nodes, self.nodes))

    def _onward(self, distance: Floats, rows: Ints, at: Ints) -> tuple[Ints, Ints, Floats]:
        """The arcs that lead from each node of `at` towards the target of its row of `distance`."""
        owner, arcs = ragged(self._starts, at)
        here, there = distance[rows, at][owner], distance[rows[owner], self.heads[arcs]]
        good = (there < here) & (there + self._costs[arcs] <= here * (1 + 1e-11))
        owner, arcs = owner[good], arcs[good]
        return owner, arcs, 1 / np.bincount(owner)[owner]

    def routes(self, sources: Ints, targets: Ints) -> tuple[csr_array, Floats]:
        """For each pair, the share of its bytes on each arc, and its slowest path's latency."""
        goals, rows = np.unique(targets, return_inverse=True)
        distance = dijkstra(self.graph, indices=goals)
        latency = np.zeros(len(sources))
        entries = []
        for first in range(0, len(sources), PAIRS_AT_ONCE):
            pair = np.arange(first, min(first + PAIRS_AT_ONCE, len(sources)))
            at, share, delay = sources[pair], np.ones(len(pair)), np.zeros(len(pair))
            while len(pair):
                owner, arcs, split = self._onward(distance, rows[pair], at)
                pair, share = pair[owner], share[owner] * split
                arrival = delay[owner] + self.latency[arcs]
                entries.append((share, pair, arcs))
                np.maximum.at(latency, pair, arrival)
                keys, group = np.unique(pair * self.nodes + self.heads[arcs], return_inverse=True)
                pair, at = np.divmod(keys, self.nodes)
                share, delay = np.bincount(group, share).astype(float), np.zeros(len(keys))
                np.maximum.at(delay, group, arrival)
        shares, pairs, used = (np.concatenate(column) for column in zip(*entries, strict=True))
        return coo_array((shares, (pairs, used)), (len(sources), len(self.tails))).tocsr(), latency

    def exchange(self, sources: Ints, targets: Ints) -> Exchange:
        """Each target fetches one byte, in equal parts from all the sources.

        The work grows with targets × arcs and not with the pairs, as flows to a target merge.
        """
        distance = dijkstra(self.graph, indices=targets)
        held, delay = np.zeros(distance.shape), np.full(distance.shape, -np.inf)
        held[:, sources], delay[:, sources] = 1 / len(sources), 0
        rows, load = np.arange(len(targets)), np.zeros(len(self.tails))
        for at in np.argsort(-distance, axis=1, kind="stable").T:
            owner, arcs, split = self._onward(distance, rows, at)
            moved, heads = held[owner, at[owner]] * split, self.heads[arcs]
            np.add.at(load, arcs, moved)
            held[owner, heads] += moved
            arrival = delay[owner, at[owner]] + self.latency[arcs]
            delay[owner, heads] = np.maximum(delay[owner, heads], arrival)
        return Exchange(load / self.bandwidth, float(delay[rows, targets].max()))
