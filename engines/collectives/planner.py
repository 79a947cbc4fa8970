"""Choose the wiring and the trees of a direct-connect network.

Each device count on a fixed ladder has one design, which depends on that count alone. The plan for
m devices is the best design at or below m, so more devices never give a slower plan, whichever
counts are asked for and in whatever order. Counts whose bound cannot win are never designed.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphmill.engines.collectives import wiring
from graphmill.engines.collectives.design import CLOSE, SHALLOW, Design, Plan
from graphmill.engines.collectives.direct import DirectConnect
from graphmill.engines.errors import Refusal

# Up to this many worker ports, trees are weighed by linear program and more wirings are tried.
MOST_EXACT_PORTS = 640
# The device counts designed for each full tree, up to that size and beyond it.
EXACT_RUNGS, APPROXIMATE_RUNGS = 16, 8
ROUNDING = 1 + 1e-9


def _split(devices: int, clusters: int) -> tuple[int, ...]:
    clusters = min(devices, max(1, clusters))
    return tuple(devices // clusters + (i < devices % clusters) for i in range(clusters))


class Planner:
    """Plans for the largest of `sizes`, that lose to the conventional approach at none of them."""

    def __init__(self, network: DirectConnect, sizes: Sequence[float]) -> None:
        self.network, self.sizes, self.size = network, sorted(sizes), max(sizes)
        self._exact = network.workers * network.ports <= MOST_EXACT_PORTS
        self._floors: dict[int, float] = {}
        self._winners: dict[int, tuple[Design, Plan]] = {}
        self._drafts: tuple[int, list[Design]] = (-1, [])

    def rungs(self) -> list[int]:
        """The device counts that are designed: every one, unless a full tree is large."""
        each = self.network.tree_devices
        step = math.ceil(each / (EXACT_RUNGS if self._exact else APPROXIMATE_RUNGS))
        counts = {*(1 << bit for bit in range(step.bit_length())), each * self.network.ports}
        for trees in range(self.network.ports):
            # With one port left over, the search on a large network gains little from more.
            is_coarse = not self._exact and trees == self.network.ports - 1
            counts.update(range(trees * each, (trees + 1) * each, step * (4 if is_coarse else 1)))
        return sorted(count for count in counts if self.network.connects(count))

    def _recipes(self, devices: int) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Cluster sizes worth trying, and whether to scatter their workers."""
        network, each = self.network, self.network.tree_devices
        trees = network.full_trees(devices)
        # With this many clusters the devices' outer ports just match the workers' ports. Near the
        # top that is vital, since one cable between two workers holds the rate to d − 1/2.
        snug = (network.workers * network.ports - devices * (network.device_ports - 2)) // 2

        def beside(full: int, clusters: int) -> tuple[int, ...]:
            return (each,) * full + _split(devices - full * each, clusters)

        yield beside(trees, 1), True
        if not self._exact:
            return
        yield beside(0, 2 * trees + 2), True
        yield beside(0, snug), True
        # Where latency counts the bound rules out fewer counts, so each must cost less.
        if network.tree_hops * network.latency < SHALLOW * network.lower_bound(self.size, devices):
            yield beside(0, snug), False
            yield beside(trees, 2), False
            for full in range(max(1, trees - 2), trees):
                yield beside(full, snug - full), True

    def _designs(self, devices: int) -> list[Design]:
        if self._drafts[0] != devices:
            network = self.network
            trees, extra = divmod(devices, network.tree_devices)
            wirings = [] if extra else [wiring.conventional(network, trees)]
            wirings += filter(None, [wiring.bridged(network, devices)])
            if devices < network.conventional_devices and (self._exact or not wirings):
                recipes = dict.fromkeys(self._recipes(devices))
                wirings += filter(None, (wiring.clustered(network, *each) for each in recipes))
            self._drafts = devices, [Design(network, each, self._exact) for each in wirings]
        return self._drafts[1]

    def _loses(self, design: Design, devices: int) -> bool:
        """Whether the conventional approach with these devices is faster at some size."""
        return any(
            design.best(size).seconds > ROUNDING * self.network.conventional(size, devices)
            for size in self.sizes
        )

    def _winner(self, devices: int) -> tuple[Design, Plan]:
        if devices not in self._winners:
            floor, best, seconds = self._floor(devices), None, math.inf
            for design in sorted(self._designs(devices), key=lambda d: d.best(self.size).seconds):
                if best and (design.bound(self.size) >= seconds or seconds <= CLOSE * floor):
                    continue
                design.search(self.size)
                if design.best(self.size).seconds < seconds and not self._loses(design, devices):
                    best, seconds = design, design.best(self.size).seconds
            best = best or min(self._designs(devices), key=lambda d: d.best(self.size).seconds)
            best.polish(self.size)
            self._winners[devices] = best, best.best(self.size)
        return self._winners[devices]

    def _floor(self, devices: int) -> float:
        if devices not in self._floors:
            self._floors[devices] = min(
                (each.bound(self.size) for each in self._designs(devices)), default=math.inf
            )
        return self._floors[devices]

    def _choose(self, devices: int) -> tuple[Design, Plan]:
        network = self.network
        if not network.connects(devices):
            raise Refusal(
                f"{network.workers} workers with one port each cannot be connected with "
                f"{devices or 'no'} aggregation device{'s' * (devices != 1)}: give them two ports, "
                f"or at least {network.tree_devices} devices of {network.device_ports} ports"
            )
        best: tuple[Design, Plan] | None = None
        tried, to_beat = [], math.inf
        for rung in reversed([rung for rung in self.rungs() if rung <= devices]):
            hops = network.fewest_hops(rung)
            if network.seconds(self.size, network.most_rate(rung), hops) * ROUNDING >= to_beat:
                break
            if self._floor(rung) * ROUNDING < to_beat:
                design, plan = self._winner(rung)
                if plan.seconds < to_beat and not self._loses(design, devices):
                    best, to_beat = (design, plan), plan.seconds
                tried.append((design, plan))
        # If every wiring loses at some size, the largest size alone decides.
        return best or min(tried, key=lambda each: each[1].seconds)

    def plan(self, devices: int) -> Plan:
        """The plan that uses at most this many devices."""
        return self._choose(devices)[1]

    def retimed(self, devices: int, sizes: Sequence[float]) -> list[Plan]:
        """That plan's wiring at other sizes, each with the trees that suit it."""
        design, plan = self._choose(devices)
        # A copy, so that what is found here cannot sway later plans.
        design = replace(design, found=[*design.found], searches={**design.searches})
        for size in sizes:
            design.search(size)
        return [plan if size == self.size else design.best(size) for size in sizes]

    def fewest_devices(self, target: float, counts: range) -> int | None:
        """The first of `counts` whose plan meets a time."""
        useful = [count for count in sorted({counts[0], *self.rungs()}) if count in counts]

        def meets(count: int) -> bool:
            if not self.network.connects(count):
                return False
            possible = self.network.lower_bound(self.size, count) <= target * ROUNDING
            return possible and self.plan(count).seconds <= target * ROUNDING

        first = bisect.bisect_left(useful, True, key=meets)
        return useful[first] if first < len(useful) else None
