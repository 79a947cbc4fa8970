"""A sparse matrix from SciPy's `save_npz`: entry (i, j) is an edge from i to j, counted from 0."""

import io
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.model import EdgeFile, Edges, check_declared, held_piece
from graphmill.storage.readers.tables.source import MemoryFragment, TableSource

# Features are stored dense.
_FEATURE_CELLS = 2**31 - 1


def read_npz(source: InputFile, settings: LoadSettings) -> EdgeFile:
    entries, symmetric = matrix_entries(_matrix(source))
    rows, columns = entries.shape
    bipartite = rows != columns or settings.bipartite
    src, dst = entries.row.astype(np.int64), entries.col.astype(np.int64)
    weight = None
    place = partial(_entry_place, source.name, src, dst)
    if entries.dtype != np.bool_ and settings.wants_weights:
        weight = entries.data.astype(np.float64)
        if (row := first_true(~np.isfinite(weight))) is not None:
            raise InputError(f"{place(row)}: the weight {weight[row]} is not a finite number")
    sides = (rows, columns) if bipartite else (rows,)
    return EdgeFile(
        source.name,
        "npz",
        [held_piece(Edges(to_arrow(src), to_arrow(dst), weight, place))],
        memory=0,
        weighted=weight is not None,
        directed=not (symmetric or bipartite),
        bipartite=bipartite,
        declared=tuple(to_arrow(np.arange(count)) for count in sides),
    )


def open_feature_matrix(source: InputFile) -> TableSource:
    """As a node table: row i holds the features of the vertex i."""
    matrix = _matrix(source)
    rows, width = matrix.shape
    if rows * width > _FEATURE_CELLS:
        raise InputError(
            f"{source.name}: {rows:,} by {width:,}: the limit is {_FEATURE_CELLS:,} cells"
        )
    dense = matrix.astype(np.result_type(matrix.dtype, np.float32)).toarray()
    features = pa.FixedSizeListArray.from_arrays(to_arrow(dense.ravel()), width)
    table = pa.table({"id": to_arrow(np.arange(rows)), "features": features})
    fragment = MemoryFragment(source.name, table)
    return TableSource(source.name, "npz", table.schema, [fragment], table.nbytes)


def matrix_entries(matrix: Any) -> tuple[Any, bool]:
    """The entries that are not zero, each once and as coordinates, and whether it is symmetric."""
    entries = matrix.tocsr(copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    rows, columns = entries.shape
    return entries.tocoo(), rows == columns and (entries != entries.T).nnz == 0


def _matrix(source: InputFile) -> Any:
    from scipy import sparse

    with source.open() as file:
        content = io.BytesIO(file.read())
    try:
        matrix: Any = sparse.load_npz(content)
        # Indices out of range would crash SciPy's conversions.
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except MemoryError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have errors of their own.
        said = str(error).replace(f"The file {content}", "it")
        raise InputError(
            f"{source.name}: is damaged, or not from scipy.sparse.save_npz ({said})"
        ) from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{source.name}: is not a two-dimensional matrix of real numbers")
    if 0 in matrix.shape:
        raise InputError(f"{source.name}: the matrix is empty")
    check_declared(max(matrix.shape), matrix.nnz, source.name)
    return matrix


def _entry_place(name: str, src: Any, dst: Any, row: int) -> str:
    return f"{name}, entry ({src[row]}, {dst[row]})"
