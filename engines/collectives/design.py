"""One wiring, and the search for the trees that suit each message size on it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from graphmill.engines.collectives import packing
from graphmill.engines.collectives.arrays import Indices
from graphmill.engines.collectives.direct import DirectConnect
from graphmill.engines.collectives.packing import Packing
from graphmill.engines.collectives.wiring import Wiring

if TYPE_CHECKING:
    from graphmill.engines.collectives.search import Search

# Rounds of search, where a linear program weighs the trees and where none can.
EXACT_ROUNDS, APPROXIMATE_ROUNDS = 200, 400
# A search stops once it is this close to its bound.
CLOSE = 1.003
# From this ratio of latency to transfer time, depth matters more than the last of the bandwidth.
SHALLOW = 0.05
# The price of depth, for each least such ratio.
DEPTH_PRICES = ((0.5, 1.0), (SHALLOW, 0.3), (0.001, 0.03), (0.0, 0.0))


@dataclass(frozen=True)
class Plan:
    """A wiring, with the trees to use on it at the size for which it was chosen."""

    wiring: Wiring
    packing: Packing
    seconds: float


@dataclass(eq=False)
class Design:
    """A wiring, and every packing found on it."""

    network: DirectConnect
    wiring: Wiring
    exact: bool
    found: list[Packing] = field(default_factory=list)
    searches: dict[float, Search] = field(default_factory=dict)

    @cached_property
    def _shallowest(self) -> tuple[Indices, Packing]:
        return packing.shallowest(self.wiring)

    @cached_property
    def _evident(self) -> list[Packing]:
        return [*packing.evident(self.wiring), self._shallowest[1]]

    def _time(self, trees: Packing, size: float) -> float:
        return self.network.seconds(size, trees.rate, trees.hops)

    def best(self, size: float) -> Plan:
        trees = min([*self._evident, *self.found], key=lambda each: self._time(each, size))
        return Plan(self.wiring, trees, self._time(trees, size))

    def bound(self, size: float) -> float:
        return self.network.seconds(size, self.wiring.most_rate, self._shallowest[1].hops)

    def _latency_ratio(self, size: float) -> float:
        transfer = self.network.seconds(size, self.wiring.most_rate, 0)
        return self._shallowest[1].hops * self.network.latency / transfer

    def _depth_price(self, size: float) -> float:
        return next(price for least, price in DEPTH_PRICES if self._latency_ratio(size) >= least)

    def _is_close(self, size: float) -> bool:
        return self.best(size).seconds <= CLOSE * self.bound(size)

    def _deepen(self, search: Search, size: float, depths: list[int]) -> None:
        """Allow ever deeper trees, until their latency costs more than their bandwidth gives."""
        previous = math.inf
        for hops in depths:
            if self.network.seconds(size, self.wiring.most_rate, hops) >= self.best(size).seconds:
                return
            self.found.append(trees := search.weigh(hops))
            # A rate that has hardly left that of one tree says only that few trees are so shallow.
            if self._time(trees, size) > previous and trees.rate > 0.8 * self.wiring.most_rate:
                return
            previous = self._time(trees, size)

    def search(self, size: float) -> None:
        """Look for trees that suit a size, unless the evident ones can hardly be beaten."""
        price = self._depth_price(size)
        if price in self.searches or self._is_close(size):
            return
        # Imported here because Numba takes longer to start than most plans take to make.
        from graphmill.engines.collectives.search import Search

        search = self.searches[price] = Search(self.wiring, self._shallowest[0], price, self.exact)
        search.explore(EXACT_ROUNDS if self.exact else APPROXIMATE_ROUNDS)
        is_shallow = self._latency_ratio(size) >= SHALLOW
        self._deepen(search, size, search.depths()[0 if is_shallow else -1 :])

    def polish(self, size: float) -> None:
        """Spend more on the wiring that has won, where bandwidth decides."""
        search = self.searches.get(self._depth_price(size))
        if not search or self._is_close(size) or self._latency_ratio(size) >= SHALLOW:
            return
        if self.exact:
            self.found.append(search.improve())
        if search.depth_price:
            depths = search.depths()
            self._deepen(search, size, depths[len(depths) // 4 : -1 : 2])
