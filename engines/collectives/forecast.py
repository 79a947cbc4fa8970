"""What a recorded training step would cost on more ranks.

The graph stays the same, so compute and each rank's part of an all-to-all shrink as 1/ranks, while
the gradients do not. Communication does not overlap compute.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphmill.engines.collectives.direct_connect import export, wiring
from graphmill.engines.collectives.direct_connect.network import NAME, DirectConnect
from graphmill.engines.collectives.simulate.routing import PacedAllToAll, Router

RANKS = tuple(1 << power for power in range(1, 11))
Timer = Callable[[float], float]


class CollectiveCall(NamedTuple):
    collective: str
    size: float
    calls_per_step: float


@dataclass(frozen=True)
class TrainingStep:
    """A training step as it was recorded on `ranks` ranks."""

    ranks: int
    compute_seconds: float
    calls: Sequence[CollectiveCall]

    def scaled_to(self, ranks: int) -> "TrainingStep":
        scale = self.ranks / ranks
        calls = [
            call._replace(size=math.ceil(call.size * scale))
            if call.collective == "all-to-all"
            else call
            for call in self.calls
        ]
        return TrainingStep(ranks, self.compute_seconds * scale, calls)

    def cost(self, collective: str, timer: Timer) -> float:
        calls = (call for call in self.calls if call.collective == collective)
        return sum(call.calls_per_step * timer(call.size) for call in calls)


class Forecast(NamedTuple):
    network: str
    algorithm: str
    ranks: int
    aggregators: int
    compute_seconds: float
    allreduce_seconds: float
    all_to_all_seconds: float
    step_seconds: float
    efficiency: float


def halving_doubling(network: DirectConnect, size: float) -> float:
    """On one switch that takes all ports, for a number of workers that is a power of two."""
    rate = network.ports * network.workers / (2 * (network.workers - 1))
    return network.seconds(size, rate, 4 * (network.workers.bit_length() - 1))


def paced_all_to_all(network: DirectConnect, cabling: wiring.Wiring) -> PacedAllToAll:
    """The paced all-to-all on a wiring, whose devices then only forward."""
    workers = np.arange(network.workers)
    return Router(export.as_topology(network, cabling)).all_to_all(workers, workers)


def _all_to_all(network: DirectConnect, trees: int | None, step: TrainingStep) -> float:
    """A step's all-to-all time on that many full trees, on rings for 0, or a switch for None."""
    if all(call.collective != "all-to-all" for call in step.calls):
        return 0.0
    workers = network.workers
    if trees == 0:
        on_rings = paced_all_to_all(network, wiring.conventional(network, 0))
        return step.cost("all-to-all", on_rings.seconds)
    if trees is None:
        rate = network.ports * workers / (workers - 1)
        return step.cost("all-to-all", lambda size: network.seconds(size, rate, 2))
    # The trees are identical, so timing one with its share of the traffic is enough.
    single = replace(network, ports=1)
    one = paced_all_to_all(single, wiring.conventional(single, 1))
    return step.cost("all-to-all", lambda size: one.seconds(size / trees))


def forecast(recorded: TrainingStep, template: DirectConnect) -> Iterator[Forecast]:
    """On networks with the ports and links of `template`, from 2 to 1,024 ranks."""
    for ranks in RANKS:
        network, step = replace(template, workers=ranks), recorded.scaled_to(ranks)
        devices = network.conventional_devices
        trees = partial(network.aggregation_trees, devices=devices)
        choices: list[tuple[str, str, int, int | None, Timer]] = [
            (NAME, "ring", 0, 0, network.ring),
            (NAME, "aggregation-tree", devices, network.ports, trees),
            ("switch", "halving-doubling", 0, None, partial(halving_doubling, network)),
        ]
        for name, algorithm, aggregators, full_trees, timer in choices:
            if math.isfinite(timer(1)):
                parts = step.cost("allreduce", timer), _all_to_all(network, full_trees, step)
                total = step.compute_seconds + sum(parts)
                times = (step.compute_seconds, *parts, total, step.compute_seconds / total)
                yield Forecast(name, algorithm, ranks, aggregators, *times)
