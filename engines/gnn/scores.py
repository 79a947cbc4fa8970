"""What a network says of vertices, in a form that a process without torch can read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices


@dataclass(frozen=True)
class PartScores:
    """For one part's owned vertices."""

    vertices: Indices
    probabilities: Floats
    log_odds: NDArray[np.float64] | None
    """Of the positive class against the rest, if there is one."""


class Scores:
    """For every vertex. Rank by `log_odds`: confident probabilities all round to 0 or 1."""

    def __init__(self, classes: int, vertices: int) -> None:
        self.by_class: Floats = np.empty((classes, vertices), np.float32)
        self.log_odds: NDArray[np.float64] = np.zeros(vertices)

    def add(self, part: PartScores) -> None:
        self.by_class[:, part.vertices] = part.probabilities.T
        if part.log_odds is not None:
            self.log_odds[part.vertices] = part.log_odds

    def first_overflow(self) -> int | None:
        """The first vertex whose scores are not finite."""
        finite = np.isfinite(self.by_class.sum(axis=0) + self.log_odds)
        return None if finite.all() else int(finite.argmin())
