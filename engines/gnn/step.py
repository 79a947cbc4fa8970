"""One pass of a rank over its parts: the loss, its gradient, and the validation scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.gnn.embeddings import Spread, Table, TableOptions
from graphmill.engines.gnn.labels import TRAIN, VAL, Labels
from graphmill.engines.gnn.network import Network, log_odds
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.ranking import at_or_above
from graphmill.engines.gnn.shard import Shard
from graphmill.engines.gnn.wire import Wire


@dataclass
class Targets:
    classes: Tensor
    """A column."""
    shares: Tensor
    """Each vertex's share of the loss over the whole graph."""


@dataclass(frozen=True)
class _Ranking:
    positive: int
    sought: NDArray[np.bool_]
    """Which of this rank's validation vertices are positive."""
    first: int
    """Where those start among the `total` of all ranks."""
    total: int
    log_odds: list[NDArray[np.float64]]


class Workload:
    """A rank's parts, ready for training. Making one is a collective."""

    def __init__(
        self,
        network: Network,
        parts: Iterable[Part],
        labels: Mapping[int, Labels],
        class_weights: Floats | None,
        wire: Wire,
    ) -> None:
        self.network, self.wire = network, wire
        self.shards: list[Shard] = []
        self.teaching: list[Targets] = []
        self.judging: list[Targets] = []
        self.table: Table | None = None
        self._ranking: _Ranking | None = None
        architecture, ops = network.architecture, network.ops
        weights = (
            np.ones(architecture.classes, np.float32) if class_weights is None else class_weights
        )
        for part in parts:
            given = labels[part.number]
            rows = [np.flatnonzero(given.roles == role) for role in (TRAIN, VAL)]
            self.shards.append(Shard(part, rows, architecture, ops, learning=True))
            for group, chosen in zip((self.teaching, self.judging), rows, strict=True):
                classes = given.classes[chosen].astype(np.int64)[:, None]
                arrays = (torch.tensor(a, device=ops.device) for a in (classes, weights[classes]))
                group.append(Targets(*arrays))
        groups = self.teaching, self.judging
        mine = [sum(float(t.shares.sum(dtype=torch.float64)) for t in group) for group in groups]
        totals = wire.gather(mine, ops.device).sum(0).tolist()
        for group, total in zip(groups, totals, strict=True):
            for targets in group:
                targets.shares /= total or 1
        self.share: float = mine[0] / totals[0]
        """This rank's share of the training loss."""
        self.can_judge: bool = totals[1] > 0

    def add_table(self, options: TableOptions, seed: int) -> None:
        dim, ops = self.network.architecture.embedding_dim, self.network.ops
        self.table = Table(self.shards, dim, options, seed, self.wire, ops)
        self._spread = Spread(self.table, self.shards, learning=True)

    def rank_by(self, positive: int) -> None:
        """From now on, keep what `average_precision` needs. This is a collective."""
        sought = torch.cat([targets.classes[:, 0] == positive for targets in self.judging])
        counts = self.wire.gather([int(sought.sum())], sought.device)[:, 0].long().tolist()
        if sum(counts):
            first = sum(counts[: self.wire.rank])
            self._ranking = _Ranking(positive, sought.cpu().numpy(), first, sum(counts), [])

    def average_precision(self) -> float | None:
        """Of the last pass's validation scores, over all ranks. This is a collective.

        Only the positives' scores travel: each rank then counts its own scores that reach each.
        """
        if (ranking := self._ranking) is None:
            return None

        def summed(values: NDArray[Any]) -> NDArray[Any]:
            sent = torch.tensor(values, dtype=torch.float64, device=self.network.ops.device)
            return self.wire.sum(sent, "validation ranks").cpu().numpy()

        scores = np.concatenate([np.empty(0), *ranking.log_odds])
        found, mine = np.zeros(ranking.total), scores[ranking.sought]
        found[ranking.first : ranking.first + len(mine)] = mine
        found = summed(found)
        return round(
            float(np.mean(at_or_above(found, found) / summed(at_or_above(scores, found)))), 7
        )

    def run(self, *, judge: bool, learn: bool, dropout: float, seeds: tuple[int, ...]) -> Tensor:
        """This rank's terms of the loss, the validation loss and the validation accuracy.

        Both halves see the same weights, so they share the first layer, which is most of the work.
        """
        network, ops = self.network, self.network.ops
        scores = torch.zeros(3, dtype=torch.float64, device=ops.device)
        network.gradient.zero_()
        if self._ranking:
            self._ranking.log_odds.clear()
        if self.table:
            self._spread.fetch(network.weight["projection"])
        for i, shard in enumerate(self.shards):
            teaching, judging = self.teaching[i], self.judging[i]
            first = network.first_layer(shard.inputs)
            if self.table:
                self._spread.add_to(i, first)
            first.relu_()
            if judge and len(judging.classes):
                logits = network.forward(first, shard.hops[1])[-1]
                scores[1] += _loss(logits.log_softmax(1), judging)
                if ranking := self._ranking:
                    ranking.log_odds.append(log_odds(logits, ranking.positive).cpu().numpy())
                right = logits.argmax(1, keepdim=True) == judging.classes
                scores[2] += (judging.shares * right).sum(dtype=torch.float64)
            if learn and len(teaching.classes):
                outputs = network.forward(first, shard.hops[0], dropout, (*seeds, shard.number))
                logs = outputs[-1].log_softmax(1)
                scores[0] += _loss(logs, teaching)
                gradient = torch.exp(logs, out=outputs[-1]).mul_(teaching.shares)
                gradient.scatter_add_(1, teaching.classes, -teaching.shares)
                gradient = network.backward(shard.inputs, shard.hops[0], outputs, gradient, dropout)
                if self.table:
                    self._spread.take_back(i, gradient)
        return scores

    def update_table(self) -> None:
        """Apply the last pass to the embeddings, which completes the dense gradient."""
        if self.table:
            self._spread.learn(self.network.weight["projection"], self.network.slope["projection"])

    def release(self) -> None:
        """Free the parts' memory. The table stays."""
        self.shards, self.teaching, self.judging = [], [], []
        if self.table:
            del self._spread


def _loss(logs: Tensor, targets: Targets) -> Tensor:
    return -(logs.gather(1, targets.classes) * targets.shares).sum(dtype=torch.float64)
