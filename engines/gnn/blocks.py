"""A rank's parts as blocks of rows and tiles of their operators, for `layerwise` to pass over.

The parts' rows are numbered end to end. Nothing of a part is held whole but a few bytes a row.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import BlockingPlan
from graphmill.engines.gnn.labels import TEST, TRAIN, UNUSED, VAL, Labels
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Indices
from graphmill.engines.gnn.refresh import CutExchange, RowSums, gains_of
from graphmill.engines.gnn.spill import Spill, StoredRows
from graphmill.engines.gnn.streams import PartStream, Slab, ranges
from graphmill.engines.gnn.tiles import TiledMatrix

# Rows fall into groups, so that the last layer aggregates only those that it has to score.
OTHER, EXTRA = TEST, TEST + 1
OWNED = TRAIN, VAL, OTHER


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one part: all owned, with their vertices and any labels, or all extra."""

    part: int
    rows: range
    positions: Callable[[], NDArray[Any]]
    """Each row's number in the part's dropout mask."""
    vertices: Indices | None = None
    labels: Labels | None = None


@dataclass(frozen=True)
class LayerRows:
    """What a layer keeps of every row. The backward pass overwrites the first two with grads."""

    operands: StoredRows
    aggregates: StoredRows
    corrections: StoredRows | None
    grad_corrections: StoredRows | None


class BlockedParts:
    """Without `labels` the parts can only be scored. Under `refresh` this is a collective."""

    def __init__(
        self,
        parts: Sequence[PartStream],
        labels: Mapping[int, Labels] | None,
        architecture: Architecture,
        plan: BlockingPlan,
        spill: Spill,
        comm: Communicator,
        ops: Ops,
    ) -> None:
        self.spill, self._plan, self._architecture = spill, plan, architecture
        refresh, training = parts[0].cut is not None, labels is not None
        starts = np.cumsum([0, *(part.rows for part in parts)]).tolist()

        def stored(width: int) -> StoredRows:
            return StoredRows(spill, starts[-1], width, ops.device)

        # What every step both reads and writes has the first claim on memory.
        self.layers: dict[int, LayerRows] = {}
        for layer in range(1, architecture.layers):
            width = architecture.aggregated_width(layer)
            self.layers[layer] = LayerRows(
                stored(width),
                stored(width),
                stored(width) if refresh else None,
                stored(width) if refresh and training else None,
            )
        # The first layer is needed several times a step. It is kept if that is less to read.
        wide = architecture.inputs > architecture.hidden
        self.first_layer = stored(architecture.hidden) if wide else None
        self.inputs = stored(architecture.inputs)
        groups = OWNED if architecture.layers == 2 or refresh else (*OWNED, EXTRA)
        self.operator = {
            g: TiledMatrix(spill, ops, plan.tile_rows, plan.panel_rows) for g in groups
        }
        self._cut = TiledMatrix(spill, ops, plan.tile_rows, plan.round_rows)
        self._gains: list[NDArray[np.float32]] = []
        self._squares = np.zeros(2)
        self.blocks: list[Block] = []
        for part, start in zip(parts, starts, strict=False):
            self._add(part, start, labels[part.number] if labels else None)

        self.exchange: CutExchange | None = None
        self.gains: Tensor | None = None
        self.noise_ratio = 1.0
        """See `refresh.matched_dropout`."""
        if refresh:
            owned = {start: part.vertices for part, start in zip(parts, starts, strict=False)}
            rounds = ranges(0, plan.vertices, plan.round_rows)
            self.exchange = CutExchange(self._cut, rounds, owned, comm, spill, ops)
            self.gains = torch.from_numpy(np.concatenate(self._gains)).to(ops.device)[:, None]
            self._gains.clear()
            whole, scaled = comm.all_gather(self._squares.tolist()).sum(0).tolist()
            # Rounded, so that the dropout masks do not depend on the order of summation.
            self.noise_ratio = round(whole / scaled, 3) if scaled > whole else 1.0

    def _add(self, part: PartStream, start: int, labels: Labels | None) -> None:
        plan, owned, filled = self._plan, len(part.vertices), start
        for inputs in part.inputs(plan.block_rows):
            self.inputs.write(filled, torch.from_numpy(np.require(inputs, None, ["W"])))
            filled += len(inputs)
        groups = np.full(part.rows, EXTRA, np.int8)
        groups[:owned] = (
            np.where(labels.splits == UNUSED, OTHER, labels.splits) if labels else OTHER
        )
        positions = self._add_operator(part, start, groups)

        def block(rows: range, *of_owned: Any) -> Block:
            own = self.spill.put(positions[rows.start : rows.stop].copy())
            return Block(part.number, range(start + rows.start, start + rows.stop), own, *of_owned)

        # An empty part has a block too, because every part has its outputs.
        for rows in ranges(0, owned, plan.block_rows) or [range(0)]:
            own = slice(rows.start, rows.stop)
            self.blocks.append(block(rows, part.vertices[own], labels[own] if labels else None))
        self.blocks += map(block, ranges(owned, part.rows, plan.block_rows))

    def _add_operator(self, part: PartStream, start: int, groups: NDArray[np.int8]) -> Indices:
        """Add the part's tiles, and give each row's number in the dropout mask."""
        size, is_train = self._plan.slab_entries, groups == TRAIN

        def add(slabs: Iterable[Slab]) -> None:
            for slab in slabs:
                for group, matrix in self.operator.items():
                    if (chosen := groups[slab.rows] == group).any():
                        matrix.add(slab.where(chosen), start, start)

        if part.cut is None:
            order = _ShardOrder(is_train)
            for _ in range(self._architecture.layers - 2 if is_train.any() else 0):
                for _ in order.watch(part.operator(size)):
                    pass
            add(order.watch(part.operator(size)))
            return order.positions
        local, cut = RowSums(part.rows), RowSums(part.rows)
        add(local.watch(part.operator(size)))
        for slab in cut.watch(part.cut(size)):
            self._cut.add(slab, start, 0)
        self._gains.append(gains := gains_of(local, cut))
        # GraphSAGE also passes on the noise of a vertex's own row, with a weight of one.
        own = self._architecture.branches - 1
        for i, squares in enumerate((local.squares + cut.squares, gains**2 * local.squares)):
            self._squares[i] += (own + squares[is_train]).sum(dtype=np.float64)
        return np.arange(part.rows, dtype=np.int32)


class _ShardOrder:
    """Numbers rows as a `Shard` orders them, so that both draw the same dropout masks.

    The targets come first, and each pass through `watch` adds the next hop of their neighbours.
    """

    def __init__(self, is_target: NDArray[np.bool_]) -> None:
        self.positions = np.zeros(len(is_target), np.int32)
        self._numbered = np.zeros_like(is_target)
        self._number(is_target)

    def watch(self, slabs: Iterable[Slab]) -> Iterator[Slab]:
        reached = np.zeros_like(self._numbered)
        for slab in slabs:
            reached[slab.matrix[self._numbered[slab.rows]].indices] = True
            yield slab
        self._number(reached & ~self._numbered)

    def _number(self, new: NDArray[np.bool_]) -> None:
        first = int(self._numbered.sum())
        self.positions[new] = np.arange(first, first + int(new.sum()), dtype=np.int32)
        self._numbered |= new
