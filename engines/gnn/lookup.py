"""Who sends which per-vertex rows to whom. It is agreed once, so that steps send no indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Indices, Matrix, positions, renumbered
from graphmill.engines.gnn.shard import Reads
from graphmill.engines.gnn.tiers import Slots
from graphmill.engines.gnn.wire import Wire


class Layout:
    """The slots of a rank's vertices. Vertex v is in round v modulo `rounds`; a round is a span."""

    def __init__(self, owned: Indices, total: int, rounds: int = 1) -> None:
        self.total, self.rounds = total, rounds
        self.vertices = owned[np.argsort(owned % rounds, kind="stable")].astype(np.int64)
        self.bounds = np.searchsorted(self.vertices % rounds, np.arange(rounds + 1))

    def spans(self) -> Iterator[Slots]:
        for i in range(self.rounds):
            yield np.arange(self.bounds[i], self.bounds[i + 1])


@dataclass(frozen=True)
class Round:
    rows: slice
    """Among the rows that this rank asks for."""
    received: list[int]
    slots: Slots
    """Of the rows that it serves, rank by rank."""
    sent: list[int]


class Lookup:
    """The rows that a rank's parts read, each asked for once. Making one is a collective."""

    def __init__(
        self, reads: Sequence[Reads], layout: Layout, wire: Wire, device: torch.device
    ) -> None:
        wanted, first = np.unique(np.concatenate([r.vertices for r in reads]), return_index=True)
        owners = np.concatenate([read.homes for read in reads])[first] % wire.ranks
        turns = wanted % layout.rounds
        asked = np.zeros((wire.ranks, layout.rounds), np.int64)
        np.add.at(asked, (owners, turns), 1)

        def exchange(values: NDArray[np.integer], sent: list[int], received: list[int]) -> Slots:
            return wire.exchange(torch.tensor(values, device=device), sent, received).cpu().numpy()

        served = exchange(asked, [1] * wire.ranks, [1] * wire.ranks)
        by_owner = wanted[np.lexsort((turns, owners))]
        requests = exchange(by_owner, asked.sum(1).tolist(), served.sum(1).tolist())
        requests = requests[np.argsort(requests % layout.rounds, kind="stable")]
        self.slots = positions(layout.vertices, layout.total)[requests].astype(np.int64)
        self.rows = len(wanted)
        ends = np.r_[0, np.cumsum(asked.sum(0))]
        self.rounds = [
            Round(slice(ends[i], ends[i + 1]), asked[:, i].tolist(), slots, served[:, i].tolist())
            for i, slots in enumerate(np.split(self.slots, np.cumsum(served.sum(0))[:-1]))
        ]
        self._arrival = wanted[np.lexsort((owners, turns))]
        self._total = layout.total

    def weights(self, reads: Sequence[Reads]) -> Iterator[Matrix]:
        """Each part's weights, from the rows in the order in which they arrive."""
        place = positions(self._arrival, self._total)
        return (renumbered(read.weights, place[read.vertices], self.rows) for read in reads)
