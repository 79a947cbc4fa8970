"""A collective as explicit transfers and the dependencies between them."""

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
class Dependencies:
    """A dependency graph over transfers, in CSR form."""

    successors: Ints
    starts: Ints
    """`successors[starts[t] : starts[t + 1]]` wait for transfer t."""

    @classmethod
    def of(cls, pairs: list[tuple[Ints, Ints]], transfers: int) -> "Dependencies":
        successors = np.concatenate([np.zeros(0, np.int64), *(pair[0] for pair in pairs)])
        predecessors = np.concatenate([np.zeros(0, np.int64), *(pair[1] for pair in pairs)])
        starts = np.append(0, np.cumsum(np.bincount(predecessors, minlength=transfers)))
        return cls(successors[np.argsort(predecessors, kind="stable")], starts)

    def in_degrees(self) -> Ints:
        """How many transfers each waits for."""
        return np.bincount(self.successors, minlength=len(self.starts) - 1)


@dataclass(frozen=True, eq=False)
class Schedule:
    """Valid for any message size: `bounds` are the block boundaries, as fractions of it."""

    bounds: Floats
    transfers: NDArray[np.void]
    needs: Dependencies
    """A transfer leaves once those that it needs have arrived."""
    follows: Dependencies
    """A transfer may be in flight behind one that it follows, but never overtakes it."""
    shared_by_size: bool = False
    """Whether transfers share a link in proportion to their sizes, rather than equally."""

    @cached_property
    def shares(self) -> Floats:
        """Each transfer's size, as a fraction of the message."""
        first = self.transfers["first"]
        shares: Floats = self.bounds[first + self.transfers["blocks"]] - self.bounds[first]
        return shares


@dataclass
class ScheduleBuilder:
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

    def needs(self, successors: Ints, *predecessors: Ints) -> None:
        self._needs += [_edges(successors, each) for each in predecessors]

    def follows(self, successors: Ints, predecessors: Ints) -> None:
        self._follows.append(_edges(successors, predecessors))

    def schedule(self, bounds: Floats, shared_by_size: bool = False) -> Schedule:
        needs = Dependencies.of(self._needs, self.count)
        follows = Dependencies.of(self._follows, self.count)
        return Schedule(bounds, np.concatenate(self._transfers), needs, follows, shared_by_size)


def _edges(successors: Ints, predecessors: Ints) -> tuple[Ints, Ints]:
    """A predecessor of −1 stands for none."""
    successors, predecessors = np.broadcast_arrays(successors, predecessors)
    return successors[predecessors >= 0], predecessors[predecessors >= 0]
