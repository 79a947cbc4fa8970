"""The loss and the validation scores, summed over a rank's targets in any number of pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.labels import TRAIN, VAL, Labels
from graphmill.engines.gnn.network import log_odds
from graphmill.engines.gnn.parts import Floats, Indices
from graphmill.engines.gnn.ranking import count_at_least


@dataclass(frozen=True)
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


class Objective:
    """Constructing one is a collective. A pass must validate in the order of `labels`."""

    def __init__(
        self,
        labels: Sequence[Labels],
        class_weights: Floats,
        positive: int | None,
        comm: Communicator,
        device: torch.device,
    ) -> None:
        self._class_weights, self._comm, self._device = class_weights, comm, device
        local = [
            sum(class_weights[own.of_split(split)].sum(dtype=np.float64) for own in labels)
            for split in (TRAIN, VAL)
        ]
        self._totals: list[float] = comm.all_gather(local).sum(0).tolist()
        self.loss_share = float(local[TRAIN] / self._totals[TRAIN])
        """This rank's share of the training loss."""
        self.has_validation = self._totals[VAL] > 0
        self._ranking = None if positive is None else self._track(labels, positive)
        self.reset()

    def reset(self) -> None:
        self.scores = torch.zeros(3, dtype=torch.float64, device=self._device)
        """This rank's terms of the loss, the validation loss and the validation accuracy."""
        if self._ranking:
            self._ranking.log_odds.clear()

    def targets(self, classes: Indices, split: int) -> Targets:
        column = classes.astype(np.int64)[:, None]
        weights = torch.tensor(self._class_weights[column], device=self._device)
        return Targets(
            torch.tensor(column, device=self._device), weights / (self._totals[split] or 1)
        )

    def validate(self, logits: Tensor, targets: Targets) -> None:
        self.scores[1] += _nll_loss(logits.log_softmax(1), targets)
        if ranking := self._ranking:
            ranking.log_odds.append(log_odds(logits, ranking.positive).cpu().numpy())
        correct = logits.argmax(1, keepdim=True) == targets.classes
        self.scores[2] += (targets.weights * correct).sum(dtype=torch.float64)

    def train(self, logits: Tensor, targets: Targets) -> Tensor:
        """Add to the loss, and overwrite the logits with their gradient."""
        log_probs = logits.log_softmax(1)
        self.scores[0] += _nll_loss(log_probs, targets)
        grad = torch.exp(log_probs, out=logits).mul_(targets.weights)
        return grad.scatter_add_(1, targets.classes, -targets.weights)

    def average_precision(self) -> float | None:
        """The last pass's validation AP over all ranks. This is a collective.

        Only the positives' scores are sent. Each rank counts its scores at or above each of them.
        """
        if (ranking := self._ranking) is None:
            return None

        def all_reduce(values: NDArray[Any]) -> NDArray[Any]:
            sent = torch.tensor(values, dtype=torch.float64, device=self._device)
            return self._comm.all_reduce(sent, "validation ranks").cpu().numpy()

        scores = np.concatenate([np.empty(0), *ranking.log_odds])
        positives, local = np.zeros(ranking.total), scores[ranking.is_positive]
        positives[ranking.offset : ranking.offset + len(local)] = local
        positives = all_reduce(positives)
        retrieved = all_reduce(count_at_least(scores, positives))
        return round(float(np.mean(count_at_least(positives, positives) / retrieved)), 7)

    def _track(self, labels: Sequence[Labels], positive: int) -> _Ranking | None:
        is_positive = np.concatenate([own.of_split(VAL) == positive for own in labels])
        counts = self._comm.all_gather([int(is_positive.sum())])[:, 0].long().tolist()
        offset = sum(counts[: self._comm.rank])
        return _Ranking(positive, is_positive, offset, sum(counts), []) if sum(counts) else None


def _nll_loss(log_probs: Tensor, targets: Targets) -> Tensor:
    return -(log_probs.gather(1, targets.classes) * targets.weights).sum(dtype=torch.float64)
