"""Which rows each rank sends to each other. Exchanged once, so that steps send no indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.csr import inverse_index, renumber_columns
from graphmill.engines.gnn.parts import Indices, Matrix
from graphmill.engines.gnn.shard import Dependencies
from graphmill.engines.gnn.tiers import Slots


class SlotLayout:
    """Orders a rank's vertices by block (v modulo `blocks`). A round is consecutive blocks.

    Checkpoints hold rows by block, so they can be resumed with rounds of another size.
    """

    def __init__(
        self, owned: Indices, total: int, blocks: int = 1, blocks_per_round: int = 1
    ) -> None:
        self.total, self._blocks, self._blocks_per_round = total, blocks, blocks_per_round
        self.rounds = -(-blocks // blocks_per_round)
        self.vertices = owned[np.argsort(owned % blocks, kind="stable")].astype(np.int64)
        self._bounds = np.searchsorted(self.vertices % blocks, np.arange(blocks + 1))

    def round_of(self, vertices: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(vertices % self._blocks // self._blocks_per_round)

    def spans(self, blocks: int = 1) -> Iterator[Slots]:
        """The slots of each block, or of that many at a time."""
        for i in range(0, self._blocks, blocks):
            yield np.arange(self._bounds[i], self._bounds[min(i + blocks, self._blocks)])

    def round_spans(self) -> Iterator[Slots]:
        return self.spans(self._blocks_per_round)


@dataclass(frozen=True)
class ExchangeRound:
    comm: Communicator
    rows: slice
    """This round's range among all the rows that the rank receives."""
    slots: Slots
    """The slots of the rows that it sends, ordered by destination rank."""
    send_counts: list[int]
    recv_counts: list[int]

    def forward(self, rows: Tensor, name: str | None) -> Tensor:
        return self.comm.all_to_all(rows, self.send_counts, self.recv_counts, name)

    def backward(self, grads: Tensor, name: str) -> Tensor:
        """Return the received rows' gradients to their owners."""
        return self.comm.all_to_all(grads, self.recv_counts, self.send_counts, name)


class RowExchange:
    """The routing of the rows that a rank needs, each sent once. Constructing is a collective."""

    def __init__(
        self, dependencies: Sequence[Dependencies], layout: SlotLayout, comm: Communicator
    ) -> None:
        vertices = np.concatenate([each.vertices for each in dependencies])
        needed, first = np.unique(vertices, return_index=True)
        owners = np.concatenate([each.owners for each in dependencies])[first] % comm.world_size
        round_of = layout.round_of(needed)
        recv_counts = np.zeros((comm.world_size, layout.rounds), np.int64)
        np.add.at(recv_counts, (owners, round_of), 1)

        def all_to_all(values: NDArray[np.integer], sent: list[int], received: list[int]) -> Slots:
            tensor = torch.tensor(values, device=comm.device)
            return comm.all_to_all(tensor, sent, received).cpu().numpy()

        send_counts = all_to_all(recv_counts, [1] * comm.world_size, [1] * comm.world_size)
        by_owner = needed[np.lexsort((round_of, owners))]
        requests = all_to_all(by_owner, recv_counts.sum(1).tolist(), send_counts.sum(1).tolist())
        requests = requests[np.argsort(layout.round_of(requests), kind="stable")]
        self.slots = inverse_index(layout.vertices, layout.total)[requests].astype(np.int64)
        self.rows = len(needed)
        ends = np.r_[0, np.cumsum(recv_counts.sum(0))]
        self.rounds: list[ExchangeRound] = []
        for i, slots in enumerate(np.split(self.slots, np.cumsum(send_counts.sum(0))[:-1])):
            counts = send_counts[:, i].tolist(), recv_counts[:, i].tolist()
            self.rounds.append(ExchangeRound(comm, slice(ends[i], ends[i + 1]), slots, *counts))
        self._arrival_order = needed[np.lexsort((owners, round_of))]
        self._total = layout.total

    def weights(self, dependencies: Sequence[Dependencies]) -> Iterator[Matrix]:
        """Each part's weights, with columns in the order in which the rows arrive."""
        row_of = inverse_index(self._arrival_order, self._total)
        for each in dependencies:
            yield renumber_columns(each.weights, row_of[each.vertices], self.rows)
