"""Ways to cable a direct-connect network.

Nodes are numbered workers first, then devices. Devices are joined into clusters: trees of devices
whose other ports go to workers. A cluster that reaches every worker is a full tree.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from graphmill.engines.collectives.arrays import Indices, Ints
from graphmill.engines.collectives.direct_connect.network import DirectConnect

Cable = tuple[int, int]
ATTEMPTS = 8
PARTNERS_TRIED = 40


@dataclass(frozen=True, eq=False)
class Wiring:
    workers: int
    devices: int
    cables: Indices
    """A row for each cable: its two ends."""
    full_trees: tuple[Indices, ...] = ()
    """The cables of each tree that joins all the workers through devices alone."""
    rings: tuple[Indices, ...] = ()
    """The cables of each cycle through all the workers, in order."""
    ring_rates: tuple[float, ...] = ()
    """The part of its cables' bandwidth that each ring has."""

    @property
    def nodes(self) -> int:
        return self.workers + self.devices

    @cached_property
    def adjacency(self) -> csr_array:
        return adjacency(self.nodes, self.cables)

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.cables.ravel(), minlength=self.nodes)

    @cached_property
    def max_rate(self) -> float:
        """The network's bound for the ports in use, or less where two workers share a cable."""
        workers, devices = self.degrees[: self.workers], self.degrees[self.workers :]
        rate = min(
            workers.min(), (workers.sum() + (devices - 2).clip(0).sum()) / (2 * len(workers) - 2)
        )
        pairs = self.cables[self.cables.max(axis=1) < self.workers]
        if len(pairs) and self.workers > 2:
            # A tree that uses the pair's cable has three ends there, and any other has two.
            rate = min(rate, (workers[pairs].sum(axis=1).min() - 1) / 2)
        return float(rate)

    def name(self, node: int) -> str:
        return f"w{node}" if node < self.workers else f"a{node - self.workers}"


def adjacency(nodes: int, cables: Indices) -> csr_array:
    both = np.concatenate([cables, cables[:, ::-1]])
    return coo_array((np.ones(len(both)), (both[:, 0], both[:, 1])), (nodes, nodes)).tocsr()


