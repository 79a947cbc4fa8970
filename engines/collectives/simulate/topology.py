"""Fixed networks as data, and the well-known ones by name."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from graphmill.engines.errors import Refusal

Pair = tuple[int, int]
SWITCHES = ("switch", "aggregating-switch")
MESHES = ("ring", "torus", "hypercube", "twisted-hypercube", "hybrid-cube-mesh", "full-mesh")
NAMES = (*SWITCHES, *MESHES, "nodes")
# In the `nodes` topology, the bandwidth of a rank's link over that of its node's NIC.
INTRA_NODE_SPEEDUP = 8


class Link(NamedTuple):
    """A duplex link. Links between the same two nodes work as one of their total bandwidth."""

    a: int
    b: int
    bandwidth: float
    latency: float
    kind: str = "link"


@dataclass(frozen=True, eq=False)
class Topology:
    """Nodes are numbered ranks first. Any node forwards; ranks and `aggregating` nodes add."""

    name: str
    ranks: int
    labels: Sequence[str]
    links: Sequence[Link]
    aggregating: Sequence[int] = ()
    hosts: int = 1
    """Consecutive ranks share a host, the same number in each."""

    def __post_init__(self) -> None:
        ends = np.array([link[:2] for link in self.links], np.int64).reshape(-1, 2)
        graph = coo_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), (self.nodes, self.nodes))
        _, component = connected_components(graph, directed=False)
        reducers = (*range(self.ranks), *self.aggregating)
        if unreachable := [node for node in reducers if component[node] != component[0]]:
            raise Refusal(
                f"topology {self.name} is disconnected: no path joins {self.labels[0]} and "
                f"{self.labels[unreachable[0]]}"
            )

    @property
    def nodes(self) -> int:
        return len(self.labels)

    def lower_bound(self, size: float) -> float:
        """The least transfer time of an allreduce: what the ranks must send, over their links."""
        capacity = np.zeros(self.nodes)
        for link in self.links:
            capacity[[link.a, link.b]] += link.bandwidth
        per_rank = size / capacity[: self.ranks].min()
        total = 2 * (self.ranks - 1) * size / capacity[: self.ranks].sum()
        return float(per_rank if self.aggregating else max(per_rank, total))


def _cycle(members: Sequence[int]) -> list[Pair]:
    closed = [*members, members[0]] if len(members) > 2 else members
    return list(itertools.pairwise(closed))


def _torus(count: int, shape: str) -> list[Pair]:
    if not shape:
        rows = max(r for r in range(1, math.isqrt(count) + 1) if count % r == 0)
        shape = f"{rows}x{count // rows}"
    sides = [int(side) if side.isdecimal() else 0 for side in shape.split("x")]
    if math.prod(sides) != count:
        raise Refusal(f"torus:{shape} does not hold {count} ranks; its sides must multiply to that")
    grid = np.arange(count).reshape(sides)
    lines = (np.moveaxis(grid, axis, -1).reshape(-1, side) for axis, side in enumerate(sides))
    return [pair for line in itertools.chain(*lines) for pair in _cycle(line.tolist())]


def _hypercube(count: int, name: str) -> list[Pair]:
    if count & (count - 1):
        raise Refusal(f"a {name}'s size must be a power of two, not {count}")
    bits = [1 << bit for bit in range(count.bit_length() - 1)]
    return [(node, node | bit) for node in range(count) for bit in bits if not node & bit]


def mesh(name: str, count: int) -> list[Pair]:
    """The pairs that a named switchless topology joins."""
    kind, _, shape = name.partition(":")
    if kind == "torus":
        return _torus(count, shape)
    if name == "ring":
        return _cycle(range(count))
    if name == "full-mesh":
        return list(itertools.combinations(range(count), 2))
    if name == "hypercube":
        return _hypercube(count, name)
    if name == "twisted-hypercube":
        if count < 8:
            raise Refusal(f"a {name} needs at least 8 members, not {count}")
        twist = {(2, 6): (2, 7), (3, 7): (3, 6)}
        return [twist.get(pair, pair) for pair in _hypercube(count, name)]
    if name == "hybrid-cube-mesh":
        if count != 8:
            raise Refusal(f"a {name} has exactly 8 members, not {count}")
        pairs = itertools.combinations(range(8), 2)
        return [(a, b) for a, b in pairs if a // 4 == b // 4 or b == a + 4]
    raise Refusal(f"there is no topology {name!r}; choose from {', '.join(NAMES)}, or a YAML file")


def implied_ranks(name: str) -> int | None:
    """The number of ranks that a name implies, if it does."""
    kind, _, shape = name.partition(":")
    if kind == "torus" and all(side.isdecimal() for side in shape.split("x")):
        return math.prod(int(side) for side in shape.split("x"))
    return 8 if name in ("hybrid-cube-mesh", "twisted-hypercube") else None


def named(name: str, ranks: int, bandwidth: float, latency: float) -> Topology:
    labels = [f"w{rank}" for rank in range(ranks)]

    def links(pairs: Iterable[Pair], speedup: float = 1) -> list[Link]:
        return [Link(a, b, bandwidth * speedup, latency) for a, b in pairs]

    if name in SWITCHES:
        star = links((rank, ranks) for rank in range(ranks))
        aggregating = [] if name == "switch" else [ranks]
        return Topology(name, ranks, [*labels, "switch"], star, aggregating)
    kind, _, each = name.partition(":")
    if kind != "nodes":
        return Topology(name, ranks, labels, links(mesh(name, ranks)))
    size = int(each) if each.isdecimal() else 0 if each else min(8, max(1, ranks // 2))
    if not size or ranks % size:
        raise Refusal(f"{ranks} ranks do not fill nodes of {each or size}; write nodes:RANKS_EACH")
    hosts = ranks // size
    inside = links(((rank, ranks + rank // size) for rank in range(ranks)), INTRA_NODE_SPEEDUP)
    nics = links((ranks + host, ranks + hosts) for host in range(hosts))
    labels += [*(f"node{host}" for host in range(hosts)), "switch"]
    return Topology(name, ranks, labels, inside + nics, hosts=hosts)
