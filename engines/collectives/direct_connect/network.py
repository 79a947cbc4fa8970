"""A reconfigurable direct-connect network, and what is known about it in closed form.

Times are those of perfect pipelining: the transfer on the busiest cable, plus a latency for each
hop up and down the deepest tree.
"""

import math
from dataclasses import dataclass

NAME = "direct-connect"


@dataclass(frozen=True)
class DirectConnect:
    """Workers and aggregation devices whose ports can be cabled freely."""

    workers: int
    ports: int
    device_ports: int
    bandwidth: float
    latency: float = 0.0

    @property
    def tree_devices(self) -> int:
        """The devices in one tree that reaches every worker through devices alone."""
        return max(1, math.ceil((self.workers - 2) / (self.device_ports - 2)))

    @property
    def conventional_devices(self) -> int:
        """The devices in a full tree on every port, beyond which more cannot add bandwidth."""
        return self.ports * self.tree_devices

    @property
    def tree_hops(self) -> int:
        """Up and down a balanced full tree."""
        depth, reach = 1, self.device_ports
        while reach < self.workers:
            depth, reach = depth + 1, reach * (self.device_ports - 1)
        return 2 * depth

    def full_trees(self, devices: int) -> int:
        return min(self.ports, devices // self.tree_devices)

    def connects(self, devices: int) -> bool:
        """Whether any wiring joins all the workers."""
        return self.ports > 1 or self.workers == 2 or devices >= self.tree_devices

    def ring_ports(self, spare: int) -> int:
        """How many of each worker's `spare` ports rings can keep busy."""
        if self.workers == 2:
            return spare
        if spare < 2:
            return 0
        return spare - (spare * self.workers) % 2

    def ring_rate(self, spare: int) -> float:
        """The allreduce bandwidth of rings on `spare` ports, in units of one cable's."""
        return self.workers * self.ring_ports(spare) / (2 * (self.workers - 1))

    def seconds(self, size: float, rate: float, hops: int) -> float:
        return size / (rate * self.bandwidth) + hops * self.latency if rate else math.inf

    def ring(self, size: float) -> float:
        """Rings on all ports; infinite where no ring can be wired."""
        return self.seconds(size, self.ring_rate(self.ports), 2 * (self.workers - 1))

    def aggregation_trees(self, size: float, devices: int) -> float:
        """As many full trees as the devices make, and nothing else; infinite without one."""
        return self.seconds(size, self.full_trees(devices), self.tree_hops)

    def conventional(self, size: float, devices: int) -> float:
        """The best mix of full trees and of rings on the ports that they leave."""
        hops = max(self.tree_hops, 2 * (self.workers - 1))
        mixes = (
            self.seconds(size, trees + self.ring_rate(self.ports - trees), hops)
            for trees in range(1, self.full_trees(devices) + 1)
        )
        return min(self.ring(size), self.aggregation_trees(size, devices), *mixes)

    def max_rate(self, devices: int) -> float:
        """No packing of trees exceeds this rate, on any wiring.

        The workers' degrees in a tree sum to 2(n−1), less (degree − 2) for each device in it.
        Over all trees a device saves at most p − 2, and the workers have n·d ports.
        """
        ends = self.workers * self.ports + devices * (self.device_ports - 2)
        return min(self.ports, ends / (2 * (self.workers - 1)))

    def lower_bound(self, size: float, devices: int) -> float:
        """The least transfer time, latency aside."""
        return self.seconds(size, self.max_rate(devices), 0)

    def min_hops(self, devices: int) -> int:
        """No tree is shallower than this, by counting what a root can reach."""
        worker, device = self.ports, self.device_ports if devices else 0
        # The most workers below one cable, within `depth` hops of the node that holds the cable.
        depth, below = 1, 1
        while max(1 + worker * below, device * below) < self.workers:
            if max(worker, device) < 2:
                break
            depth, below = depth + 1, max(1 + (worker - 1) * below, (device - 1) * below)
        return 2 * depth
