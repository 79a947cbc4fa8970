"""One candidate wiring, and the search for the trees that suit each message size on it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from graphmill.engines.collectives.arrays import Indices
from graphmill.engines.collectives.direct_connect import packing
from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.collectives.direct_connect.packing import Packing
from graphmill.engines.collectives.direct_connect.wiring import Wiring

if TYPE_CHECKING:
    from graphmill.engines.collectives.direct_connect.search import TreeSearch

# Rounds of search, with tree weights from a linear program and with approximate ones.
EXACT_ROUNDS, APPROXIMATE_ROUNDS = 200, 400
# A search stops once it is this close to its bound.
NEAR_BOUND = 1.003
# From this ratio of latency to transfer time, depth matters more than the last of the bandwidth.
LATENCY_BOUND = 0.05
# The penalty on a tree's depth, from each such ratio up.
DEPTH_PRICES = ((0.5, 1.0), (LATENCY_BOUND, 0.3), (0.001, 0.03), (0.0, 0.0))


@dataclass(frozen=True)
class AllreducePlan:
    """A wiring, with the trees to use on it at the size for which it was chosen."""

    wiring: Wiring
    packing: Packing
    seconds: float


@dataclass(eq=False)
class Candidate:
    """A wiring, and every packing found on it."""

    network: DirectConnect
    wiring: Wiring
    exact: bool
    packings: list[Packing] = field(default_factory=list)
    searches: dict[float, TreeSearch] = field(default_factory=dict)

    @cached_property
    def _shallowest(self) -> tuple[Indices, Packing]:
        return packing.shallowest(self.wiring)

    @cached_property
    def _closed_form(self) -> list[Packing]:
        return [*packing.closed_form(self.wiring), self._shallowest[1]]

    def _time(self, trees: Packing, size: float) -> float:
        return self.network.seconds(size, trees.rate, trees.hops)

    def best(self, size: float) -> AllreducePlan:
        trees = min([*self._closed_form, *self.packings], key=lambda each: self._time(each, size))
        return AllreducePlan(self.wiring, trees, self._time(trees, size))

    def bound(self, size: float) -> float:
        return self.network.seconds(size, self.wiring.max_rate, self._shallowest[1].hops)

    def _latency_ratio(self, size: float) -> float:
        transfer = self.network.seconds(size, self.wiring.max_rate, 0)
        return self._shallowest[1].hops * self.network.latency / transfer

    def _depth_price(self, size: float) -> float:
        ratio = self._latency_ratio(size)
        return next(price for min_ratio, price in DEPTH_PRICES if ratio >= min_ratio)

    def _is_latency_bound(self, size: float) -> bool:
        return self._latency_ratio(size) >= LATENCY_BOUND

    def _is_near_bound(self, size: float) -> bool:
        return self.best(size).seconds <= NEAR_BOUND * self.bound(size)

    def _add_packings(self, search: TreeSearch, size: float, depths: list[int]) -> None:
        """Allow ever deeper trees, until their latency costs more than their bandwidth gives."""
        previous = math.inf
        for hops in depths:
            if self.network.seconds(size, self.wiring.max_rate, hops) >= self.best(size).seconds:
                return
            self.packings.append(trees := search.solve_weights(hops))
            # At a low rate a worse time only means that few trees are this shallow, so go on.
            if self._time(trees, size) > previous and trees.rate > 0.8 * self.wiring.max_rate:
                return
            previous = self._time(trees, size)

    def search(self, size: float) -> None:
        """Look for trees that suit a size, unless a known packing is already near the bound."""
        price = self._depth_price(size)
        if price in self.searches or self._is_near_bound(size):
            return
        # Imported here because SciPy's optimisers take longer to load than most plans take to make.
        from graphmill.engines.collectives.direct_connect.search import TreeSearch

        roots = self._shallowest[0]
        search = self.searches[price] = TreeSearch(self.wiring, roots, price, self.exact)
        search.multiplicative_weights(EXACT_ROUNDS if self.exact else APPROXIMATE_ROUNDS)
        depths = search.depths()
        self._add_packings(search, size, depths if self._is_latency_bound(size) else depths[-1:])

    def refine(self, size: float) -> None:
        """Search further on the winning wiring, at sizes that are bandwidth-bound."""
        search = self.searches.get(self._depth_price(size))
        if not search or self._is_near_bound(size) or self._is_latency_bound(size):
            return
        if self.exact:
            self.packings.append(search.generate_columns())
        if search.depth_price:
            depths = search.depths()
            self._add_packings(search, size, depths[len(depths) // 4 : -1 : 2])
