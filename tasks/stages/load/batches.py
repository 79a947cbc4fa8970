"""Edges that have been read and not yet numbered."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.readers.model import Edges
from graphmill.storage.readers.times import Span
from graphmill.storage.renumbering import Indices


@dataclass(frozen=True)
class Seen:
    """A file's entries, the edges among them that lie in the window, and the times of those."""

    entries: int = 0
    edges: int = 0
    span: Span = field(default_factory=Span)

    @classmethod
    def of(cls, edges: Edges) -> "Seen":
        entries = len(edges.src) if edges.entries is None else edges.entries
        return cls(entries, len(edges.src), edges.span)

    def __add__(self, other: "Seen") -> "Seen":
        return Seen(self.entries + other.entries, self.edges + other.edges, self.span | other.span)


@dataclass
class Batches:
    """Keeps the columns only: an edge's `place` would keep its text in memory too."""

    src: list[pa.Array] = field(default_factory=list)
    dst: list[pa.Array] = field(default_factory=list)
    weights: list[NDArray[np.float64]] = field(default_factory=list)
    nbytes: int = 0

    def add(self, edges: Edges) -> None:
        if not len(edges.src):
            return
        self.src.append(edges.src)
        self.dst.append(edges.dst)
        self.nbytes += edges.src.nbytes + edges.dst.nbytes
        if edges.weight is not None:
            self.weights.append(edges.weight)

    def by_side(self, sides: int) -> list[list[pa.Array]]:
        """The columns of each id space."""
        return [self.src, self.dst] if sides == 2 else [self.src + self.dst]

    def by_end(self, ranks: list[list[Indices]]) -> tuple[list[Indices], list[Indices]]:
        """The sources and the targets, from what `by_side` became."""
        columns = [column for side in ranks for column in side]
        return columns[: len(self.src)], columns[len(self.src) :]
