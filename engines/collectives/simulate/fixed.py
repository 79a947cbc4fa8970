"""The collectives that suit a fixed topology, and their simulated times."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.sparse.csgraph import dijkstra

from graphmill.engines.collectives.arrays import Ints
from graphmill.engines.collectives.simulate import algorithms, rings
from graphmill.engines.collectives.simulate.routing import PacedAllToAll, Router
from graphmill.engines.collectives.simulate.schedule import Schedule
from graphmill.engines.collectives.simulate.simulator import Simulation
from graphmill.engines.collectives.simulate.topology import Topology
from graphmill.engines.errors import Refusal

MAX_RANKS = 1024
# An all-to-all has a flow per pair of ranks, and nearly an event per flow.
MAX_ALL_TO_ALL_RANKS = 64
# On larger trees every chunk ends at its own event, so they are estimated in rounds.
MAX_EVENT_TREE_RANKS = 32
MAX_RING_TRANSFERS = 4_200_000
MIN_CHUNK_BYTES = 128 << 10
MAX_CHUNKS = 64
MAX_TREES = 8


def chunks_for(size: float) -> int:
    return min(MAX_CHUNKS, math.ceil(size / MIN_CHUNK_BYTES))


def require_simulable(name: str, ranks: int, advice: str = "change --ranks or --hosts") -> None:
    if not 2 <= ranks <= MAX_RANKS:
        raise Refusal(
            f"{name} has {ranks:,} ranks; a fixed topology is simulated with 2 to {MAX_RANKS:,}: "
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
        max_rings = min(max(1, MAX_RING_TRANSFERS // (4 * ranks * ranks)), MAX_TREES)
        return rings.find_rings(self.topology, ranks // self.topology.hosts, max_rings)

    def _ring(self) -> Schedule:
        """Each ring goes round one host and on to the next."""
        local, hosts = self._local_rings, self.topology.hosts
        offsets = np.repeat(np.arange(hosts) * local.shape[1], local.shape[1])
        return algorithms.ring(np.tile(local, hosts) + offsets)

    def _aggregation_trees(self, chunks: int) -> Schedule:
        """Shortest-path trees from the most central aggregating switches, in equal shares."""
        ranks, switches = self.topology.ranks, list(self.topology.aggregating)
        distance, previous = dijkstra(self.router.graph, indices=switches, return_predecessors=True)
        eccentricity = distance[:, :ranks].max(axis=1)
        reducers = {*range(ranks), *switches}
        trees = []
        for row in np.flatnonzero(np.isclose(eccentricity, eccentricity.min()))[:MAX_TREES]:
            parent = np.full(self.topology.nodes, -1)
            for node in range(ranks):
                while parent[node] < 0 <= (above := previous[row, node]):
                    while above not in reducers:
                        above = previous[row, above]
                    parent[node], node = above, above
            trees.append(parent)
        return algorithms.trees(trees, [1.0] * len(trees), chunks)

    def schedules(self, collective: str, size: float) -> dict[str, Callable[[], Schedule]]:
        """A factory for each schedule that applies. The size sets only the trees' chunks."""
        ranks, hosts, chunks = self.topology.ranks, self.topology.hosts, chunks_for(size)
        if collective == "all-to-all":
            styles = {"direct": False, "pairwise": True} if ranks <= MAX_ALL_TO_ALL_RANKS else {}
            return {name: partial(algorithms.all_to_all, ranks, on) for name, on in styles.items()}
        factories: dict[str, Callable[[], Schedule]] = {
            "ring": self._ring,
            "halving-doubling": partial(algorithms.halving_doubling, ranks),
            "double-binary-tree": partial(algorithms.double_binary_tree, ranks, chunks),
        }
        if 1 < hosts < ranks:
            factories["hierarchical"] = lambda: algorithms.hierarchical(self._local_rings, hosts)
        if self.topology.aggregating:
            factories["aggregation-tree"] = partial(self._aggregation_trees, chunks)
        return factories

    def seconds(self, collective: str, algorithm: str, size: float) -> float:
        is_tree = algorithm.endswith("tree")
        name = f"{algorithm} {chunks_for(size)}" if is_tree else algorithm
        if name not in self._simulations:
            schedule = self.schedules(collective, size)[algorithm]()
            self._simulations[name] = Simulation(schedule, self.router)
        if is_tree and self.topology.ranks > MAX_EVENT_TREE_RANKS:
            return self._simulations[name].seconds_in_rounds(size)
        return self._simulations[name].seconds(size)

    @cached_property
    def all_to_all(self) -> PacedAllToAll:
        """The paced all-to-all between the ranks."""
        ranks = np.arange(self.topology.ranks)
        return self.router.all_to_all(ranks, ranks)

    def times(self, collective: str, size: float) -> dict[str, float]:
        names = self.schedules(collective, size)
        times = {name: self.seconds(collective, name, size) for name in names}
        if collective == "all-to-all":
            return times | {"paced": self.all_to_all.seconds(size)}
        return times | {"lower-bound": self.topology.lower_bound(size)}
