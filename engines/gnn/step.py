"""One pass of a rank over its parts: the loss, its gradient, and the validation scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.blocks import Block, BlockedParts
from graphmill.engines.gnn.embeddings import AggregateExchange, EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.labels import TRAIN, VAL, Labels
from graphmill.engines.gnn.layerwise import Exchange, Pass, keep_first_layer
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.objective import Objective, Targets
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.refresh import matched_dropout
from graphmill.engines.gnn.shard import Shard


@dataclass(frozen=True)
class Step:
    """What a pass does."""

    validate: bool
    train: bool
    dropout: float = 0
    seeds: tuple[int, ...] = ()
    refresh: bool = False
    """Whether to exchange rows across the cut first, for parts that have one."""
    is_repeat: bool = False
    """Whether its traffic was counted already, before the checkpoint that training resumed from."""


class Workload:
    """A rank's parts, whole in memory and ready for training. Constructing one is a collective."""

    def __init__(
        self,
        network: Network,
        parts: Iterable[Part],
        labels: Mapping[int, Labels],
        class_weights: Floats | None,
        comm: Communicator,
        positive: int | None = None,
    ) -> None:
        self.network, self.comm = network, comm
        self.shards: list[Shard] = []
        self.table: EmbeddingTable | None = None
        for part in parts:
            rows = [np.flatnonzero(labels[part.number].splits == split) for split in (TRAIN, VAL)]
            self.shards.append(Shard(part, rows, network.architecture, network.ops, training=True))
            del part  # The next one is read before the loop lets go of this.
        own = [labels[shard.number] for shard in self.shards]
        self.objective = _objective(network, own, class_weights, positive, comm)
        self._targets = [
            [self.objective.targets(each.of_split(split), split) for split in (TRAIN, VAL)]
            for each in own
        ]
        self.data_bytes = sum(shard.nbytes for shard in self.shards)

    def add_table(self, options: EmbeddingOptions, seed: int) -> None:
        dim, ops = self.network.architecture.embedding_dim, self.network.ops
        self.table = EmbeddingTable(self.shards, dim, options, seed, self.comm, ops)
        self._aggregates = AggregateExchange(self.table, self.shards, training=True)

    def run(self, step: Step) -> Tensor:
        """`Objective.scores`. Training and validation share the costly first layer."""
        network = self.network
        network.flat_grads.zero_()
        self.objective.reset()
        if self.table:
            self._aggregates.fetch(network.weights["projection"])
        for i in range(len(self.shards)):
            self._run_shard(i, step)
        return self.objective.scores

    def _run_shard(self, i: int, step: Step) -> None:
        network, shard, (train_targets, val_targets) = (
            self.network,
            self.shards[i],
            self._targets[i],
        )
        first = network.first_layer(shard.inputs)
        if self.table:
            self._aggregates.add_to(i, first)
        first.relu_()
        if step.validate and len(val_targets.classes):
            self.objective.validate(network.forward(first, shard.hops[1])[-1], val_targets)
        if step.train and len(train_targets.classes):
            hops, dropout = shard.hops[0], step.dropout
            outputs = network.forward(first, hops, dropout, (*step.seeds, shard.number))
            grad = self.objective.train(outputs[-1], train_targets)
            grad = network.backward(shard.inputs, hops, outputs, grad, dropout)
            if self.table:
                self._aggregates.accumulate_grad(i, grad)

    def update_table(self) -> None:
        """Update the embeddings from the last pass, and compute the projection's gradient."""
        if self.table:
            network = self.network
            self._aggregates.backward(network.weights["projection"], network.grads["projection"])

    def release(self) -> None:
        """Free the parts' memory. The table stays."""
        self.shards, self._targets = [], []
        if self.table:
            del self._aggregates


class BlockedWorkload:
    """`Workload` for parts in blocks, with the same results. It trains no embeddings."""

    table = None

    def __init__(
        self,
        network: Network,
        parts: BlockedParts,
        class_weights: Floats | None,
        comm: Communicator,
        positive: int | None = None,
    ) -> None:
        self.network, self.parts = network, parts
        labels = [block.labels for block in parts.blocks if block.labels]
        self.objective = _objective(network, labels, class_weights, positive, comm)
        self.data_bytes = parts.spill.kept

    def run(self, step: Step) -> Tensor:
        network, parts = self.network, self.parts
        network.flat_grads.zero_()
        self.objective.reset()
        keep_first_layer(network, parts)

        def exchange(name: str) -> Exchange | None:
            return Exchange(None if step.is_repeat else name) if step.refresh else None

        if step.validate or step.refresh:
            scoring = Pass(network, parts, (TRAIN, VAL) if step.refresh else (VAL,))
            scoring.forward(exchange("boundary rows"))
            for block in parts.blocks if step.validate else ():
                if found := self._targets(block, VAL):
                    self.objective.validate(
                        scoring.outputs(block, scoring.last, found[0]), found[1]
                    )
        if step.train:
            self._train(step, exchange("boundary gradients"))
        return self.objective.scores

    def _train(self, step: Step, exchange: Exchange | None) -> None:
        dropout = step.dropout
        if self.parts.exchange:
            dropout = matched_dropout(dropout, self.parts.noise_ratio)
        training = Pass(self.network, self.parts, (TRAIN,), dropout, step.seeds)
        training.forward()
        for block in self.parts.blocks:
            if found := self._targets(block, TRAIN):
                chosen, targets = found
                logits = training.outputs(block, training.last, chosen)
                training.set_grad(
                    block, training.last, self.objective.train(logits, targets), chosen
                )
            else:
                training.set_no_grad(block)
        training.backward(exchange)

    def _targets(self, block: Block, split: int) -> tuple[Tensor, Targets] | None:
        """The block's rows in a split, if it has any, and their targets."""
        if not block.labels or not len(rows := np.flatnonzero(block.labels.splits == split)):
            return None
        chosen = torch.from_numpy(rows).to(self.network.ops.device)
        return chosen, self.objective.targets(block.labels.classes[rows], split)


def _objective(
    network: Network,
    labels: list[Labels],
    class_weights: Floats | None,
    positive: int | None,
    comm: Communicator,
) -> Objective:
    if class_weights is None:
        class_weights = np.ones(network.architecture.classes, np.float32)
    return Objective(labels, class_weights, positive, comm, network.ops.device)
