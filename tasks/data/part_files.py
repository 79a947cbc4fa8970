"""A part in the store: one file in each of four tables. docs/training.md gives the columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.approximations import Boundary
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Cut, Floats, Indices, Matrix, Part
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft, Output, open_parquet, read_parquet
from graphmill.tasks.data import PART_TABLES

_BLOCK_BYTES = 4 << 20
# Floats hardly compress, and every part reads the others' rows.
FLOAT_OPTIONS: dict[str, Any] = {
    "compression": "none",
    "use_dictionary": False,
    "write_statistics": False,
}


def list_column(rows: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


def list_rows(column: pa.ChunkedArray) -> Floats:
    rows: Floats = column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
    return rows


def block_rows(width: int) -> int:
    return max(1, _BLOCK_BYTES // (4 * max(width, 1)))


def row_blocks(file: Location, column: str, key: str | None) -> Iterator[tuple[Any, Floats]]:
    """A file's `key` column and its matrix, a row group at a time."""
    with open_parquet(file) as parquet:
        names = [name for name in (column, key) if name in parquet.schema_arrow.names]
        for group in range(parquet.num_row_groups):
            table = parquet.read_row_group(group, names, use_threads=False)
            if not len(table):
                continue
            rows = np.empty((len(table), 0), np.float32)
            if column in names:
                rows = list_rows(table[column])
            yield table[key].to_numpy() if key else None, rows


def write_owned(draft: Draft, part: int, vertices: Indices, inputs: Floats) -> None:
    _write_rows(draft, "rows", part, {"index": vertices}, inputs)


def write_boundary(draft: Draft, part: int, boundary: Boundary) -> None:
    owned = boundary.operator.shape[0] - len(boundary.inputs)
    rows = np.arange(owned, boundary.operator.shape[0], dtype=np.int32)
    _write_rows(draft, "extra", part, {"row": rows}, boundary.inputs)
    _write_matrix(draft, "operator", part, boundary.operator, "column", 0, {})
    _write_matrix(
        draft, "sources", part, boundary.sources, "index", owned, {"home": boundary.owners}
    )
    if cut := boundary.cut:
        arcs = make_csr(cut.weights, cut.columns, cut.offsets, 2**31 - 1)
        _write_matrix(draft, "cut", part, arcs, "column", 0, {"home": cut.homes})


def read_part(parts: Output, part: int, *, sources: bool, cut: bool = False) -> Part:
    """One part, from its own files alone. Only embeddings need its `sources`."""
    files = {name: parts.parts(name)[part] for name in PART_TABLES}
    vertices = read_parquet(files["rows"], ["index"])["index"].to_numpy()
    with open_parquet(files["extra"]) as parquet:
        rows = len(vertices) + parquet.metadata.num_rows
    inputs, filled = np.empty((rows, parts.metrics["width"]), np.float32), 0
    for name, key in (("rows", "index"), ("extra", "row")):
        for _, block in row_blocks(files[name], "inputs", key):
            inputs[filled : filled + len(block)] = block
            filled += len(block)
    operator = _read_matrix(read_parquet(files["operator"]), "column", range(rows), rows)
    arcs = None
    if cut and "cut" in parts.tables:
        table = read_parquet(parts.parts("cut")[part])
        offsets = np.searchsorted(table["row"].to_numpy(), np.arange(len(vertices) + 1))
        arcs = Cut(offsets, *(np.array(table[c]) for c in ("home", "column", "weight")))
    if not sources:
        return Part(part, vertices, inputs, operator, cut=arcs)
    table = read_parquet(files["sources"])
    means = _read_matrix(table, "index", range(len(vertices), rows), parts.metrics["vertices"])
    return Part(part, vertices, inputs, operator, means, table["home"].to_numpy(), arcs)


def _write_rows(
    draft: Draft, name: str, part: int, keys: Mapping[str, Indices], inputs: Floats
) -> None:
    # Parquet has no list of fixed size zero.
    columns = {**keys, "inputs": list_column(inputs)} if inputs.shape[1] else keys
    size = block_rows(inputs.shape[1])
    draft.write(name, pa.table(columns), part, row_group_size=size, **FLOAT_OPTIONS)


def _write_matrix(
    draft: Draft,
    name: str,
    part: int,
    entries: Matrix,
    column: str,
    first_row: int,
    more: Mapping[str, NDArray[Any]],
) -> None:
    rows = np.arange(first_row, first_row + entries.shape[0], dtype=np.int32)
    columns = {
        "row": np.repeat(rows, np.diff(entries.indptr)),
        column: np.asarray(entries.indices, np.int32),
        "weight": entries.data,
        **more,
    }
    encoding = {"row": "DELTA_BINARY_PACKED"}
    draft.write(name, pa.table(columns), part, column_encoding=encoding, **FLOAT_OPTIONS)


def _read_matrix(table: pa.Table, column: str, rows: range, width: int) -> Matrix:
    bounds = np.arange(rows.start, rows.stop + 1, dtype=np.int32)
    offsets = np.searchsorted(table["row"].to_numpy(), bounds)
    weights, columns = (np.require(table[c].to_numpy(), None, ["W"]) for c in ("weight", column))
    return make_csr(weights, columns, offsets, width)
