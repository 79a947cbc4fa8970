"""The collectives that suit a fixed topology, and their simulated times."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.sparse.csgraph import dijkstra

from graphmill.engines.collectives import algorithms, cycles
from graphmill.engines.collectives.arrays import Ints
from graphmill.engines.collectives.routing import Exchange, Router
from graphmill.engines.collectives.schedule import Schedule
from graphmill.engines.collectives.simulator import Simulation
from graphmill.engines.collectives.topology import Topology
from graphmill.engines.errors import Refusal

MOST_RANKS = 1024
# An all-to-all has a flow a pair, and nearly an event a flow.
MOST_ALL_TO_ALL_RANKS = 64
# Chunks in trees drift apart, until each ends at an event of its own.
MOST_EVENT_TREE_RANKS = 32
MOST_RING_TRANSFERS = 4_200_000
SMALLEST_CHUNK = 128 << 10
MOST_CHUNKS = 64
MOST_TREES = 8


def chunks_for(size: float) -> int:
    return min(MOST_CHUNKS, math.ceil(size / SMALLEST_CHUNK))


def require_simulable(name: str, ranks: int, advice: str = "change --ranks or --hosts") -> None:
    if not 2 <= ranks <= MOST_RANKS:
        raise Refusal(
            f"{name} has {ranks:,} ranks; a fixed topology is simulated with 2 to {MOST_RANKS:,}: "
            f"{advice}"
        )


class FixedNetwork:
    def __init__(self, topology: Topology) -> None:
        require_simulable(topology.name, topology.ranks)
        self.topology, self.router = topology, Router(topology)
        self._simulations: dict[str, Simulation] = {}

    @cached_property
    def _local_rings(self) -> Ints:
        ranks = self.topology.ranks
        most = max(1, MOST_RING_TRANSFERS // (4 * ranks * ranks))
        return cycles.rings(self.topology, ranks // self.topology.hosts, min(most, MOST_TREES))

    def _ring(self) -> Schedule:
        """Each ring goes round one host and on to the next."""
        local, hosts = self._local_rings, self.topology.hosts
        offsets = np.repeat(np.arange(hosts) * local.shape[1], local.shape[1])
        return algorithms.ring(np.tile(local, hosts) + offsets)

    def _aggregation_trees(self, chunks: int) -> Schedule:
        """Shortest-path trees from the most central aggregating switches, in equal shares."""
        ranks, switches = self.topology.ranks, list(self.topology.aggregating)
        distance, towards = dijkstra(self.router.graph, indices=switches, return_predecessors=True)
        reach = distance[:, :ranks].max(axis=1)
        adds = {*range(ranks), *switches}
        trees = []
        for row in np.flatnonzero(np.isclose(reach, reach.min()))[:MOST_TREES]:
            parent = np.full(self.topology.nodes, -1)
            for node in range(ranks):
                while parent[node] < 0 <= (above := towards[row, node]):
                    while above not in adds:
                        above = towards[row, above]
                    parent[node], node = above, above
            trees.append(parent)
        return algorithms.trees(trees, [1.0] * len(trees), chunks)

    def schedules(self, collective: str, size: float) -> dict[str, Callable[[], Schedule]]:
        """How to make each schedule that applies. The size sets only the trees' chunks."""
        ranks, hosts, chunks = self.topology.ranks, self.topology.hosts, chunks_for(size)
        if collective == "all-to-all":
            styles = {"direct": False, "pairwise": True} if ranks <= MOST_ALL_TO_ALL_RANKS else {}
            return {name: partial(algorithms.all_to_all, ranks, on) for name, on in styles.items()}
        makers: dict[str, Callable[[], Schedule]] = {
            "ring": self._ring,
            "halving-doubling": partial(algorithms.halving_doubling, ranks),
            "double-binary-tree": partial(algorithms.double_binary_tree, ranks, chunks),
        }
        if 1 < hosts < ranks:
            makers["hierarchical"] = lambda: algorithms.hierarchical(self._local_rings, hosts)
        if self.topology.aggregating:
            makers["aggregation-tree"] = partial(self._aggregation_trees, chunks)
        return makers

    def seconds(self, collective: str, algorithm: str, size: float) -> float:
        is_tree = algorithm.endswith("tree")
        name = f"{algorithm} {chunks_for(size)}" if is_tree else algorithm
        if name not in self._simulations:
            schedule = self.schedules(collective, size)[algorithm]()
            self._simulations[name] = Simulation(schedule, self.router)
        if is_tree and self.topology.ranks > MOST_EVENT_TREE_RANKS:
            return self._simulations[name].seconds_in_rounds(size)
        return self._simulations[name].seconds(size)

    @cached_property
    def exchange(self) -> Exchange:
        """The paced all-to-all between the ranks."""
        ranks = np.arange(self.topology.ranks)
        return self.router.exchange(ranks, ranks)

    def times(self, collective: str, size: float) -> dict[str, float]:
        names = self.schedules(collective, size)
        times = {name: self.seconds(collective, name, size) for name in names}
        if collective == "all-to-all":
            return times | {"paced": self.exchange.seconds(size)}
        return times | {"lower-bound": self.topology.lower_bound(size)}
