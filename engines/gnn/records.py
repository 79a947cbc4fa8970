"""What a rank reports, in forms that a process without torch can read."""

import math
from dataclasses import dataclass, field
from typing import Literal

Collective = Literal["allreduce", "all-to-all"]


class PeerLost(RuntimeError):
    """A collective failed. The cause lies with another rank, or the network."""


@dataclass
class Epoch:
    """The loss before a step, and the validation scores after it if the ranks then agreed."""

    epoch: int
    loss: float
    seconds: float
    communication_seconds: float
    val_loss: float | None = None
    val_accuracy: float | None = None
    val_average_precision: float | None = None

    @property
    def val_score(self) -> float | None:
        """What the best epoch is chosen by."""
        ranked = self.val_average_precision
        return self.val_accuracy if ranked is None else ranked


@dataclass
class Progress:
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    lowest_loss: float = math.inf
    improved_at: int = 0


@dataclass
class Flow:
    """All calls of one kind, on one rank."""

    collective: Collective
    calls: int = 0
    buffer_bytes: int = 0
    sent_bytes: int = 0
    """What left the rank: for allreduce, by the ring's count."""


@dataclass
class TierCounts:
    """Rows read from fast and from slow memory."""

    hits: int = 0
    misses: int = 0
    slow_bytes: int = 0
    """Read from the slow tier, or written to it."""
