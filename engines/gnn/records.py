"""What training and scoring report, in forms that a process without torch can read."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices


@dataclass
class Epoch:
    """The loss before a step, and the validation scores after it if the ranks synchronised."""

    epoch: int
    loss: float
    seconds: float
    communication_seconds: float
    val_loss: float | None = None
    val_accuracy: float | None = None
    val_average_precision: float | None = None

    @property
    def val_score(self) -> float | None:
        """The metric that selects the best epoch."""
        ranked = self.val_average_precision
        return self.val_accuracy if ranked is None else ranked


@dataclass
class Progress:
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    lowest_loss: float = math.inf
    improved_at: int = 0


@dataclass
class TierCounts:
    """Rows read from fast and from slow memory."""

    hits: int = 0
    misses: int = 0
    slow_bytes: int = 0
    """Read from the slow tier, or written to it."""


@dataclass(frozen=True)
class PartScores:
    """Predictions for one part's owned vertices."""

    vertices: Indices
    probabilities: Floats
    log_odds: NDArray[np.float64] | None
    """Of the positive class against the rest, if there is one."""


class Scores:
    """Predictions for some vertices. Rank by `log_odds`: probabilities saturate at 0 and 1."""

    def __init__(self, classes: int, vertices: int) -> None:
        self.by_class: Floats = np.empty((classes, vertices), np.float32)
        self.log_odds: NDArray[np.float64] = np.zeros(vertices)

    def add(self, part: PartScores) -> None:
        self.by_class[:, part.vertices] = part.probabilities.T
        if part.log_odds is not None:
            self.log_odds[part.vertices] = part.log_odds

    def predicted(self) -> NDArray[np.intp]:
        """Each vertex's most likely class."""
        return np.asarray(self.by_class.argmax(axis=0))

    def first_overflow(self) -> int | None:
        """The first vertex whose scores are not finite."""
        finite = np.isfinite(self.by_class.sum(axis=0) + self.log_odds)
        return None if finite.all() else int(finite.argmin())
