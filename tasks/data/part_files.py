"""A part in the store: one file in each of four tables. docs/training.md gives the columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Matrix, Part
from graphmill.storage.files import Location
from graphmill.storage.outputs import Output, open_parquet, read_parquet
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.data import PART_TABLES

_BLOCK_BYTES = 4 << 20
# Floats hardly compress.
FLOAT_OPTIONS: dict[str, Any] = {
    "compression": "none",
    "use_dictionary": False,
    "write_statistics": False,
}


def list_column(rows: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(to_arrow(rows.ravel()), rows.shape[1])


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


def read_part(parts: Output, part: int, *, sources: bool) -> Part:
    """One part, from its own files alone. Only embeddings and `refresh` need its `sources`."""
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
    if not sources:
        return Part(part, vertices, inputs, operator)
    table = read_parquet(files["sources"])
    first = 0 if parts.metrics["approximation"] == "refresh" else len(vertices)
    weights = _read_matrix(table, "index", range(first, rows), parts.metrics["vertices"])
    return Part(part, vertices, inputs, operator, weights, table["home"].to_numpy())


def _read_matrix(table: pa.Table, column: str, rows: range, width: int) -> Matrix:
    bounds = np.arange(rows.start, rows.stop + 1, dtype=np.int32)
    offsets = np.searchsorted(table["row"].to_numpy(), bounds)
    weights, columns = (np.require(table[c].to_numpy(), None, ["W"]) for c in ("weight", column))
    return make_csr(weights, columns, offsets, width)
