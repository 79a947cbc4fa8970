"""Scaling features, from statistics gathered block by block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.parts import Floats

# Features with a larger root mean square do not suit Glorot initialisation and Adam's usual rate.
AUTO_SCALE_RMS = 10.0
# With larger features, the sum over a vertex's neighbours could overflow float32.
MAX_FEATURE = 1e30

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
        if max(float(block.max(initial=0)), -float(block.min(initial=0))) > MAX_FEATURE:
            raise TooLarge(*np.argwhere(np.abs(block) > MAX_FEATURE)[0].tolist())
        return block.astype(np.float32, copy=False)


class NotFinite(Refusal):
    def __init__(self, vertex: int, column: int) -> None:
        super().__init__(f"feature {column} of vertex {vertex} is NaN or infinite")
        self.vertex, self.column = vertex, column


class TooLarge(Refusal):
    def __init__(self, row: int, column: int) -> None:
        super().__init__(f"feature {column} of row {row} is beyond {MAX_FEATURE:g} after scaling")
        self.row, self.column = row, column


def fit_scaling(
    blocks: Iterable[Reals], width: int, rule: Literal["auto", "none", "standard"]
) -> Scaling:
    """The scaling under `rule` for a matrix whose blocks come in vertex order."""
    count, origin, mean, m2 = 0, np.zeros(width), np.zeros(width), np.zeros(width)
    for block in blocks:
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0].tolist()
            raise NotFinite(count + row, column)
        if len(block):
            # Shifted by the first row, so that a large mean costs no precision.
            origin = origin if count else block[0].astype(np.float64)
            offsets = block - origin
            block_mean = offsets.mean(axis=0)
            offsets -= block_mean
            # Chan's parallel update, since a plain sum of squares loses a small variance.
            total = count + len(block)
            m2 += np.einsum("ij,ij->j", offsets, offsets)
            m2 += (block_mean - mean) ** 2 * count * len(block) / total
            mean += (block_mean - mean) * len(block) / total
            count = total
    mean, deviation = origin + mean, np.sqrt(m2 / max(count, 1))
    if rule == "none" or (
        rule == "auto" and np.hypot(mean, deviation).max(initial=0) <= AUTO_SCALE_RMS
    ):
        return Scaling(np.zeros(width), np.ones(width))
    # A column that varies only in its last bit is constant but for rounding, so is not scaled up.
    constant = deviation <= np.spacing(np.abs(mean))
    return Scaling(mean, np.where(constant, deviation.clip(min=1), deviation))


def signed_log1p(columns: Sequence[Reals]) -> Floats:
    """sign(x) · log(1 + |x|), because counts and centralities span many orders of magnitude."""
    return np.stack([np.sign(c) * np.log1p(np.abs(c)) for c in columns], axis=1, dtype=np.float32)
