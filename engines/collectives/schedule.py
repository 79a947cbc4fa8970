"""A collective as explicit transfers, which the simulator times and the executor performs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphmill.engines.collectives.arrays import Floats, Ints

TRANSFER = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        # The blocks `first` to `first + blocks` of the source's buffer land at `into`.
        ("first", np.int32),
        ("blocks", np.int32),
        ("into", np.int32),
        # Whether they are added to what is there, or replace it.
        ("add", np.bool_),
    ]
)


@dataclass(frozen=True, eq=False)
class Order:
    """Which transfers wait for which."""

    later: Ints
    starts: Ints
    """`later[starts[t] : starts[t + 1]]` wait for transfer t."""

    @classmethod
    def of(cls, pairs: list[tuple[Ints, Ints]], transfers: int) -> "Order":
        later = np.concatenate([np.zeros(0, np.int64), *(pair[0] for pair in pairs)])
        earlier = np.concatenate([np.zeros(0, np.int64), *(pair[1] for pair in pairs)])
        starts = np.append(0, np.cumsum(np.bincount(earlier, minlength=transfers)))
        return cls(later[np.argsort(earlier, kind="stable")], starts)

    def waits(self) -> Ints:
        """How many transfers each waits for."""
        return np.bincount(self.later, minlength=len(self.starts) - 1)


@dataclass(frozen=True, eq=False)
class Schedule:
    """It holds for any size: `bounds` cut each node's buffer into blocks, in messages."""

    bounds: Floats
    transfers: NDArray[np.void]
    needs: Order
    """A transfer leaves once those that it needs have arrived."""
    follows: Order
    """A transfer may be in flight behind one that it follows, but never overtakes it."""
    shared_by_size: bool = False
    """Whether transfers share a link in proportion to their sizes, rather than equally."""

    @cached_property
    def shares(self) -> Floats:
        """Each transfer's size, in messages."""
        first = self.transfers["first"]
        shares: Floats = self.bounds[first + self.transfers["blocks"]] - self.bounds[first]
        return shares


@dataclass
class Builder:
    """Collects transfers. All arguments broadcast, and ids come back in that shape."""

    count: int = 0
    _transfers: list[NDArray[np.void]] = field(default_factory=list)
    _needs: list[tuple[Ints, Ints]] = field(default_factory=list)
    _follows: list[tuple[Ints, Ints]] = field(default_factory=list)

    def send(
        self,
        source: ArrayLike,
        target: ArrayLike,
        first: ArrayLike,
        blocks: ArrayLike,
        add: bool,
        into: ArrayLike | None = None,
    ) -> Ints:
        fields = (source, target, first, blocks, first if into is None else into, add)
        columns = np.broadcast_arrays(*fields)
        transfers = np.empty(columns[0].size, TRANSFER)
        for name, column in zip(TRANSFER.names or (), columns, strict=True):
            transfers[name] = column.ravel()
        self._transfers.append(transfers)
        self.count += len(transfers)
        return np.arange(self.count - len(transfers), self.count).reshape(columns[0].shape)

    def needs(self, later: Ints, *earlier: Ints) -> None:
        self._needs += [_paired(later, each) for each in earlier]

    def follows(self, later: Ints, earlier: Ints) -> None:
        self._follows.append(_paired(later, earlier))

    def schedule(self, bounds: Floats, shared_by_size: bool = False) -> Schedule:
        orders = (Order.of(pairs, self.count) for pairs in (self._needs, self._follows))
        return Schedule(
            bounds, np.concatenate(self._transfers), next(orders), next(orders), shared_by_size
        )


def _paired(later: Ints, earlier: Ints) -> tuple[Ints, Ints]:
    """An `earlier` of −1 stands for none."""
    later, earlier = np.broadcast_arrays(later, earlier)
    return later[earlier >= 0], earlier[earlier >= 0]
