"""What every form of the sparse product has in common.

A product gives each vertex the sum, over its in-arcs, of the source's value times the arc's weight.
Values may be float32, but sums are float64: a hub adds millions of terms. Each kernel hands its
sums to `deliver` while they are still in cache, so PageRank's update costs no pass of its own.
"""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal.instructions import reducing_kernel

Blocking = Literal["none", "tocab-pull", "tocab-push", "bins"]
Values = NDArray[np.floating[Any]]


class RankUpdate(NamedTuple):
    """Turns sums into PageRank's next shares (see `pagerank.Walk`).

    Task t adds its change in rank to `totals[t, 0]`, and its dangling rank to `totals[t, 1]`. A row
    for each task keeps the result the same however the threads interleave.
    """

    shares: Values
    divisors: Values
    restart: NDArray[np.float64]
    damping: float
    inflow: float
    totals: NDArray[np.float64]


class Product(Protocol):
    blocking: Blocking
    block_vertices: int
    tasks: int
    # The layout and its working buffers, without the graph that it was built from.
    nbytes: int

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        """Write the sums to `out`, or with `update` the next shares."""


@reducing_kernel
def deliver(
    sums: NDArray[np.float64],
    first: int,
    count: int,
    task: int,
    out: Values,
    update: RankUpdate | None,
) -> None:
    """Finish the vertices from `first` on, whose sums are `sums[:count]`."""
    results = out[first : first + count]
    if update is None:
        for i in range(count):
            results[i] = sums[i]
        return
    shares, divisors = update.shares[first:], update.divisors[first:]
    restart = update.restart[first:]
    damping, inflow = update.damping, update.inflow
    personalised = len(update.restart) > 0
    change = dangling = 0.0
    for i in range(count):
        rank = damping * sums[i] + (inflow * restart[i] if personalised else inflow)
        divisor = np.float64(abs(divisors[i]))
        old = shares[i]
        dangles = divisors[i] < 0
        results[i] = rank / divisor
        change += np.float64(abs(results[i] - old)) * divisor
        dangling += rank if dangles else 0.0
    update.totals[task, 0] += change
    update.totals[task, 1] += dangling
