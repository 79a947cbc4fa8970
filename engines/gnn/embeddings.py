"""A learnable embedding per vertex, sharded over the ranks.

A row lives on the rank that holds its vertex's part. Like features, embeddings are aggregated over
the neighbours before the first layer. They change every step, so that takes two all-to-alls:
`EmbeddingTable` fetches the neighbours' rows and aggregates them for the owned vertices, then
`AggregateExchange` sends the aggregates to the parts whose extra rows depend on them. Gradients
return by the same two routes.

The table is processed in rounds, and rows are projected to the hidden width as they arrive, so a
rank never needs more than one round's rows in fast memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn import kernels
from graphmill.engines.gnn.exchange import ExchangeRound, RowExchange, SlotLayout
from graphmill.engines.gnn.ops import Ops, random_key
from graphmill.engines.gnn.parts import Floats
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.gnn.shard import Shard
from graphmill.engines.gnn.tiers import Slots, TieredRows

# Near zero, so that a row which training never reaches adds no noise.
_INITIAL_SCALE = 0.01
# Each round waits for the host and for three collectives, which costs a GPU more than a block does.
_GPU_BLOCKS_PER_ROUND = 64


@dataclass(frozen=True)
class EmbeddingOptions:
    vertices: int
    cache: float = 1.0
    learning_rate: float = 0.03
    spill_dir: str | None = None
    block_bytes: int = 2 << 20


class EmbeddingTable:
    """One rank's shard of the embeddings, trained by row-wise Adagrad."""

    def __init__(
        self,
        shards: Sequence[Shard],
        dim: int,
        options: EmbeddingOptions,
        seed: int,
        comm: Communicator,
        ops: Ops,
    ) -> None:
        self.dim, self.options, self.comm, self.ops = dim, options, comm, ops
        self.owned = np.concatenate([shard.vertices for shard in shards])
        blocks = max(1, -(-options.vertices * dim * 4 // options.block_bytes))
        blocks_per_round = _GPU_BLOCKS_PER_ROUND if ops.device.type == "cuda" else 1
        self.layout = SlotLayout(self.owned, options.vertices, blocks, blocks_per_round)
        dependencies = [shard.pop_dependencies("neighbours") for shard in shards]
        self._exchange = RowExchange(dependencies, self.layout, comm)
        weights = sparse.vstack(list(self._exchange.weights(dependencies)), format="csr")
        self._adjacency, self._transpose = ops.to_sparse(weights), ops.to_sparse(weights.T.tocsr())

        count = len(self.owned)
        self.read_counts: NDArray[np.intp] = np.bincount(self._exchange.slots, minlength=count)
        """How many ranks read each slot."""
        hot = np.zeros(count, np.bool_)
        hot[np.argsort(-self.read_counts, kind="stable")[: int(options.cache * count)]] = True
        self.rows = TieredRows(hot, dim, ops.device, options.spill_dir)
        self.best = TieredRows(hot & (options.cache == 1), dim, ops.device, options.spill_dir)
        self.adagrad_sums = torch.zeros(count, device=ops.device)
        self.counts = TierCounts()
        self._fetched: list[Tensor] = []
        for slots in self.layout.spans():
            initial = np.empty((len(slots), dim), np.float32)
            kernels.fill_rows(initial, self.layout.vertices[slots], *random_key(seed, dim))
            self.rows.write(slots, torch.from_numpy(initial) * _INITIAL_SCALE)

    def aggregate(self, projection: Tensor, *, training: bool) -> Tensor:
        """Â·E·projection for the owned vertices. Only a training step's traffic is recorded."""
        projected = self.ops.empty(self._exchange.rows, projection.shape[1])
        self._fetched = []
        for round_ in self._exchange.rounds:
            rows = self._fetch(round_, training)
            self.ops.matmul(rows, projection, projected[round_.rows])
            if training and self.options.cache == 1:
                self._fetched.append(rows)
        return self.ops.spmm(self._adjacency, projected)

    def backward(self, grad: Tensor, projection: Tensor, projection_grad: Tensor) -> None:
        """Backpropagate through `aggregate`: add to `projection_grad`, and update the rows."""
        grad = self.ops.spmm(self._transpose, grad)
        for i, span in enumerate(self.layout.round_spans()):
            round_ = self._exchange.rounds[i]
            # A tiered table has no room to keep what it fetched, so it fetches again.
            rows = self._fetched[i] if self._fetched else self._fetch(round_, training=True)
            self.ops.matmul(rows.T, grad[round_.rows], projection_grad, add=True)
            outgoing = self.ops.matmul(grad[round_.rows], projection.T)
            incoming = round_.backward(outgoing, "embedding gradients")
            if len(incoming):
                self._adagrad_step(span, _scatter_add(incoming, round_.slots - span[0], len(span)))
        self._fetched = []

    def save_best(self) -> None:
        """Remember the rows as the best so far."""
        for slots in self.layout.round_spans():
            self.best.write(slots, self.rows.read(slots))

    def restore_best(self) -> None:
        for slots in self.layout.round_spans():
            self.rows.write(slots, self.best.read(slots))

    def blocks(self) -> Iterator[tuple[NDArray[np.int64], Floats]]:
        """This rank's (vertices, rows), a block at a time."""
        for slots in self.layout.spans():
            yield self.layout.vertices[slots], self.rows.read(slots).cpu().numpy()

    def _fetch(self, round_: ExchangeRound, training: bool) -> Tensor:
        rows = self.rows.read(round_.slots, self.counts if training else None)
        return round_.forward(rows, "embedding rows" if training else None)

    def _adagrad_step(self, span: Slots, grad: Tensor) -> None:
        squares = grad.square().mean(1)
        touched = squares.nonzero()[:, 0]
        total = self.adagrad_sums[span[0] : span[-1] + 1].add_(squares)[touched]
        slots = span[touched.cpu().numpy()]
        rows = self.rows.read(slots, self.counts)
        rows.addcdiv_(grad[touched], total.sqrt()[:, None], value=-self.options.learning_rate)
        self.rows.write(slots, rows, self.counts)


class AggregateExchange:
    """Adds the table's aggregates to each shard's first layer, and returns their gradients."""

    def __init__(self, table: EmbeddingTable, shards: Sequence[Shard], *, training: bool) -> None:
        self._table, self._ops, self._training = table, table.ops, training
        dependencies = [shard.pop_dependencies("rows") for shard in shards]
        layout = SlotLayout(table.owned, table.options.vertices)
        exchange = RowExchange(dependencies, layout, table.comm)
        self._round = exchange.rounds[0]
        self._weights, self._transposes = [], []
        for shard, weights in zip(shards, exchange.weights(dependencies), strict=True):
            self._weights.append(self._ops.to_sparse(weights))
            if training:
                train_rows = weights[: shard.hops[0][0].rows_in]
                self._transposes.append(self._ops.to_sparse(train_rows.T.tocsr()))

    def fetch(self, projection: Tensor) -> None:
        owned = self._table.aggregate(projection, training=self._training)
        served = owned.index_select(0, torch.from_numpy(self._round.slots).to(owned.device))
        self._rows = self._round.forward(served, "aggregates" if self._training else None)
        if self._training:
            self._grad = self._ops.empty(*self._rows.shape).zero_()

    def add_to(self, shard: int, first: Tensor) -> None:
        self._ops.spmm(self._weights[shard], self._rows, first)

    def accumulate_grad(self, shard: int, grad: Tensor) -> None:
        self._ops.spmm(self._transposes[shard], grad, self._grad)

    def backward(self, projection: Tensor, projection_grad: Tensor) -> None:
        grad = self._round.backward(self._grad, "aggregate gradients")
        del self._rows, self._grad
        grad = _scatter_add(grad, self._round.slots, len(self._table.owned))
        self._table.backward(grad, projection, projection_grad)


def _scatter_add(rows: Tensor, indices: Slots, count: int) -> Tensor:
    index = torch.from_numpy(indices).to(rows.device)
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, index, rows)
