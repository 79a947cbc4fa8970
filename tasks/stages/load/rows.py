"""Edge rows in memory, with their ends as indices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.readers.times import Microseconds
from graphmill.storage.renumbering import Indices


@dataclass(frozen=True)
class EdgeRows:
    """The fields are the columns of `events`. Chunks and the shuffle carry any that is added."""

    src: Indices
    dst: Indices
    weight: NDArray[np.float64] | None = None
    time: Microseconds | None = None

    @classmethod
    def joined(cls, parts: Sequence["EdgeRows"]) -> "EdgeRows":
        if len(parts) == 1:
            return parts[0]
        columns = [part.columns for part in parts]
        return cls(**{name: np.concatenate([c[name] for c in columns]) for name in columns[0]})

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "EdgeRows":
        return EdgeRows(**{name: column[rows] for name, column in self.columns.items()})

    def renumbered(self, ranks: Sequence[Indices]) -> "EdgeRows":
        """With each end's index replaced by its entry in `ranks`, which has an array a side."""
        return replace(self, src=ranks[0][self.src], dst=ranks[-1][self.dst])

    def without_loops(self) -> "EdgeRows":
        proper = self.src != self.dst
        return self if proper.all() else self[proper]


def count_ends(parts: Iterable[EdgeRows], vertices: int) -> NDArray[np.int64]:
    """How often each vertex is a source, and a target."""
    counts = np.zeros((2, vertices), np.int64)
    for rows in parts:
        np.add.at(counts[0], rows.src, 1)
        np.add.at(counts[1], rows.dst, 1)
    return counts


def slices_of(lengths: Sequence[int], rows: range) -> list[tuple[int, slice]]:
    """Where some rows of a concatenation lie: the number of each array, and the slice of it."""
    starts = accumulate(lengths, initial=0)
    cuts = [
        (at, slice(max(rows.start - start, 0), min(rows.stop - start, length)))
        for at, (length, start) in enumerate(zip(lengths, starts, strict=False))
    ]
    return [(at, cut) for at, cut in cuts if cut.start < cut.stop]