class _WiringBuilder:
    def __init__(self, network: DirectConnect, seed: int) -> None:
        self.network = network
        self.rng = np.random.default_rng(seed)
        self.free = np.full(network.workers, network.ports)  # each worker's unused ports
        self.cables: list[Cable] = []
        self.devices = 0
        self.ports_to_skip = 0
        self.full_trees: list[Indices] = []
        self.rings: list[Indices] = []
        self.ring_rates: list[float] = []

    def add_cables(self, cables: list[Cable]) -> Indices:
        start = len(self.cables)
        self.cables += cables
        for end in itertools.chain.from_iterable(cables):
            if end < self.network.workers:
                self.free[end] -= 1
        return np.arange(start, len(self.cables), dtype=np.int32)

    def add_cluster(self, size: int, order: Ints, spare_ports: bool) -> None:
        """Add a shallow tree of devices, and attach the workers with most free ports."""
        workers, ports = self.network.workers, self.network.device_ports
        first = workers + self.devices
        self.devices += size
        # The device that each port belongs to.
        sockets = [first] * ports + [first + i for i in range(1, size) for _ in range(ports - 1)]
        inner = [(sockets[i - 1], first + i) for i in range(1, size)]
        sockets = sockets[size - 1 :]
        ranked = order[np.argsort(-self.free[order], kind="stable")]
        attached = [(int(w), s) for w, s in zip(ranked, sockets, strict=False) if self.free[w]]
        ids = self.add_cables(inner + attached)
        if len(attached) == workers:
            self.full_trees.append(ids)
        if spare_ports:
            ranked = order[np.argsort(-self.free[order], kind="stable")]
            for worker, device in zip(itertools.cycle(ranked.tolist()), sockets[workers:]):
                if self.ports_to_skip:
                    self.ports_to_skip -= 1
                elif self.free[worker]:
                    self.add_cables([(worker, device)])

    def add_rings(self, ports: int) -> None:
        """Fill `ports` of every worker with cycles, each in its own order to keep paths short."""
        workers = self.network.workers
        if workers == 2:
            self.full_trees += [self.add_cables([(0, 1)]) for _ in range(ports)]
            return
        if ports % 2:
            self._add_three_rings()
            ports -= 3
        for count in range(ports // 2):
            order = (self.rng.permutation(workers) if count else np.arange(workers)).tolist()
            self.rings.append(self.add_cables(list(zip(order, order[1:] + order[:1], strict=True))))
            self.ring_rates.append(1.0)

    def _add_three_rings(self) -> None:
        """Three rings on three ports, from a perfect 1-factorisation: two matchings form a ring."""
        mates = [[1, 0], [1, 0], [1, 0]]
        # Replacing a worker by a triangle keeps the factorisation perfect.
        for worker in range(self.network.workers // 2 - 1):
            corners = (worker, len(mates[0]), len(mates[0]) + 1)
            for colour, mate in enumerate(mates):
                outside = mate[worker]
                mate += [0, 0]
                outer, left, right = (corners[(colour + turn) % 3] for turn in range(3))
                mate[outer], mate[outside], mate[left], mate[right] = (outside, outer, right, left)
        cable_at: list[dict[int, int]] = []
        for mate in mates:
            pairs = [(a, b) for a, b in enumerate(mate) if a < b]
            ids = zip(pairs, self.add_cables(pairs).tolist(), strict=True)
            cable_at.append({end: cable for pair, cable in ids for end in pair})
        for colours in itertools.combinations(range(3), 2):
            ring, at = [], 0
            for colour in colours * (self.network.workers // 2):
                ring.append(cable_at[colour][at])
                at = mates[colour][at]
            self.rings.append(np.array(ring, np.int32))
            self.ring_rates.append(0.5)

    def add_bridges(self, left: list[int], right: list[int]) -> None:
        """Join each left worker to a right one, by equally long paths through free workers."""
        pairs = list(zip(left, right, strict=False))
        between = np.array_split(np.flatnonzero(self.free == 2), len(pairs))
        for (a, b), path in zip(pairs, between, strict=True):
            self.add_cables(list(itertools.pairwise([a, *path.tolist(), b])))

    def pair_leftovers(self) -> None:
        """Join free ports at random, avoiding neighbours: random graphs have no narrow cut."""
        neighbours: list[set[int]] = [{worker} for worker in range(self.network.workers)]
        devices_of: list[set[int]] = [set() for _ in neighbours]
        for a, b in self.cables:
            if max(a, b) < self.network.workers:
                neighbours[a].add(b)
                neighbours[b].add(a)
            elif a < self.network.workers:
                devices_of[a].add(b)
        ends = self.rng.permutation(np.repeat(np.arange(len(neighbours)), self.free)).tolist()
        # Workers with most free ports go first, or they would be left to pair with themselves.
        ends.sort(key=lambda worker: self.free[worker])
        while len(ends) > 1:
            a = ends.pop()
            partners = self.rng.permutation(len(ends))[:PARTNERS_TRIED].tolist()
            # Avoid a loop, then a parallel cable, then workers that share devices.
            best = min(
                partners,
                key=lambda i: (
                    ends[i] == a,
                    ends[i] in neighbours[a],
                    len(devices_of[a] & devices_of[ends[i]]),
                ),
            )
            if ends[best] != a:
                b = ends.pop(best)
                neighbours[a].add(b)
                neighbours[b].add(a)
                self.add_cables([(min(a, b), max(a, b))])

    def wiring(self) -> Wiring:
        return Wiring(
            self.network.workers,
            self.devices,
            np.array(self.cables, np.int32).reshape(-1, 2),
            tuple(self.full_trees),
            tuple(self.rings),
            tuple(self.ring_rates),
        )


def conventional(network: DirectConnect, trees: int) -> Wiring:
    """Full trees, and rings on the ports that they leave."""
    builder = _WiringBuilder(network, seed=0)
    for _ in range(trees):
        builder.add_cluster(network.tree_devices, np.arange(network.workers), spare_ports=False)
    builder.add_rings(network.ring_ports(network.ports - trees))
    builder.pair_leftovers()
    return builder.wiring()


def bridged(network: DirectConnect, devices: int) -> Wiring | None:
    """For when full trees leave two ports: two equal clusters, joined by equally long paths.

    Random cables would make paths of uneven length, and the longest would set the rate.
    """
    trees, extra = divmod(devices, network.tree_devices)
    reach = extra // 2 * (network.device_ports - 2) + 2
    if network.ports - trees != 2 or extra < 2 or 2 * reach > network.workers:
        return None
    builder = _WiringBuilder(network, seed=0)
    for size in [network.tree_devices] * trees + [extra // 2] * 2:
        builder.add_cluster(size, np.arange(network.workers), spare_ports=False)
    builder.add_bridges([*range(reach)], [*range(reach, 2 * reach)])
    return builder.wiring()


def clustered(network: DirectConnect, sizes: tuple[int, ...], scatter: bool) -> Wiring | None:
    """Clusters of these sizes, and leftover ports paired; None if that does not connect.

    Clusters take consecutive workers, so that most pairs of them share none and can serve in one
    tree. With `scatter` they take workers at random, which makes for shorter paths.
    """
    best, odd_ports = None, 0
    for seed in range(ATTEMPTS):
        builder = _WiringBuilder(network, seed)
        # Leave an odd port unused on a device. On a worker it would cap the rate at d − 1.
        builder.ports_to_skip = odd_ports
        for size in sizes:
            order = builder.rng.permutation(network.workers)
            # A retry shifts the runs of workers, which may have lined up and left the rest out.
            run = np.roll(np.arange(network.workers), order[0] if seed > 1 else 0)
            builder.add_cluster(size, order if scatter else run, spare_ports=True)
        builder.pair_leftovers()
        wiring = builder.wiring()
        if connected_components(wiring.adjacency)[0] == 1:
            if not builder.free.any():
                return wiring
            best, odd_ports = best or wiring, odd_ports or int(builder.free.sum() % 2)
    return best
