"""Time a schedule on a topology, from one event to the next.

A transfer waits out its route's latency, then flows. Transfers that flow together share links
max-min fairly. Events at the same instant are handled as one array, so a symmetric schedule costs
a few events a step, however many ranks it has.
"""

import heapq
import itertools
from functools import lru_cache

import numpy as np

from graphmill.engines.collectives.arrays import Floats, Ints
from graphmill.engines.collectives.routing import Router, ragged
from graphmill.engines.collectives.schedule import Order, Schedule

SAME_INSTANT = 1e-11


class Simulation:
    """A schedule with its routes, to be timed at any size."""

    def __init__(self, schedule: Schedule, router: Router) -> None:
        self.schedule, self._bandwidth = schedule, router.bandwidth
        ends = schedule.transfers["source"].astype(np.int64) * router.nodes
        pairs, self._pair = np.unique(ends + schedule.transfers["target"], return_inverse=True)
        self._routes, self._latency = router.routes(*np.divmod(pairs, router.nodes))
        self._starts = self._routes.indptr.astype(np.int64)
        # Rounded, so that equal chunks have equal weights and their rates are remembered.
        weights = schedule.shares.astype(np.float32).clip(1e-30)
        self._weights = weights if schedule.shared_by_size else np.ones_like(weights)
        self._rates = lru_cache(maxsize=256)(self._fair_rates)

    def _fair_rates(self, pair_bytes: bytes, weight_bytes: bytes) -> Floats:
        """Fill links until each flow has one that is full; a flow with no link never waits."""
        weights = np.frombuffer(weight_bytes, np.float32).astype(np.float64)
        flow, entries = ragged(self._starts, np.frombuffer(pair_bytes, np.int64))
        arcs, arc = np.unique(self._routes.indices[entries], return_inverse=True)
        demand, spare = self._routes.data[entries] * weights[flow], self._bandwidth[arcs]
        levels = np.full(len(weights), np.inf)
        while len(flow):
            offer = spare[arc] / np.bincount(arc, demand)[arc]
            levels[flow] = np.inf
            np.minimum.at(levels, flow, offer)
            # A link is full once none of its flows is held back harder elsewhere.
            slack = np.zeros(len(arcs), np.bool_)
            slack[arc[levels[flow] < offer * (1 - SAME_INSTANT)]] = True
            settled = np.zeros(len(weights), np.bool_)
            settled[flow[~slack[arc]]] = True
            done = settled[flow]
            spare = spare - np.bincount(arc[done], (demand * levels[flow])[done], len(arcs))
            flow, arc, demand = flow[~done], arc[~done], demand[~done]
        return np.asarray(levels * weights)

    def finishes(self, size: float) -> Floats:
        """When each transfer has arrived, for a message of `size` bytes."""
        needs, follows = self.schedule.needs, self.schedule.follows
        unmet, gates = needs.waits(), follows.waits() + 1
        finish = np.full(len(unmet), np.nan)
        in_flight: list[tuple[float, int, Ints]] = []
        serial = itertools.count()
        now, ready = 0.0, np.flatnonzero(unmet == 0)
        flowing, left = np.zeros(0, np.int64), np.zeros(0)
        opened = [flowing]
        while len(ready) or in_flight or len(flowing) or len(opened[0]):
            delays = self._latency[self._pair[ready]]
            for delay in np.unique(delays).tolist():
                heapq.heappush(in_flight, (now + delay, next(serial), ready[delays == delay]))
            while in_flight and in_flight[0][0] <= now * (1 + SAME_INSTANT):
                landed = heapq.heappop(in_flight)[2]
                gates[landed] -= 1
                opened.append(landed[gates[landed] == 0])
            fresh = np.concatenate(opened)
            flowing = np.concatenate([flowing, fresh])
            left = np.concatenate([left, self.schedule.shares[fresh] * size])

            rates = self._rates(self._pair[flowing].tobytes(), self._weights[flowing].tobytes())
            takes = left / rates
            step = min(takes.min(initial=np.inf), in_flight[0][0] - now if in_flight else np.inf)
            if step == np.inf:
                break
            now += step
            going = takes > step + now * SAME_INSTANT
            ended, flowing = flowing[~going], flowing[going]
            left = left[going] - rates[going] * step
            finish[ended] = now
            ready, opened = _release(needs, unmet, ended), [_release(follows, gates, ended)]
        if np.isnan(finish).any():
            raise ValueError("the schedule deadlocks: its transfers wait for each other")
        return finish

    def seconds(self, size: float) -> float:
        return float(self.finishes(size).max())

    def seconds_in_rounds(self, size: float) -> float:
        """An estimate for pipelines with too many events: all chunks advance together.

        A round lasts as long as its busiest link needs. Latency overlaps later chunks, so it
        counts once, along the longest chain of transfers that need each other.
        """
        needs, follows, shares = self.schedule.needs, self.schedule.follows, self.schedule.shares
        waits, delay = needs.waits() + follows.waits(), np.zeros(len(shares))
        ready, busy = np.flatnonzero(waits == 0), 0.0
        while len(ready):
            # What carries nothing takes no round of its own.
            is_empty = shares[ready] == 0
            now, held = (
                (ready[is_empty], ready[~is_empty]) if is_empty.any() else (ready, ready[:0])
            )
            loads = (shares[now] * size) @ self._routes[self._pair[now]]
            busy += float((loads / self._bandwidth).max())
            delay[now] += self._latency[self._pair[now]]
            owner, entries = ragged(needs.starts, now)
            np.maximum.at(delay, needs.later[entries], delay[now[owner]])
            ready = np.concatenate(
                [held, _release(needs, waits, now), _release(follows, waits, now)]
            )
        return busy + float(delay.max())


def _release(order: Order, waits: Ints, ended: Ints) -> Ints:
    """The transfers for which the last wait has just ended."""
    later = order.later[ragged(order.starts, ended)[1]]
    np.subtract.at(waits, later, 1)
    return np.unique(later[waits[later] == 0])
