"""A lower bound on the host memory that a process needs to train or score, in bytes.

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
    train_vertices: int = 0


def training_bytes(shape: Architecture, parts: Sequence[PartSize], cache: float, gpu: bool) -> int:
    """For a rank with these parts, which it scores after training."""
    weights, table = shape.parameters, sum(part.owned for part in parts) * shape.embedding_dim
    if gpu:
        # The weights are drawn here in float64. A cached table keeps its best copy here too.
        slow = 0 if cache == 1 else 2 * table - _fraction(table, cache)
        return _FLOAT * max(3 * weights, slow + _probabilities(shape, parts))
    # The weights, their gradient, the best and the last averaged weights, and Adam's two moments.
    persistent = 6 * weights + (2 * table if cache == 1 else _fraction(table, cache))
    # Layers keep their outputs for the backward pass, which adds a gradient of each width.
    step = max(part.train_vertices for part in parts) * (
        shape.layers * shape.hidden + 2 * shape.classes
    )
    if table:
        # The rows that the step fetched, and the first layer's aggregates with their gradient.
        step += table * (cache == 1) + 2 * sum(part.owned for part in parts) * shape.hidden
    return _FLOAT * (persistent + max(weights, step, _scoring(shape, parts)))


def scoring_bytes(shape: Architecture, parts: Sequence[PartSize], cache: float, gpu: bool) -> int:
    """For a worker that applies a saved model to these parts."""
    table = sum(part.owned for part in parts) * shape.embedding_dim
    fast = _fraction(table, cache)
    if gpu:
        return _FLOAT * (shape.parameters + table - fast + _probabilities(shape, parts))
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
    return aggregates + max(*map(forward, parts), logits + _probabilities(shape, parts))


def _probabilities(shape: Architecture, parts: Sequence[PartSize]) -> int:
    return sum(part.owned for part in parts) * shape.classes


def _fraction(count: int, share: float) -> int:
    """In integer arithmetic, because a huge count would overflow a float."""
    numerator, denominator = share.as_integer_ratio()
    return count * numerator // denominator
