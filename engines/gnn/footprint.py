"""The host memory that a process needs to train or score, in bytes.

`…_peak` estimates what whole parts take, to decide whether to stream them. `…_bytes` counts only
arrays that must exist at one moment, so that nothing which fits is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from graphmill.engines.gnn.architecture import Architecture

_FLOAT = 4
# A column and a weight.
_ENTRY = 8
# An entry while its part is read: Arrow's three columns, the matrix, and its selected rows.
_ENTRY_READ = 30
# The vertex, its label, and under refresh its gain and validation score.
_OWNED_ROW = 20
# The arrays over all rows of one part while it is tiled.
_ROW_TILED = 16
# Larger blocks are no faster, because they leave the processor's cache.
_BLOCK_BYTES, _SLAB_ENTRIES = 16 << 20, 1 << 19
_ROUND_ROWS = 1 << 20
# Below this, each piece's own bookkeeping outweighs its arrays.
_LEAST_ROWS, _LEAST_ENTRIES = 16, 256
# Whole logits above this size are slower than blocks of them.
_LARGE_LOGITS = 64 << 20


@dataclass(frozen=True)
class PartSize:
    owned: int
    rows: int
    """The owned rows, and the extra rows that they aggregate."""
    train_vertices: int = 0
    val_vertices: int = 0
    entries: int = 0
    """Of the operator, and under refresh of the cut."""


@dataclass(frozen=True)
class BlockingPlan:
    """The sizes of the pieces in which parts are streamed. All ranks must have the same."""

    vertices: int
    """Of the whole graph."""
    keep_bytes: int
    """For what stays in memory from step to step. The rest is spilled."""
    block_rows: int
    slab_entries: int
    tile_rows: int
    panel_rows: int
    round_rows: int


def plan_blocking(
    shape: Architecture, ranks: Sequence[Sequence[PartSize]], vertices: int, room: int
) -> BlockingPlan:
    """For ranks with these parts, and `room` bytes each."""
    free = max(room - max(streaming_bytes(shape, parts) for parts in ranks), room // 4)
    block = min(free // 8, _BLOCK_BYTES)
    row = _FLOAT * shape.aggregated_width(1)
    # At worst a rank owns all of a round's vertices, and sends a copy of them to every rank.
    round_rows = free * 2 // 5 // (row * (1 + len(ranks)))
    return BlockingPlan(
        vertices,
        keep_bytes=free * 2 // 5,
        block_rows=max(block // _block_row(shape), _LEAST_ROWS),
        slab_entries=max(min(free // 8 // 64, _SLAB_ENTRIES), _LEAST_ENTRIES),
        tile_rows=max(block // (4 * row), _LEAST_ROWS),
        panel_rows=max(free // 4 // row, _LEAST_ROWS),
        round_rows=max(min(round_rows, max(vertices // len(ranks), _ROUND_ROWS)), _LEAST_ROWS),
    )


def weight_copies(training: bool, gpu: bool) -> int:
    """How often the host holds the weights. With a GPU it only draws or reads them."""
    if gpu:
        return 3 if training else 1
    return 7 if training else 3


def streaming_bytes(shape: Architecture, parts: Sequence[PartSize], copies: int = 7) -> int:
    """What a rank holds however small its blocks are, with so many `copies` of the weights."""
    rows = _OWNED_ROW * sum(p.owned for p in parts) + _ROW_TILED * max(p.rows for p in parts)
    return _FLOAT * copies * shape.parameters + rows + _LEAST_ROWS * _block_row(shape)


def blocked_peak(shape: Architecture, parts: Sequence[PartSize]) -> int:
    """The room in which `plan_blocking` keeps all of a rank's blocks under refresh in memory."""
    widths = sum(map(shape.aggregated_width, range(1, shape.layers)))
    row = _FLOAT * (shape.inputs + shape.hidden * (shape.inputs > shape.hidden) + 4 * widths) + 48
    kept = sum(part.rows * row + part.entries * _ENTRY for part in parts)
    return streaming_bytes(shape, parts) + kept * 5 // 2


def has_large_logits(shape: Architecture, parts: Sequence[PartSize]) -> bool:
    logits = _FLOAT * shape.classes * max(part.owned for part in parts)
    return shape.classes > shape.hidden and logits > _LARGE_LOGITS


def training_peak(shape: Architecture, parts: Sequence[PartSize]) -> int:
    """For a rank that holds these parts whole, and scores them after training."""

    def shard(part: PartSize) -> int:
        # The training hop has its transpose too. A middle layer has nearly every row, in each hop.
        targets = 2 * part.train_vertices + part.val_vertices
        entries = part.entries * targets // max(part.owned, 1)
        entries += 3 * part.entries * (shape.layers - 2)
        offsets = 8 * (targets + shape.branches * part.rows * (3 * shape.layers - 5))
        return _FLOAT * part.rows * shape.inputs + _ENTRY * entries + offsets + 24 * part.owned

    def step(part: PartSize) -> int:
        # Every layer's output, then the gradients of its operands and of its input.
        widths = shape.hidden * shape.layers + shape.branches * shape.aggregated_width(1)
        targets = max(part.train_vertices, part.val_vertices)
        return _FLOAT * (part.rows * widths + 3 * targets * shape.classes)

    training = sum(map(shard, parts)) + max(step(part) + _reading(shape, part) for part in parts)
    return _FLOAT * 7 * shape.parameters + max(training, scoring_peak(shape, parts))


def scoring_peak(shape: Architecture, parts: Sequence[PartSize]) -> int:
    """For a worker that scores these parts whole, one after another."""

    def forward(part: PartSize) -> int:
        held = _FLOAT * part.rows * shape.inputs + _ENTRY * part.entries * (shape.layers - 1)
        hidden = shape.hidden * (shape.layers - 1) + shape.branches * shape.aggregated_width(1)
        scores = part.owned * (2 * shape.classes + shape.hidden)
        return held + _FLOAT * (part.rows * hidden + scores) + _reading(shape, part)

    return _FLOAT * 3 * shape.parameters + max(map(forward, parts))


def _reading(shape: Architecture, part: PartSize) -> int:
    """This adds to the later peak, because the allocators keep what reading has freed."""
    return _FLOAT * part.rows * shape.inputs + _ENTRY_READ * part.entries


def _block_row(shape: Architecture) -> int:
    return _FLOAT * (shape.inputs + 2 * shape.layers * shape.hidden + 6 * shape.classes)


def training_bytes(shape: Architecture, parts: Sequence[PartSize], cache: float, gpu: bool) -> int:
    """For a rank with these parts and an embedding table, which it scores after training."""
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
    return max(part.owned for part in parts) * shape.classes


def _fraction(count: int, share: float) -> int:
    """In integer arithmetic, because a huge count would overflow a float."""
    numerator, denominator = share.as_integer_ratio()
    return count * numerator // denominator
