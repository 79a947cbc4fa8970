"""A learnable row for every vertex, sharded over the ranks.

A row lives on the rank that holds its vertex's part, and enters the first layer as features do:
aggregated over the neighbours. Rows change every step, so that takes two exchanges. `Table` fetches
the neighbours' rows and aggregates them for the owned vertices; `Spread` then hands those
aggregates to the parts whose extra rows stand for them. Gradients return the same way.

The table is worked through in rounds, and rows are projected to the hidden width as they arrive,
so a rank never needs more than one round's rows in fast memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from graphmill.engines.gnn import kernels
from graphmill.engines.gnn.lookup import Layout, Lookup, Round
from graphmill.engines.gnn.ops import Ops, random_key
from graphmill.engines.gnn.parts import Floats
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.gnn.shard import Shard
from graphmill.engines.gnn.tiers import Slots, TieredRows
from graphmill.engines.gnn.wire import Wire

# Near zero, so that a row which training never reaches adds no noise.
_INITIAL_SCALE = 0.01


@dataclass(frozen=True)
class TableOptions:
    vertices: int
    cache: float = 1.0
    learning_rate: float = 0.03
    spill_dir: str | None = None
    round_bytes: int = 2 << 20


class Table:
    """One rank's share of the embeddings, trained by row-wise Adagrad."""

    def __init__(
        self,
        shards: Sequence[Shard],
        dim: int,
        options: TableOptions,
        seed: int,
        wire: Wire,
        ops: Ops,
    ) -> None:
        self.dim, self.options, self.wire, self.ops = dim, options, wire, ops
        self.owned = np.concatenate([shard.vertices for shard in shards])
        rounds = max(1, -(-options.vertices * dim * 4 // options.round_bytes))
        self.layout = Layout(self.owned, options.vertices, rounds)
        reads = [shard.take_reads("neighbours") for shard in shards]
        self._lookup = Lookup(reads, self.layout, wire, ops.device)
        weights = sparse.vstack(list(self._lookup.weights(reads)), format="csr")
        self._gather, self._scatter = ops.prepare(weights), ops.prepare(weights.T.tocsr())

        count = len(self.owned)
        self.heat: NDArray[np.intp] = np.bincount(self._lookup.slots, minlength=count)
        """How many ranks read each slot."""
        hot = np.zeros(count, np.bool_)
        hot[np.argsort(-self.heat, kind="stable")[: int(options.cache * count)]] = True
        self.rows = TieredRows(hot, dim, ops.device, options.spill_dir)
        self.best = TieredRows(hot & (options.cache == 1), dim, ops.device, options.spill_dir)
        self.power = torch.zeros(count, device=ops.device)
        self.counts = TierCounts()
        self._fetched: list[Tensor] = []
        for slots in self.layout.spans():
            start = np.empty((len(slots), dim), np.float32)
            kernels.fill_rows(start, self.layout.vertices[slots], *random_key(seed, dim))
            self.rows.write(slots, torch.from_numpy(start).to(ops.device) * _INITIAL_SCALE)

    def aggregate(self, projection: Tensor, *, step: bool) -> Tensor:
        """Â·E·projection for the owned vertices. Only a training step's traffic is recorded."""
        projected = self.ops.empty(self._lookup.rows, projection.shape[1])
        self._fetched = []
        for turn in self._lookup.rounds:
            rows = self._fetch(turn, step)
            self.ops.dense(rows, projection, projected[turn.rows])
            if step and self.options.cache == 1:
                self._fetched.append(rows)
        return self.ops.sparse(self._gather, projected)

    def learn(self, gradient: Tensor, projection: Tensor, slope: Tensor) -> None:
        """Given the gradient of `aggregate`'s result, add to `slope` and update the rows."""
        gradient = self.ops.sparse(self._scatter, gradient)
        for i, span in enumerate(self.layout.spans()):
            turn = self._lookup.rounds[i]
            # A tiered table has no room to keep what it fetched, so it fetches again.
            rows = self._fetched[i] if self._fetched else self._fetch(turn, step=True)
            self.ops.dense(rows.T, gradient[turn.rows], slope, add=True)
            mine = self.ops.dense(gradient[turn.rows], projection.T)
            theirs = self.wire.exchange(mine, turn.received, turn.sent, "embedding gradients")
            if len(theirs):
                self._update(span, _summed(theirs, turn.slots - span[0], len(span)))
        self._fetched = []

    def keep(self) -> None:
        """Remember the rows as the best so far."""
        for slots in self.layout.spans():
            self.best.write(slots, self.rows.read(slots))

    def revert(self) -> None:
        for slots in self.layout.spans():
            self.rows.write(slots, self.best.read(slots))

    def blocks(self) -> Iterator[tuple[NDArray[np.int64], Floats]]:
        """This rank's (vertices, rows), a round at a time."""
        for slots in self.layout.spans():
            yield self.layout.vertices[slots], self.rows.read(slots).cpu().numpy()

    def _fetch(self, turn: Round, step: bool) -> Tensor:
        rows = self.rows.read(turn.slots, self.counts if step else None)
        name = "embedding rows" if step else None
        return self.wire.exchange(rows, turn.sent, turn.received, name)

    def _update(self, span: Slots, gradient: Tensor) -> None:
        power = gradient.square().mean(1)
        touched = power.nonzero()[:, 0]
        total = self.power[span[0] : span[-1] + 1].add_(power)[touched]
        slots = span[touched.cpu().numpy()]
        rows = self.rows.read(slots, self.counts)
        rows.addcdiv_(gradient[touched], total.sqrt()[:, None], value=-self.options.learning_rate)
        self.rows.write(slots, rows, self.counts)


class Spread:
    """Carries the table's aggregates to the first layer of a rank's shards, and gradients back."""

    def __init__(self, table: Table, shards: Sequence[Shard], *, learning: bool) -> None:
        self._table, self._ops, self._learning = table, table.ops, learning
        reads = [shard.take_reads("rows") for shard in shards]
        layout = Layout(table.owned, table.options.vertices)
        lookup = Lookup(reads, layout, table.wire, self._ops.device)
        self._turn = lookup.rounds[0]
        self._mixing, self._unmixing = [], []
        for shard, weights in zip(shards, lookup.weights(reads), strict=True):
            self._mixing.append(self._ops.prepare(weights))
            if learning:
                taught = weights[: shard.hops[0][0].rows_in]
                self._unmixing.append(self._ops.prepare(taught.T.tocsr()))

    def fetch(self, projection: Tensor) -> None:
        turn, name = self._turn, "aggregates" if self._learning else None
        owned = self._table.aggregate(projection, step=self._learning)
        served = owned.index_select(0, torch.from_numpy(turn.slots).to(owned.device))
        self._rows = self._table.wire.exchange(served, turn.sent, turn.received, name)
        if self._learning:
            self._gradient = self._ops.empty(*self._rows.shape).zero_()

    def add_to(self, shard: int, first: Tensor) -> None:
        self._ops.sparse(self._mixing[shard], self._rows, first)

    def take_back(self, shard: int, gradient: Tensor) -> None:
        self._ops.sparse(self._unmixing[shard], gradient, self._gradient)

    def learn(self, projection: Tensor, slope: Tensor) -> None:
        table, turn = self._table, self._turn
        gradient = table.wire.exchange(
            self._gradient, turn.received, turn.sent, "aggregate gradients"
        )
        del self._rows, self._gradient
        gradient = _summed(gradient, turn.slots, len(table.owned))
        table.learn(gradient, projection, slope)


def _summed(rows: Tensor, places: Slots, count: int) -> Tensor:
    index = torch.from_numpy(places).to(rows.device)
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, index, rows)
