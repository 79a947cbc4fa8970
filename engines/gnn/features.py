"""Scaling features, from statistics gathered block by block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.parts import Floats

# Beyond this root mean square, Glorot's weights and Adam's usual step no longer suit a feature.
LARGE = 10.0
# Larger features leave float32 no room to add up a vertex's neighbours.
LARGEST = 1e30

Reals: TypeAlias = NDArray[np.floating]


@dataclass(frozen=True)
class Scaling:
    """A feature x enters the model as (x - shift) / scale, and only then is rounded to float32."""

    shift: Reals
    scale: Reals

    def apply(self, block: Reals) -> Floats:
        if self.shift.any() or (self.scale != 1).any():
            with np.errstate(over="ignore"):
                block = block - self.shift
                block /= self.scale
        if max(float(block.max(initial=0)), -float(block.min(initial=0))) > LARGEST:
            raise TooLarge(*np.argwhere(np.abs(block) > LARGEST)[0].tolist())
        return block.astype(np.float32, copy=False)


class NotFinite(Refusal):
    def __init__(self, vertex: int, column: int) -> None:
        super().__init__(f"feature {column} of vertex {vertex} is NaN or infinite")
        self.vertex, self.column = vertex, column


class TooLarge(Refusal):
    def __init__(self, row: int, column: int) -> None:
        super().__init__(f"feature {column} of row {row} is beyond {LARGEST:g} after scaling")
        self.row, self.column = row, column


def fit_scaling(
    blocks: Iterable[Reals], width: int, rule: Literal["auto", "none", "standard"]
) -> Scaling:
    """The scaling under `rule` for a matrix whose blocks come in vertex order."""
    count, origin, mean, spread = 0, np.zeros(width), np.zeros(width), np.zeros(width)
    for block in blocks:
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0].tolist()
            raise NotFinite(count + row, column)
        if len(block):
            # Measured from the first row, a large mean costs the sums no digits.
            origin = origin if count else block[0].astype(np.float64)
            offsets = block - origin
            centre = offsets.mean(axis=0)
            offsets -= centre
            # Chan's update: a sum of squares would lose a small spread about a large mean.
            total = count + len(block)
            spread += np.einsum("ij,ij->j", offsets, offsets)
            spread += (centre - mean) ** 2 * count * len(block) / total
            mean += (centre - mean) * len(block) / total
            count = total
    mean, deviation = origin + mean, np.sqrt(spread / max(count, 1))
    if rule == "none" or (rule == "auto" and np.hypot(mean, deviation).max(initial=0) <= LARGE):
        return Scaling(np.zeros(width), np.ones(width))
    # What varies only in its last bit is rounding noise, and is not stretched.
    constant = deviation <= np.spacing(np.abs(mean))
    return Scaling(mean, np.where(constant, deviation.clip(min=1), deviation))


def compressed(columns: Sequence[Reals]) -> Floats:
    """Counts and centralities span many orders of magnitude, so their logarithms are used."""
    return np.stack([np.sign(c) * np.log1p(np.abs(c)) for c in columns], axis=1, dtype=np.float32)
