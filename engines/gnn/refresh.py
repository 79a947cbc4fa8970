"""What `refresh` adds to a rank's parts: the cut, and the exchange of rows across it.

The whole graph's operator is A = L + C, where L holds the arcs within parts and C those across the
cut. Between exchanges a layer aggregates with g·L, where a row's gain g is its sum in A over its
sum in L, and adds the correction (A − g·L)·X of the last exchange. The backward pass does the same
with the transposes. So at an exchange, outputs and gradients are those of the whole graph.

Rows are exchanged in rounds, each for one range of the graph's vertices.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Indices
from graphmill.engines.gnn.spill import Spill, StoredRows
from graphmill.engines.gnn.streams import Slab
from graphmill.engines.gnn.tiles import TiledMatrix

# The weights move fastest at first, so the first periods have several exchanges each.
_EARLY_PERIODS, _EARLY_EXCHANGES = 2, 5


def is_exchange_due(done: int, refresh_every: int, sync_every: int) -> bool:
    """Whether to exchange after `done` steps. All ranks must then hold the same weights."""
    exchanges = _EARLY_EXCHANGES if done <= _EARLY_PERIODS * refresh_every else 1
    syncs = math.ceil(refresh_every / (exchanges * sync_every))
    return done % (syncs * sync_every) == 0


class RowSums:
    """Each row's sum of weights, and of their squares, in the slabs that pass through `watch`."""

    def __init__(self, rows: int) -> None:
        self.weights, self.squares = np.zeros((2, rows), np.float32)

    def watch(self, slabs: Iterable[Slab]) -> Iterator[Slab]:
        for slab in slabs:
            offsets, weights = slab.matrix.indptr, slab.matrix.data.astype(np.float64)
            filled = np.flatnonzero(np.diff(offsets))
            self.weights[slab.first + filled] += np.add.reduceat(weights, offsets[filled])
            self.squares[slab.first + filled] += np.add.reduceat(weights**2, offsets[filled])
            yield slab


def gains_of(local: RowSums, cut: RowSums) -> NDArray[np.float32]:
    """Under GraphSAGE a row of L may be empty, and then its gain has no effect."""
    ratio = np.divide(
        cut.weights, local.weights, np.zeros_like(cut.weights), where=local.weights > 0
    )
    return np.asarray(1 + ratio, np.float32)


def matched_dropout(dropout: float, noise_ratio: float) -> float:
    """The rate at which g·L passes on as much noise as A does at `dropout`.

    g·L averages over fewer neighbours. The noise's variance is the odds of dropping times the sum
    of the squared weights, and `noise_ratio` is that sum in A over that in g·L.
    """
    odds = noise_ratio * dropout / (1 - dropout)
    return odds / (1 + odds)


@dataclass(frozen=True)
class _Round:
    vertices: range
    served: list[range]
    """The rank's own rows among those vertices."""
    slots: Callable[[], NDArray[Any]]
    """Which of the served rows it sends, ordered by destination rank."""
    places: Callable[[], NDArray[Any]]
    """Where in `vertices` each row that it receives belongs."""
    send_counts: list[int]
    recv_counts: list[int]


class CutExchange:
    """Products with the cut. Constructing one, and both products, are collectives.

    `rounds` are the cut's panels, and `owned` gives each part's vertices by the part's first row.
    """

    def __init__(
        self,
        cut: TiledMatrix,
        rounds: Iterable[range],
        owned: Mapping[int, Indices],
        comm: Communicator,
        spill: Spill,
        ops: Ops,
    ) -> None:
        self._cut, self._comm, self._spill, self._ops = cut, comm, spill, ops
        self._rounds = [self._route(vertices, owned) for vertices in rounds]

    def multiply(self, values: StoredRows, out: StoredRows, name: str | None) -> None:
        """Add C·values to `out`. The traffic is recorded under `name`."""
        for round_ in self._rounds:
            sent = torch.cat([values.read(rows) for rows in round_.served])
            sent = sent.index_select(0, self._tensor(round_.slots()))
            received = self._comm.all_to_all(sent, round_.send_counts, round_.recv_counts, name)
            del sent
            panel = self._zeros(len(round_.vertices), values.width)
            panel.index_copy_(0, self._tensor(round_.places()).long(), received)
            del received
            self._cut.multiply_panel(round_.vertices, panel, out)
            del panel

    def multiply_transposed(self, grads: StoredRows, out: StoredRows, name: str | None) -> None:
        for round_ in self._rounds:
            sent = self._zeros(len(round_.vertices), grads.width)
            self._cut.scatter_panel(round_.vertices, grads, sent)
            sent = sent.index_select(0, self._tensor(round_.places()))
            received = self._comm.all_to_all(sent, round_.recv_counts, round_.send_counts, name)
            del sent
            sizes = [len(rows) for rows in round_.served]
            sums = self._zeros(sum(sizes), grads.width)
            sums.index_add_(0, self._tensor(round_.slots()).long(), received)
            del received
            for rows, piece in zip(round_.served, sums.split(sizes), strict=True):
                with out.editing(rows) as target:
                    target += piece
            del sums, piece

    def _route(self, vertices: range, owned: Mapping[int, Indices]) -> _Round:
        """Every rank tells all which of the vertices it needs, and their owners answer."""
        ranks, served, mine = self._comm.world_size, [], []
        for first, own in owned.items():
            start, stop = np.searchsorted(own, np.array([vertices.start, vertices.stop], own.dtype))
            served.append(range(first + start, first + stop))
            mine.append(own[start:stop] - vertices.start)
        offered, ones = np.concatenate(mine), [1] * ranks
        needed = np.tile(np.packbits(self._cut.used_columns(vertices)), (ranks, 1))
        slots = [
            np.flatnonzero(np.unpackbits(bits)[offered]).astype(np.int32)
            for bits in self._all_to_all(needed, ones, ones)
        ]
        send_counts, sent = list(map(len, slots)), np.concatenate(slots)
        recv_counts = self._all_to_all(np.array(send_counts), ones, ones).tolist()
        places = self._all_to_all(offered[sent], send_counts, recv_counts)
        put = self._spill.put
        return _Round(vertices, served, put(sent), put(places), send_counts, recv_counts)

    def _all_to_all(
        self, values: NDArray[Any], sent: list[int], received: list[int]
    ) -> NDArray[Any]:
        return self._comm.all_to_all(self._tensor(values), sent, received).cpu().numpy()

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self._ops.device)

    def _zeros(self, rows: int, width: int) -> Tensor:
        return self._ops.empty(rows, width).zero_()
