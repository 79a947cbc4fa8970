"""A graph filter: a polynomial of the normalised item-item matrix, applied to a user's history.

A hop goes from items to their users and back to items. Popular items and busy users are damped by
powers of their degrees. The item-item matrix is never formed: a panel of users' scores is pushed
through the sparse interactions, so memory stays linear in the graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmill.engines.jit import cgutils, instruction, ir, kernel, types
from graphmill.engines.recommending.interactions import (
    Floats,
    Indices,
    Matrix,
    decayed,
    item_counts,
    users_of,
)
from graphmill.engines.recommending.shortlists import Shortlists, union
from graphmill.engines.stopping import raise_if_stopped

# Users that share a pass over the interactions. Their scores for an item make one vector.
PANEL = 32
# Too small to change a score, but it orders by popularity the items that no hop reaches.
_TIE_BREAK = 1e-30


@dataclass(frozen=True)
class FilterWeights:
    """Each `power` damps by a degree: of the history's items, and of a hop's users and items."""

    history_power: float = 0.5
    user_power: float = 1.0
    item_power: float = 0.75
    hops: tuple[float, ...] = (1.0, 0.05)
    """The weight of the scores after one hop, after two, and so on."""
    popularity: float = 0.5
    """The scores are multiplied by this power of an item's degree."""
    half_life: float | None = None


class GraphFilter:
    def __init__(self, by_user: Matrix, by_item: Matrix, weights: FilterWeights) -> None:
        """`by_item` is the transpose of `by_user`."""
        self._by_user, self._by_item, self.weights = by_user, by_item, weights
        degrees = np.maximum(item_counts(by_user), 1).astype(np.float32)
        user_degrees = np.maximum(np.diff(by_user.indptr), 1).astype(np.float32)
        self._history_scale = degrees**-weights.history_power
        self._user_scale = user_degrees**-weights.user_power
        self._item_scale = degrees**-weights.item_power
        # Keeps a hop from growing or shrinking the scores by much, whatever the powers.
        spread = np.add.reduceat(
            np.append(self._item_scale[by_user.indices], 0), by_user.indptr[:-1]
        ) * (np.diff(by_user.indptr) > 0)
        growth = spread @ (self._user_scale * user_degrees) / max(by_user.nnz, 1)
        self._user_scale /= np.float32(growth or 1)
        self._boost, self._tie_break = degrees**weights.popularity, degrees * _TIE_BREAK

    def candidates(
        self, histories: Matrix, length: int, others: Indices | None = None
    ) -> tuple[Indices, Floats]:
        """Each user's best `length` items, joined with their `others`, and the scores of all."""
        others = np.empty((histories.shape[0], 0), np.int32) if others is None else others
        items = np.empty((len(others), length + others.shape[1]), np.int32)
        scores = np.empty(items.shape, np.float32)
        self._fill_candidates(histories, length, others, items, scores)
        return items, scores

    def signals(self, histories: Matrix, items: Indices, hops: int) -> Floats:
        """Users × items × hops: those items' scores after each hop, before any weighting."""
        signals = np.empty((*items.shape, hops), np.float32)
        at_users, at_items = self._panels()
        for users, own, entries, start in self._starts(histories):
            at_items[:] = 0
            at_items[entries] = start
            for hop in range(hops):
                self._hop(at_items, at_users)
                signals[users, :, hop] = at_items[items[users], np.arange(own.shape[0])[:, None]]
        return signals

    def _fill_candidates(
        self, histories: Matrix, length: int, others: Indices, items: Indices, scores: Floats
    ) -> None:
        at_users, at_items = self._panels()
        block = np.empty((PANEL, len(at_items)), np.float32)
        for users, own, entries, start in self._starts(histories):
            at_items[:] = 0
            # Horner's rule.
            for weight in reversed(self.weights.hops):
                at_items[entries] += np.float32(weight) * start
                self._hop(at_items, at_users)
            _transpose(at_items, self._boost, self._tie_break, block)
            best = Shortlists(own, length)
            best.offer(block[: own.shape[0]])
            items[users] = union(best.items, others[users])
            scores[users] = np.take_along_axis(block[: own.shape[0]], items[users], 1)

    def _panels(self) -> tuple[Floats, Floats]:
        users, items = self._by_user.shape
        return _aligned_panel(users), _aligned_panel(items)

    def _starts(
        self, histories: Matrix, width: int = PANEL
    ) -> Iterator[tuple[slice, Matrix, tuple[Indices, Indices], Floats]]:
        """Each panel's users, their histories, and those as entries of the panel with values."""
        for first in range(0, histories.shape[0], width):
            raise_if_stopped()
            own = decayed(histories[first : first + width], self.weights.half_life)
            entries = own.indices, users_of(own).astype(np.int32)
            values = own.data * self._history_scale[own.indices]
            yield slice(first, first + width), own, entries, values

    def _hop(self, at_items: Floats, at_users: Floats) -> None:
        _sum_rows(self._by_user.indptr, self._by_user.indices, self._user_scale, at_items, at_users)
        _sum_rows(self._by_item.indptr, self._by_item.indices, self._item_scale, at_users, at_items)


def working_bytes(matrix: Matrix, threads: int) -> int:
    """The interactions both ways round, and each thread's panels."""
    users, items = matrix.shape
    return int(24 * matrix.nnz + threads * 4 * PANEL * (users + 2 * items))


def _aligned_panel(rows: int) -> Floats:
    """A row that starts a cache line is read in two lines, not three."""
    room = np.empty(rows * PANEL + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * PANEL].reshape(rows, PANEL)


@instruction
def _sum_of_rows(
    _: Any, panel: Any, columns: Any, start: Any, stop: Any, scale: Any, out: Any
) -> Any:
    """out = scale · sum(panel[columns[start:stop]]). Numba would not keep the sum in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = ir.VectorType(ir.FloatType(), PANEL)
        rows, indices, target = (
            context.make_array(signature.args[at])(context, builder, args[at]).data
            for at in (0, 1, 5)
        )
        rows, target = (builder.bitcast(each, row.as_pointer()) for each in (rows, target))
        total = cgutils.alloca_once(builder, row)
        builder.store(row(None), total)
        with cgutils.for_range_slice(builder, args[2], args[3], args[2].type(1)) as (entry, _):
            address = builder.gep(rows, [builder.load(builder.gep(indices, [entry]))])
            builder.store(builder.fadd(builder.load(total), builder.load(address, align=4)), total)
        first = builder.insert_element(row(None), args[4], ir.IntType(32)(0))
        factor = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PANEL)(None))
        builder.store(builder.fmul(builder.load(total), factor), target, align=4)
        return context.get_dummy_value()

    return types.void(panel, columns, start, stop, types.float32, out), emit


@kernel
def _sum_rows(
    offsets: Indices, columns: Indices, scale: Floats, panel: Floats, out: Floats
) -> None:
    """out = diag(scale) · pattern · panel."""
    for row in range(len(scale)):
        _sum_of_rows(panel, columns, offsets[row], offsets[row + 1], scale[row], out[row])


@kernel
def _transpose(panel: Floats, factors: Floats, terms: Floats, out: Floats) -> None:
    for first in range(0, len(panel), 64):
        for k in range(PANEL):
            for row in range(first, min(first + 64, len(panel))):
                out[k, row] = panel[row, k] * factors[row] + terms[row]
