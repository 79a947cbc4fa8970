"""Choose the wiring and the trees of a direct-connect network.

Each device count in a fixed list has one best wiring, which depends on that count alone. The plan
for m devices is the best of those at or below m, so more devices never give a slower plan,
whichever counts are asked for and in whatever order. Counts whose bound cannot win are skipped.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

from graphmill.engines.collectives.direct_connect import wiring
from graphmill.engines.collectives.direct_connect.candidate import (
    LATENCY_BOUND,
    NEAR_BOUND,
    AllreducePlan,
    Candidate,
)
from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.errors import Refusal

# Up to this many worker ports, trees are weighted by linear program and more wirings are tried.
MAX_EXACT_PORTS = 640
# How many device counts are tried per full tree, up to that size and beyond it.
EXACT_COUNTS, APPROXIMATE_COUNTS = 16, 8
ROUNDING = 1 + 1e-9


def _split(devices: int, clusters: int) -> tuple[int, ...]:
    clusters = min(devices, max(1, clusters))
    return tuple(devices // clusters + (i < devices % clusters) for i in range(clusters))


class Planner:
    """Optimises for the largest of `sizes`, and tries not to lose to the baseline at any."""

    def __init__(self, network: DirectConnect, sizes: Sequence[float]) -> None:
        self.network, self.sizes, self.size = network, sorted(sizes), max(sizes)
        self._exact = network.workers * network.ports <= MAX_EXACT_PORTS
        # Candidates take much memory, so only the latest count's are kept.
        self._candidates = lru_cache(maxsize=1)(self._make_candidates)
        self._lower_bound = cache(self._find_lower_bound)
        self._best_candidate = cache(self._find_best_candidate)

    def candidate_counts(self) -> list[int]:
        """The device counts that are tried: every one, unless a full tree is large."""
        per_tree = self.network.tree_devices
        step = math.ceil(per_tree / (EXACT_COUNTS if self._exact else APPROXIMATE_COUNTS))
        counts = {*(1 << bit for bit in range(step.bit_length())), per_tree * self.network.ports}
        for trees in range(self.network.ports):
            # With one port left over, more devices gain little on a large network.
            is_coarse = not self._exact and trees == self.network.ports - 1
            stride = 4 * step if is_coarse else step
            counts.update(range(trees * per_tree, (trees + 1) * per_tree, stride))
        return sorted(count for count in counts if self.network.connects(count))

    def _cluster_shapes(self, devices: int) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Cluster sizes worth trying, and whether to scatter their workers."""
        network, per_tree = self.network, self.network.tree_devices
        trees = network.full_trees(devices)
        # With this many clusters the devices' outer ports match the workers' ports. That matters
        # with many devices, since one cable between two workers caps the rate at d − 1/2.
        matching = (network.workers * network.ports - devices * (network.device_ports - 2)) // 2

        def cluster_sizes(full: int, clusters: int) -> tuple[int, ...]:
            return (per_tree,) * full + _split(devices - full * per_tree, clusters)

        yield cluster_sizes(trees, 1), True
        if not self._exact:
            return
        yield cluster_sizes(0, 2 * trees + 2), True
        yield cluster_sizes(0, matching), True
        # When latency matters the bound prunes fewer counts, so each gets fewer shapes.
        latency = network.tree_hops * network.latency
        if latency < LATENCY_BOUND * network.lower_bound(self.size, devices):
            yield cluster_sizes(0, matching), False
            yield cluster_sizes(trees, 2), False
            for full in range(max(1, trees - 2), trees):
                yield cluster_sizes(full, matching - full), True

    def _make_candidates(self, devices: int) -> list[Candidate]:
        network = self.network
        trees, extra = divmod(devices, network.tree_devices)
        wirings = [] if extra else [wiring.conventional(network, trees)]
        wirings += filter(None, [wiring.bridged(network, devices)])
        if devices < network.conventional_devices and (self._exact or not wirings):
            shapes = dict.fromkeys(self._cluster_shapes(devices))
            wirings += filter(None, (wiring.clustered(network, *shape) for shape in shapes))
        return [Candidate(network, each, self._exact) for each in wirings]

    def _loses_to_baseline(self, candidate: Candidate, devices: int) -> bool:
        """Whether the conventional approach with these devices is faster at some size."""
        return any(
            candidate.best(size).seconds > ROUNDING * self.network.conventional(size, devices)
            for size in self.sizes
        )

    def _find_best_candidate(self, devices: int) -> tuple[Candidate, AllreducePlan]:
        def time_of(candidate: Candidate) -> float:
            return candidate.best(self.size).seconds

        bound, best, seconds = self._lower_bound(devices), None, math.inf
        for candidate in sorted(self._candidates(devices), key=time_of):
            if best and (candidate.bound(self.size) >= seconds or seconds <= NEAR_BOUND * bound):
                continue
            candidate.search(self.size)
            if time_of(candidate) < seconds and not self._loses_to_baseline(candidate, devices):
                best, seconds = candidate, time_of(candidate)
        best = best or min(self._candidates(devices), key=time_of)
        best.refine(self.size)
        return best, best.best(self.size)

    def _find_lower_bound(self, devices: int) -> float:
        return min((each.bound(self.size) for each in self._candidates(devices)), default=math.inf)

    def _choose(self, devices: int) -> tuple[Candidate, AllreducePlan]:
        network = self.network
        if not network.connects(devices):
            noun = "device" if devices == 1 else "devices"
            raise Refusal(
                f"{network.workers} workers with one port each cannot be connected with "
                f"{devices or 'no'} aggregation {noun}: give them two ports, "
                f"or at least {network.tree_devices} devices of {network.device_ports} ports"
            )
        best: tuple[Candidate, AllreducePlan] | None = None
        tried, best_seconds = [], math.inf
        for count in reversed([count for count in self.candidate_counts() if count <= devices]):
            hops = network.min_hops(count)
            if network.seconds(self.size, network.max_rate(count), hops) * ROUNDING >= best_seconds:
                break
            if self._lower_bound(count) * ROUNDING < best_seconds:
                candidate, plan = self._best_candidate(count)
                if plan.seconds < best_seconds and not self._loses_to_baseline(candidate, devices):
                    best, best_seconds = (candidate, plan), plan.seconds
                tried.append((candidate, plan))
        # If every wiring loses at some size, the largest size alone decides.
        return best or min(tried, key=lambda each: each[1].seconds)

    def plan(self, devices: int) -> AllreducePlan:
        """The plan that uses at most this many devices."""
        return self._choose(devices)[1]

    def plans_for_sizes(self, devices: int, sizes: Sequence[float]) -> list[AllreducePlan]:
        """That plan's wiring at other sizes, each with the trees that suit it."""
        chosen, plan = self._choose(devices)
        # A copy, so that what is found here cannot affect later plans.
        candidate = replace(chosen, packings=[*chosen.packings], searches={**chosen.searches})
        for size in sizes:
            candidate.search(size)
        return [plan if size == self.size else candidate.best(size) for size in sizes]

    def min_devices(self, target: float, counts: range) -> int | None:
        """The first of `counts` whose plan meets a time."""
        useful = sorted({counts[0], *(n for n in self.candidate_counts() if n in counts)})

        def meets(count: int) -> bool:
            if not self.network.connects(count):
                return False
            possible = self.network.lower_bound(self.size, count) <= target * ROUNDING
            return possible and self.plan(count).seconds <= target * ROUNDING

        first = bisect.bisect_left(useful, True, key=meets)
        return useful[first] if first < len(useful) else None
