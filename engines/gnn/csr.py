"""Building and reindexing SciPy's CSR matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphmill.engines.gnn.parts import Indices, Matrix


def make_csr(weights: Any, columns: Any, offsets: Any, width: int) -> Matrix:
    """A CSR matrix with the narrowest indices that fit."""
    index: Any = np.int32 if len(columns) < 2**31 else np.int64
    arrays = np.asarray(weights, np.float32), np.asarray(columns, index), np.asarray(offsets, index)
    return sparse.csr_array(arrays, shape=(len(offsets) - 1, width))


def selection_matrix(columns: NDArray[Any], width: int) -> Matrix:
    """The matrix whose product picks the given rows."""
    return make_csr(np.ones(len(columns)), columns, np.arange(len(columns) + 1), width)


def renumber_columns(source: Matrix, columns: NDArray[Any], width: int) -> Matrix:
    """The same entries, with column j moved to `columns[j]`."""
    return make_csr(source.data, columns[source.indices], source.indptr, width)


def inverse_index(chosen: NDArray[Any], count: int) -> Indices:
    """For each of 0 … count-1, its index in `chosen`, or -1."""
    found = np.full(count, -1, np.int32)
    found[chosen] = np.arange(len(chosen), dtype=np.int32)
    return found
