"""A discrete-event, flow-level simulator that times a schedule on a topology.

A transfer first waits for its route's latency, and then becomes a flow. Concurrent flows share
links max-min fairly. Simultaneous events are handled as one array, so a symmetric schedule costs a
few events per step, however many ranks it has.
"""

import heapq
import itertools
from functools import lru_cache

import numpy as np

from graphmill.engines.collectives.arrays import Floats, Ints
from graphmill.engines.collectives.simulate.routing import Router, csr_entries
from graphmill.engines.collectives.simulate.schedule import Dependencies, Schedule

TIME_TOLERANCE = 1e-11


class Simulation:
    """A schedule with its routes, to be timed at any size."""

    def __init__(self, schedule: Schedule, router: Router) -> None:
        self.schedule, self._bandwidth = schedule, router.bandwidth
        ends = schedule.transfers["source"].astype(np.int64) * router.nodes
        pairs, self._pair = np.unique(ends + schedule.transfers["target"], return_inverse=True)
        self._routes, self._latency = router.routes(*np.divmod(pairs, router.nodes))
        self._starts = self._routes.indptr.astype(np.int64)
        # Rounded, so that equal chunks have equal weights and their rates hit the cache.
        weights = schedule.shares.astype(np.float32).clip(1e-30)
        self._weights = weights if schedule.shared_by_size else np.ones_like(weights)
        self._rates = lru_cache(maxsize=256)(self._fair_rates)

    def _fair_rates(self, pair_bytes: bytes, weight_bytes: bytes) -> Floats:
        """Max-min fair rates by progressive filling. A flow that uses no link has rate infinity."""
        weights = np.frombuffer(weight_bytes, np.float32).astype(np.float64)
        flow, entries = csr_entries(self._starts, np.frombuffer(pair_bytes, np.int64))
        arcs, arc = np.unique(self._routes.indices[entries], return_inverse=True)
        demand, capacity = self._routes.data[entries] * weights[flow], self._bandwidth[arcs]
        levels = np.full(len(weights), np.inf)
        while len(flow):
            fair_share = capacity[arc] / np.bincount(arc, demand)[arc]
            levels[flow] = np.inf
            np.minimum.at(levels, flow, fair_share)
            # A link is saturated once none of its flows has a tighter bottleneck elsewhere.
            slack = np.zeros(len(arcs), np.bool_)
            slack[arc[levels[flow] < fair_share * (1 - TIME_TOLERANCE)]] = True
            frozen = np.zeros(len(weights), np.bool_)
            frozen[flow[~slack[arc]]] = True
            done = frozen[flow]
            capacity = capacity - np.bincount(arc[done], (demand * levels[flow])[done], len(arcs))
            flow, arc, demand = flow[~done], arc[~done], demand[~done]
        return np.asarray(levels * weights)

    def finish_times(self, size: float) -> Floats:
        """When each transfer has arrived, for a message of `size` bytes."""
        needs, follows = self.schedule.needs, self.schedule.follows
        unmet, blockers = needs.in_degrees(), follows.in_degrees() + 1
        finish = np.full(len(unmet), np.nan)
        in_flight: list[tuple[float, int, Ints]] = []
        serial = itertools.count()
        now, ready = 0.0, np.flatnonzero(unmet == 0)
        active, remaining = np.zeros(0, np.int64), np.zeros(0)
        unblocked = [active]
        while len(ready) or in_flight or len(active) or len(unblocked[0]):
            delays = self._latency[self._pair[ready]]
            for delay in np.unique(delays).tolist():
                heapq.heappush(in_flight, (now + delay, next(serial), ready[delays == delay]))
            while in_flight and in_flight[0][0] <= now * (1 + TIME_TOLERANCE):
                arrived = heapq.heappop(in_flight)[2]
                blockers[arrived] -= 1
                unblocked.append(arrived[blockers[arrived] == 0])
            started = np.concatenate(unblocked)
            active = np.concatenate([active, started])
            remaining = np.concatenate([remaining, self.schedule.shares[started] * size])

            rates = self._rates(self._pair[active].tobytes(), self._weights[active].tobytes())
            durations = remaining / rates
            next_arrival = in_flight[0][0] - now if in_flight else np.inf
            step = min(durations.min(initial=np.inf), next_arrival)
            if step == np.inf:
                break
            now += step
            continues = durations > step + now * TIME_TOLERANCE
            ended, active = active[~continues], active[continues]
            remaining = remaining[continues] - rates[continues] * step
            finish[ended] = now
            ready, unblocked = _release(needs, unmet, ended), [_release(follows, blockers, ended)]
        if np.isnan(finish).any():
            raise ValueError("the schedule deadlocks: its transfers wait for each other")
        return finish

    def seconds(self, size: float) -> float:
        return float(self.finish_times(size).max())

    def seconds_in_rounds(self, size: float) -> float:
        """An estimate for pipelines with too many events: all chunks advance together.

        A round lasts as long as its busiest link needs. Latency overlaps later chunks, so it
        counts once, along the longest chain of transfers that need each other.
        """
        needs, follows, shares = self.schedule.needs, self.schedule.follows, self.schedule.shares
        waits, delay = needs.in_degrees() + follows.in_degrees(), np.zeros(len(shares))
        ready, busy = np.flatnonzero(waits == 0), 0.0
        while len(ready):
            # Empty transfers go first, so that they add no round.
            is_empty = shares[ready] == 0
            goes = is_empty if is_empty.any() else ~is_empty
            now, held = ready[goes], ready[~goes]
            loads = (shares[now] * size) @ self._routes[self._pair[now]]
            busy += float((loads / self._bandwidth).max())
            delay[now] += self._latency[self._pair[now]]
            owner, entries = csr_entries(needs.starts, now)
            np.maximum.at(delay, needs.successors[entries], delay[now[owner]])
            released = _release(needs, waits, now), _release(follows, waits, now)
            ready = np.concatenate([held, *released])
        return busy + float(delay.max())


def _release(dependencies: Dependencies, waits: Ints, ended: Ints) -> Ints:
    """The transfers whose last dependency has just ended."""
    successors = dependencies.successors[csr_entries(dependencies.starts, ended)[1]]
    np.subtract.at(waits, successors, 1)
    return np.unique(successors[waits[successors] == 0])
