"""The one shape that every approximation gives a part."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int32]
Matrix: TypeAlias = "sparse.csr_array[np.float32]"
Model = Literal["gcn", "sage"]


@dataclass(frozen=True)
class RowSource:
    """A matrix with a row a vertex, which can only be read in blocks of (vertices, rows)."""

    width: int
    blocks: Callable[[], Iterable[tuple[NDArray[Any], Floats]]]


@dataclass(frozen=True)
class Part:
    """Owned rows first, then extra rows that stand for the rest of the graph."""

    number: int
    vertices: Indices
    """The owned vertices, ascending."""
    inputs: Floats
    """The first layer's aggregated features, for owned and extra rows."""
    operator: Matrix
    """How later layers aggregate, from all rows to all rows."""
    sources: "Matrix | None" = None
    """Each extra row as a weighted mean of the graph's vertices. Only embeddings need it."""
    homes: Indices | None = None
    """The part that owns the vertex of each entry of `sources`."""


def matrix(weights: Any, columns: Any, offsets: Any, width: int) -> Matrix:
    """A CSR matrix with the narrowest indices that fit."""
    index: Any = np.int32 if len(columns) < 2**31 else np.int64
    arrays = np.asarray(weights, np.float32), np.asarray(columns, index), np.asarray(offsets, index)
    return sparse.csr_array(arrays, shape=(len(offsets) - 1, width))


def selection(columns: NDArray[Any], width: int) -> Matrix:
    """The matrix whose product picks the given rows."""
    return matrix(np.ones(len(columns)), columns, np.arange(len(columns) + 1), width)


def renumbered(source: Matrix, columns: NDArray[Any], width: int) -> Matrix:
    """The same entries, with column j moved to `columns[j]`."""
    return matrix(source.data, columns[source.indices], source.indptr, width)


def positions(chosen: NDArray[Any], count: int) -> Indices:
    """Where each of 0 … count-1 stands in `chosen`, or -1."""
    found = np.full(count, -1, np.int32)
    found[chosen] = np.arange(len(chosen), dtype=np.int32)
    return found
