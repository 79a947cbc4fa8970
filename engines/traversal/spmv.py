"""The interface of the sparse matrix-vector products (SpMV), blocked or not.

An SpMV gives each vertex the sum, over its in-arcs, of the source's value times the arc's weight.
Values may be float32, but sums are float64: a hub adds millions of terms. Each kernel hands its
sums to `apply_sums` while they are still in cache, so PageRank's update needs no separate pass.
"""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal.intrinsics import reducing_kernel

Blocking = Literal["none", "tocab-pull", "tocab-push", "bins"]
Values = NDArray[np.floating[Any]]


class RankUpdate(NamedTuple):
    """Turns sums into PageRank's next contributions (see `pagerank.PageRankProblem`).

    Task t adds its change in rank to `totals[t, 0]`, and its dangling rank to `totals[t, 1]`. A row
    for each task keeps the result the same however the threads interleave.
    """

    contribs: Values
    out_weights: Values
    restart: NDArray[np.float64]
    damping: float
    base_rank: float
    totals: NDArray[np.float64]


class SpMV(Protocol):
    blocking: Blocking
    block_vertices: int
    tasks: int

    def multiply(self, values: Values, out: Values, update: RankUpdate | None = None) -> None:
        """Write the sums to `out`, or with `update` the next contributions."""


@reducing_kernel
def apply_sums(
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
    contribs, out_weights = update.contribs[first:], update.out_weights[first:]
    restart = update.restart[first:]
    damping, base_rank = update.damping, update.base_rank
    personalised = len(update.restart) > 0
    change = dangling = 0.0
    for i in range(count):
        rank = damping * sums[i] + (base_rank * restart[i] if personalised else base_rank)
        out_weight = np.float64(abs(out_weights[i]))
        old = contribs[i]
        is_dangling = out_weights[i] < 0
        results[i] = rank / out_weight
        change += np.float64(abs(results[i] - old)) * out_weight
        dangling += rank if is_dangling else 0.0
    update.totals[task, 0] += change
    update.totals[task, 1] += dangling
