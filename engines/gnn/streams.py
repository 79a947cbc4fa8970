"""A part that is read a piece at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Part


@dataclass(frozen=True)
class Slab:
    """Entries of consecutive rows of a sparse matrix. The next slab may go on with the last row."""

    first: int
    matrix: Matrix

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.matrix.shape[0])

    def where(self, chosen: NDArray[np.bool_]) -> "Slab":
        """The same rows, empty unless they are `chosen`, which has a flag for each of them."""
        matrix = self.matrix
        if chosen.all():
            return self
        kept, offsets = matrix[chosen], np.r_[0, np.cumsum(np.diff(matrix.indptr) * chosen)]
        return Slab(self.first, make_csr(kept.data, kept.indices, offsets, matrix.shape[1]))


@dataclass(frozen=True)
class PartStream:
    """`Part`, with functions that read its matrices in order, in pieces of a given length."""

    number: int
    vertices: Indices
    rows: int
    """Owned and extra."""
    inputs: Callable[[int], Iterable[Floats]]
    operator: Callable[[int], Iterable[Slab]]
    cut: Callable[[int], Iterable[Slab]] | None = None
    """Under `refresh`, the arcs to other parts, with a column for each vertex of the graph."""

    @classmethod
    def of(cls, part: Part, *, refresh: bool = False) -> "PartStream":
        """For a part that is in memory already."""
        cut = part.sources if refresh else None
        return cls(
            part.number,
            part.vertices,
            len(part.inputs),
            lambda _: [part.inputs],
            lambda _: [Slab(0, part.operator)],
            None if cut is None else lambda _: [Slab(0, cut)],
        )


def slabs_of(
    rows: Indices, columns: Indices, weights: Floats, width: int, most_rows: int
) -> Iterator[Slab]:
    """Entries that are sorted by row, as slabs of at most `most_rows` rows."""
    start = 0
    while start < len(rows):
        first = int(rows[start])
        bounds = np.arange(first, min(first + most_rows, int(rows[-1]) + 1) + 1, dtype=rows.dtype)
        offsets = np.searchsorted(rows, bounds)
        entries = slice(start, int(offsets[-1]))
        yield Slab(first, make_csr(weights[entries], columns[entries], offsets - start, width))
        start = entries.stop


def ranges(start: int, stop: int, size: int) -> list[range]:
    return [range(first, min(first + size, stop)) for first in range(start, stop, size)]
