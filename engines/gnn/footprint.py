"""The least host memory that a process needs to train or score, in bytes.

Only arrays that must exist at one moment are counted, so that nothing which fits is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from graphmill.engines.gnn.architecture import Architecture

_FLOAT = 4


@dataclass(frozen=True)
class PartSize:
    owned: int
    rows: int
    """The owned rows, and the extra rows that they aggregate."""
    taught: int = 0
    """Training vertices."""


def training_bytes(shape: Architecture, parts: Sequence[PartSize], cache: float, gpu: bool) -> int:
    """For a rank with these parts, which it scores after training."""
    weights, table = shape.parameters, sum(part.owned for part in parts) * shape.embedding_dim
    if gpu:
        # The weights are drawn here in float64. A cached table keeps its best copy here too.
        slow = 0 if cache == 1 else 2 * table - _share(table, cache)
        return _FLOAT * max(3 * weights, slow + _results(shape, parts))
    # The weights, their gradient, the best and the agreed weights, and Adam's two moments.
    held = 6 * weights + (2 * table if cache == 1 else _share(table, cache))
    # Layers keep their outputs for the backward pass, which adds a gradient of each width.
    step = max(part.taught for part in parts) * (shape.layers * shape.hidden + 2 * shape.classes)
    if table:
        # The rows that the step fetched, and the first layer's aggregates with their gradient.
        step += table * (cache == 1) + 2 * sum(part.owned for part in parts) * shape.hidden
    return _FLOAT * (held + max(weights, step, _scoring(shape, parts)))


def scoring_bytes(shape: Architecture, parts: Sequence[PartSize], cache: float, gpu: bool) -> int:
    """For a worker that applies a saved model to these parts."""
    table = sum(part.owned for part in parts) * shape.embedding_dim
    fast = _share(table, cache)
    if gpu:
        return _FLOAT * (shape.parameters + table - fast + _results(shape, parts))
    # The weights as read, the network's copy, and its gradient.
    return _FLOAT * (3 * shape.parameters + fast + _scoring(shape, parts))


def _scoring(shape: Architecture, parts: Sequence[PartSize]) -> int:
    def forward(part: PartSize) -> int:
        # A middle layer has each branch's projection beside its input and its output.
        hidden = shape.hidden * (1 if shape.layers == 2 else 2 + shape.branches)
        return part.rows * (hidden + shape.inputs)

    owned = [part.owned for part in parts]
    aggregates = sum(owned) * shape.hidden if shape.embedding_dim else 0
    logits = min(owned) * shape.classes
    return aggregates + max(*map(forward, parts), logits + _results(shape, parts))


def _results(shape: Architecture, parts: Sequence[PartSize]) -> int:
    return sum(part.owned for part in parts) * shape.classes


def _share(count: int, share: float) -> int:
    """In integers, since an absurd count fits no float."""
    numerator, denominator = share.as_integer_ratio()
    return count * numerator // denominator
