"""Scaling features, from statistics gathered block by block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.parts import Floats

# Beyond this root mean square, Glorot's weights and Adam's usual step no longer suit a feature.
LARGE = 10.0


@dataclass(frozen=True)
class Scaling:
    """A feature x enters the model as (x - shift) / scale."""

    shift: Floats
    scale: Floats

    def apply(self, block: Floats) -> Floats:
        return (block - self.shift) / self.scale


class NotFinite(Refusal):
    def __init__(self, vertex: int, column: int) -> None:
        super().__init__(f"feature {column} of vertex {vertex} is NaN or infinite")
        self.vertex, self.column = vertex, column


def fit_scaling(
    blocks: Iterable[Floats], width: int, rule: Literal["auto", "none", "standard"]
) -> Scaling:
    """The scaling under `rule` for a matrix whose blocks come in vertex order."""
    count, mean, spread = 0, np.zeros(width), np.zeros(width)
    for block in blocks:
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0].tolist()
            raise NotFinite(count + row, column)
        if len(block):
            # Chan's update: a sum of squares would lose a small spread about a large mean.
            centre = block.mean(axis=0, dtype=np.float64)
            total = count + len(block)
            spread += ((block - centre) ** 2).sum(axis=0)
            spread += (centre - mean) ** 2 * count * len(block) / total
            mean += (centre - mean) * len(block) / total
            count = total
    deviation = np.sqrt(spread / max(count, 1))
    if rule == "none" or (rule == "auto" and np.hypot(mean, deviation).max(initial=0) <= LARGE):
        return Scaling(np.zeros(width, np.float32), np.ones(width, np.float32))
    constant = deviation <= 1e-7 * np.abs(mean)
    return Scaling(mean.astype(np.float32), np.where(constant, 1, deviation).astype(np.float32))


def compressed(columns: Sequence[NDArray[np.floating]]) -> Floats:
    """Counts and centralities span many orders of magnitude, so their logarithms are used."""
    return np.stack([np.sign(c) * np.log1p(np.abs(c)) for c in columns], axis=1, dtype=np.float32)
