"""The items' embedding table, sharded over the ranks and tiered within each.

Item i lives on rank i modulo the number of ranks, which spreads the hot rows evenly. A step reads
only the rows that its batch names. They are requested a step ahead, so that the slow tier is read
while the step before computes. Rows have unit length, and are trained by row-wise Adagrad.
"""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn import kernels
from graphmill.engines.gnn.ops import random_key
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.gnn.tiers import Slots, TieredRows
from graphmill.engines.threads import POOL

_BLOCK_BYTES = 4 << 20
# About the distance that a row moves in its first step.
_LEARNING_RATE = 0.6
# Keeps a row that is only a distant negative from taking a full first step.
_INITIAL_SUM = 1e-3


@dataclass(frozen=True)
class Route:
    """How one step's rows travel between the ranks that need them and those that hold them."""

    order: Tensor
    """Sorts the requested items by the rank that holds them."""
    requested: list[int]
    served: list[int]
    copies: Tensor
    """For each row that is served, its place among the distinct ones."""


@dataclass
class Lookup:
    slots: Slots
    """The distinct rows of this rank's that any rank has requested."""
    route: Route | None
    ahead: Future[Tensor] | None
    rows: Tensor | None = None


class ShardedTable:
    """One rank's rows. `request`, `fetch` and `update` are collectives."""

    def __init__(
        self,
        heat: NDArray[np.float64],
        dim: int,
        cache: float,
        seed: int,
        comm: Communicator,
        spill_dir: str | None = None,
    ) -> None:
        """`heat` is how often each item's row is expected to be read."""
        self.dim, self.comm = dim, comm
        heat = heat[comm.rank :: comm.world_size]
        hot = np.zeros(len(heat), np.bool_)
        hot[np.argsort(-heat, kind="stable")[: int(cache * len(heat))]] = True
        self._has_slow_tier = not hot.all()
        self.rows = TieredRows(hot, dim, comm.device, spill_dir)
        self.adagrad_sums = torch.full((len(hot),), _INITIAL_SUM, device=comm.device)
        self.reads = np.zeros(len(hot), np.int64)
        self.counts = TierCounts()
        for slots in self.spans():
            initial = np.empty((len(slots), dim), np.float32)
            kernels.fill_rows(initial, slots * comm.world_size + comm.rank, *random_key(seed, dim))
            self.rows.write(slots, _to_unit_length(torch.from_numpy(initial)))

    def spans(self) -> Iterator[Slots]:
        """All of this rank's slots, a few megabytes of rows at a time."""
        count, step = len(self.reads), max(1, _BLOCK_BYTES // (4 * self.dim))
        return (np.arange(first, min(first + step, count)) for first in range(0, count, step))

    def request(self, items: Slots) -> Lookup:
        """Ask for the rows of distinct items. Their holders start to read the slow tier."""
        slots, route = (items, None) if self.comm.world_size == 1 else self._route(items)
        self.reads[slots] += 1
        ahead = POOL.submit(self.rows.read, slots, self.counts) if self._has_slow_tier else None
        return Lookup(slots, route, ahead)

    def fetch(self, lookup: Lookup) -> Tensor:
        """The rows, in the order in which they were requested."""
        rows, route = self._own_rows(lookup), lookup.route
        if route is None:
            return self.comm.all_to_all(rows, [len(rows)], [len(rows)], "embedding rows")
        served = rows.index_select(0, route.copies)
        arrived = self.comm.all_to_all(served, route.served, route.requested, "embedding rows")
        return torch.empty_like(arrived).index_copy_(0, route.order, arrived)

    def update(self, lookup: Lookup, grads: Tensor, following: Lookup | None) -> None:
        """Step along the sphere, against the sum of every rank's gradients for the fetched rows."""
        rows, route, name = self._own_rows(lookup), lookup.route, "embedding gradients"
        if route is None:
            grads = self.comm.all_to_all(grads, [len(grads)], [len(grads)], name)
        else:
            sent = grads.index_select(0, route.order)
            arrived = self.comm.all_to_all(sent, route.requested, route.served, name)
            grads = torch.zeros_like(rows).index_add_(0, route.copies, arrived)
        grads.addcmul_(rows, torch.linalg.vecdot(grads, rows)[:, None], value=-1)
        slots = self._on_device(lookup.slots)
        sums = self.adagrad_sums.index_select(0, slots) + grads.norm(dim=1).square_()
        self.adagrad_sums.index_copy_(0, slots, sums)
        _to_unit_length(rows.addcmul_(grads, sums.rsqrt_()[:, None], value=-_LEARNING_RATE))
        if following and following.ahead:
            # What was read ahead predates this step, so the rows that changed are copied over it.
            _, changed, stale = np.intersect1d(lookup.slots, following.slots, True, True)
            fresh = rows.index_select(0, self._on_device(changed))
            self._own_rows(following).index_copy_(0, self._on_device(stale), fresh)
        self.rows.write(lookup.slots, rows, self.counts)

    def _own_rows(self, lookup: Lookup) -> Tensor:
        if lookup.rows is None:
            ahead = lookup.ahead
            lookup.rows = ahead.result() if ahead else self.rows.read(lookup.slots, self.counts)
        return lookup.rows

    def _route(self, items: Slots) -> tuple[Slots, Route]:
        comm, ones = self.comm, [1] * self.comm.world_size
        slots, holders = np.divmod(items, comm.world_size)
        order = np.argsort(holders.astype(np.uint16), kind="stable")
        requested = np.bincount(holders, minlength=comm.world_size)
        served = comm.all_to_all(self._on_device(requested), ones, ones, "row counts").tolist()
        wanted = self._on_device(slots[order]).int()
        asked = comm.all_to_all(wanted, requested.tolist(), served, "row ids")
        distinct, copies = np.unique(asked.cpu().numpy().astype(np.int64), return_inverse=True)
        route = Route(self._on_device(order), requested.tolist(), served, self._on_device(copies))
        return distinct, route

    def _on_device(self, indices: Slots) -> Tensor:
        return torch.from_numpy(indices).to(self.comm.device)


def _to_unit_length(rows: Tensor) -> Tensor:
    return rows.mul_(rows.norm(dim=1, keepdim=True).reciprocal_())
