"""Where embedding tables belong: in accelerator memory, in host memory, or hot and cold rows apart.

Rows are spread evenly over the memories that hold them. A step reads rows, sends them to the
accelerators that need them, computes, sends their gradients back, updates them, and allreduces the
dense gradients, one thing after another. Hot and cold rows move at the same time, on shared links.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphmill.engines.collectives.placement.server import Server, cluster
from graphmill.engines.collectives.simulate.fixed import FixedNetwork

# The dense weights, their gradients, and Adam's two moments.
DENSE_COPIES = 4
# A row is read, and later read and written to update it.
ACCESSES_PER_ROW = 3
# Forward and backward, for each sample and each byte of float32 weights.
FLOPS_PER_DENSE_BYTE = 6 / 4
# Beyond this a flat ring takes long to simulate, and never wins across hosts.
MAX_RING_RANKS = 64


@dataclass(frozen=True)
class Workload:
    embedding_bytes: float
    dense_bytes: float
    read_bytes: float
    """Rows read in a step, by all accelerators."""
    batch: int
    access_cdf: Sequence[float]
    """The share of reads that the hottest rows take, for evenly spaced shares of the rows."""
    sample_flops: float = 0
    """A sample's operations beside those of the dense weights, such as scoring its negatives."""


@dataclass(frozen=True)
class Placement:
    name: str
    hot_share: float
    """The share of the rows that is in accelerator memory."""
    shortfall: str | None
    """Why it does not fit, or None if it does."""
    seconds: dict[str, float]
    """The parts of a step, each named for what limits it; none if it does not fit."""
    watts: float

    @property
    def step_seconds(self) -> float | None:
        return None if self.shortfall else sum(self.seconds.values())

    @property
    def bottleneck(self) -> str:
        return max(self.seconds, key=self.seconds.__getitem__, default="memory capacity")


def power_law_access_cdf(skew: float) -> list[float]:
    """An access distribution in which the hottest fifth of the rows takes `skew` of the reads."""
    return [(point / 1000) ** math.log(skew, 0.2) for point in range(1001)]


def _free_bytes(server: Server, model: Workload) -> tuple[float, float]:
    """What one server has for tables, in accelerator and in host memory."""
    each = server.accelerators.memory - DENSE_COPIES * model.dense_bytes
    return server.accelerators.count * each, server.cpus.count * server.cpus.memory


def hosts_needed(server: Server, model: Workload) -> int | None:
    """The fewest servers that hold the model; None if the dense part outgrows an accelerator."""
    accelerator, host = _free_bytes(server, model)
    if accelerator < 0:
        return None
    return max(1, math.ceil(model.embedding_bytes / (accelerator + host)))


class PlacementModel:
    def __init__(self, server: Server, hosts: int, model: Workload) -> None:
        self.server, self.hosts, self.model = server, hosts, model
        self.network = FixedNetwork(cluster(server, hosts))
        self._accelerators = hosts * server.accelerators.count
        self._cpus = hosts * server.cpus.count
        self._accelerator_free, self._host_free = (
            hosts * free for free in _free_bytes(server, model)
        )
        cpus = self._accelerators + np.arange(self._cpus)
        self._from_hosts = self.network.router.all_to_all(cpus, np.arange(self._accelerators))

    @cached_property
    def allreduce(self) -> tuple[float, str]:
        """The time of the fastest allreduce of the dense gradients, and its name."""
        size = self.model.dense_bytes
        if not size:
            return 0.0, "none"
        names = list(self.network.schedules("allreduce", size))
        if "hierarchical" in names and self._accelerators > MAX_RING_RANKS:
            names = ["hierarchical", "halving-doubling"]
        return min((self.network.seconds("allreduce", name, size), name) for name in names)

    def _shortfall(self, hot_share: float) -> str | None:
        model = self.model
        if self._accelerator_free < 0:
            return (
                f"the dense model with its gradients and optimiser state needs "
                f"{DENSE_COPIES * model.dense_bytes / 1e9:,.4g} GB on each accelerator, which has "
                f"{self.server.accelerators.memory / 1e9:,.4g} GB"
            )
        tiers = (
            ("accelerator", hot_share, self._accelerator_free),
            ("host", 1 - hot_share, self._host_free),
        )
        for tier, share, free in tiers:
            if (need := share * model.embedding_bytes) > free + 1:
                return f"needs {need / 1e9:,.1f} GB of {tier} memory, of {free / 1e9:,.1f} GB free"
        return None

    def _step(self, hot_share: float) -> dict[str, float]:
        model, server = self.model, self.server
        work = (FLOPS_PER_DENSE_BYTE * model.dense_bytes + model.sample_flops) * model.batch
        parts = {
            "dense compute": work / (self._accelerators * server.flops),
            "allreduce": self.allreduce[0],
        }
        if not model.embedding_bytes or not model.read_bytes:
            return parts
        row_shares = np.linspace(0, 1, len(model.access_cdf))
        hits = float(np.interp(hot_share, row_shares, model.access_cdf))
        hot, cold = model.read_bytes * hits, model.read_bytes * max(0, 1 - hits)
        lookup, memory = max(
            (hot / (self._accelerators * server.accelerators.memory_bandwidth), "accelerator"),
            (cold / (self._cpus * server.cpus.memory_bandwidth), "host"),
        )
        flows = [(hot, self.network.all_to_all), (cold, self._from_hosts)]
        busy = np.sum([size / self._accelerators * flow.busy for size, flow in flows], axis=0)
        latency = max(flow.latency for size, flow in flows if size)
        return parts | {
            f"{memory} memory bandwidth": ACCESSES_PER_ROW * lookup,
            f"all-to-all ({self.network.router.kinds[busy.argmax()]})": 2 * (busy.max() + latency),
        }

    def at(self, name: str, hot_share: float) -> Placement:
        server, shortfall = self.server, self._shortfall(hot_share)
        cpu_power = server.cpus.power if hot_share < 1 else server.cpu_idle_power
        watts = self._accelerators * server.accelerators.power + self._cpus * cpu_power
        seconds = {} if shortfall else self._step(hot_share)
        return Placement(name, hot_share, shortfall, seconds, watts)

    def splits(self) -> list[Placement]:
        """Every whole percentage that accelerator memory holds, and the most that it holds."""
        max_share = min(0.99, max(0.0, self._accelerator_free) / self.model.embedding_bytes)
        if self._shortfall(max_share) and self._accelerator_free < self.model.embedding_bytes:
            max_share = max(0.0, self._accelerator_free) / self.model.embedding_bytes
        shares = [percent / 100 for percent in range(1, 100) if percent / 100 < max_share]
        return [self.at("split", share) for share in (*shares, max_share)]

    def compare(self) -> list[Placement]:
        """The three placements, or just the first if there are no tables."""
        accelerator = self.at("accelerator", 1.0)
        if not self.model.embedding_bytes:
            return [accelerator]
        splits = self.splits()
        return [accelerator, self.at("host", 0.0), fastest(splits) or splits[-1]]


def fastest(placements: Sequence[Placement]) -> Placement | None:
    fitting = (placement for placement in placements if not placement.shortfall)
    return min(fitting, key=lambda placement: sum(placement.seconds.values()), default=None)
