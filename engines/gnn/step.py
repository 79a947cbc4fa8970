"""One pass of a rank over its parts: the loss, its gradient, and the validation scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.embeddings import AggregateExchange, EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.labels import TRAIN, VAL, Labels
from graphmill.engines.gnn.network import Network, log_odds
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.ranking import count_at_least
from graphmill.engines.gnn.shard import Shard


@dataclass
class Targets:
    classes: Tensor
    """Of shape (vertices, 1), as `gather` needs."""
    weights: Tensor
    """Each vertex's weight in the loss. They sum to one over all ranks."""


@dataclass(frozen=True)
class _Ranking:
    positive: int
    is_positive: NDArray[np.bool_]
    """Which of this rank's validation vertices are positive."""
    offset: int
    """Where this rank's positives start among the `total` positives of all ranks."""
    total: int
    log_odds: list[NDArray[np.float64]]


class Workload:
    """A rank's parts, ready for training. Constructing one is a collective."""

    def __init__(
        self,
        network: Network,
        parts: Iterable[Part],
        labels: Mapping[int, Labels],
        class_weights: Floats | None,
        comm: Communicator,
    ) -> None:
        self.network, self.comm = network, comm
        self.shards: list[Shard] = []
        self.train_targets: list[Targets] = []
        self.val_targets: list[Targets] = []
        self.table: EmbeddingTable | None = None
        self._ranking: _Ranking | None = None
        architecture, ops = network.architecture, network.ops
        if class_weights is None:
            class_weights = np.ones(architecture.classes, np.float32)
        for part in parts:
            part_labels = labels[part.number]
            rows = [np.flatnonzero(part_labels.splits == split) for split in (TRAIN, VAL)]
            self.shards.append(Shard(part, rows, architecture, ops, training=True))
            for group, chosen in zip((self.train_targets, self.val_targets), rows, strict=True):
                classes = part_labels.classes[chosen].astype(np.int64)[:, None]
                arrays = classes, class_weights[classes]
                group.append(Targets(*(torch.tensor(a, device=ops.device) for a in arrays)))
        groups = self.train_targets, self.val_targets
        local = [sum(float(t.weights.sum(dtype=torch.float64)) for t in group) for group in groups]
        totals = comm.all_gather(local).sum(0).tolist()
        for group, total in zip(groups, totals, strict=True):
            for targets in group:
                targets.weights /= total or 1
        self.loss_share: float = local[0] / totals[0]
        """This rank's share of the training loss."""
        self.has_validation: bool = totals[1] > 0

    def add_table(self, options: EmbeddingOptions, seed: int) -> None:
        dim, ops = self.network.architecture.embedding_dim, self.network.ops
        self.table = EmbeddingTable(self.shards, dim, options, seed, self.comm, ops)
        self._aggregates = AggregateExchange(self.table, self.shards, training=True)

    def track_average_precision(self, positive: int) -> None:
        """From now on, keep what `average_precision` needs. This is a collective."""
        is_positive = torch.cat([targets.classes[:, 0] == positive for targets in self.val_targets])
        counts = self.comm.all_gather([int(is_positive.sum())])[:, 0].long().tolist()
        if sum(counts):
            offset = sum(counts[: self.comm.rank])
            self._ranking = _Ranking(positive, is_positive.cpu().numpy(), offset, sum(counts), [])

    def average_precision(self) -> float | None:
        """The last pass's validation AP over all ranks. This is a collective.

        Only the positives' scores are sent. Each rank counts its scores at or above each of them.
        """
        if (ranking := self._ranking) is None:
            return None

        def all_reduce(values: NDArray[Any]) -> NDArray[Any]:
            sent = torch.tensor(values, dtype=torch.float64, device=self.network.ops.device)
            return self.comm.all_reduce(sent, "validation ranks").cpu().numpy()

        scores = np.concatenate([np.empty(0), *ranking.log_odds])
        positives, local = np.zeros(ranking.total), scores[ranking.is_positive]
        positives[ranking.offset : ranking.offset + len(local)] = local
        positives = all_reduce(positives)
        retrieved = all_reduce(count_at_least(scores, positives))
        return round(float(np.mean(count_at_least(positives, positives) / retrieved)), 7)

    def run(self, *, validate: bool, train: bool, dropout: float, seeds: tuple[int, ...]) -> Tensor:
        """This rank's terms of the loss, the validation loss and the validation accuracy.

        Training and validation use the same weights, so they share the costly first layer.
        """
        network, ops = self.network, self.network.ops
        scores = torch.zeros(3, dtype=torch.float64, device=ops.device)
        network.flat_grads.zero_()
        if self._ranking:
            self._ranking.log_odds.clear()
        if self.table:
            self._aggregates.fetch(network.weights["projection"])
        for i, shard in enumerate(self.shards):
            train_targets, val_targets = self.train_targets[i], self.val_targets[i]
            first = network.first_layer(shard.inputs)
            if self.table:
                self._aggregates.add_to(i, first)
            first.relu_()
            if validate and len(val_targets.classes):
                logits = network.forward(first, shard.hops[1])[-1]
                scores[1] += _nll_loss(logits.log_softmax(1), val_targets)
                if ranking := self._ranking:
                    ranking.log_odds.append(log_odds(logits, ranking.positive).cpu().numpy())
                correct = logits.argmax(1, keepdim=True) == val_targets.classes
                scores[2] += (val_targets.weights * correct).sum(dtype=torch.float64)
            if train and len(train_targets.classes):
                outputs = network.forward(first, shard.hops[0], dropout, (*seeds, shard.number))
                log_probs = outputs[-1].log_softmax(1)
                scores[0] += _nll_loss(log_probs, train_targets)
                grad = torch.exp(log_probs, out=outputs[-1]).mul_(train_targets.weights)
                grad.scatter_add_(1, train_targets.classes, -train_targets.weights)
                grad = network.backward(shard.inputs, shard.hops[0], outputs, grad, dropout)
                if self.table:
                    self._aggregates.accumulate_grad(i, grad)
        return scores

    def update_table(self) -> None:
        """Update the embeddings from the last pass, and compute the projection's gradient."""
        if self.table:
            network = self.network
            self._aggregates.backward(network.weights["projection"], network.grads["projection"])

    def release(self) -> None:
        """Free the parts' memory. The table stays."""
        self.shards, self.train_targets, self.val_targets = [], [], []
        if self.table:
            del self._aggregates


def _nll_loss(log_probs: Tensor, targets: Targets) -> Tensor:
    return -(log_probs.gather(1, targets.classes) * targets.weights).sum(dtype=torch.float64)
