"""`Part`, the one form that every approximation gives a part of the graph."""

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
    """A matrix with one row per vertex, which can only be read in blocks of (vertices, rows)."""

    width: int
    blocks: Callable[[], Iterable[tuple[NDArray[Any], Floats]]]


@dataclass(frozen=True)
class Part:
    """Owned rows first, then extra rows that approximate the rest of the graph."""

    number: int
    vertices: Indices
    """The owned vertices, ascending."""
    inputs: Floats
    """The first layer's aggregated features, for owned and extra rows."""
    operator: Matrix
    """The normalised adjacency among all rows, for the layers after the first."""
    sources: "Matrix | None" = None
    """Each extra row as a weighted mean of the graph's vertices, which only embeddings need.
    Under `refresh`, which has no extra row, the owned rows' cut arcs."""
    owners: Indices | None = None
    """The part that owns the vertex of each entry of `sources`."""
