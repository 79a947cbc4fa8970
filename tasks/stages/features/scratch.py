"""Columns on their way to the table. They wait in the store, so that no process holds them all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.files import Location
from graphmill.storage.outputs import open_parquet
from graphmill.storage.readers.buffers import to_arrow

# Most of these floats neither repeat nor compress, and trying takes longer than computing them.
PLAIN: dict[str, Any] = {"use_dictionary": False, "compression": "none", "write_statistics": False}
GROUP_ROWS = 1 << 15


def as_table(columns: Mapping[str, NDArray[Any]]) -> pa.Table:
    arrays = [to_arrow(np.ascontiguousarray(values)) for values in columns.values()]
    schema = pa.schema(pa.field(n, a.type, False) for n, a in zip(columns, arrays, strict=True))
    return pa.Table.from_arrays(arrays, schema=schema)


def side_by_side(tables: Sequence[pa.Table]) -> pa.Table:
    schema = pa.schema(field for table in tables for field in table.schema)
    return pa.Table.from_arrays([c for table in tables for c in table.columns], schema=schema)


def read_rows(file: Location, names: Sequence[str], rows: range) -> pa.Table:
    with open_parquet(file) as parquet:
        sizes = [parquet.metadata.row_group(g).num_rows for g in range(parquet.num_row_groups)]
        starts = np.r_[0, np.cumsum(sizes)]
        first = int(np.searchsorted(starts, rows.start, "right")) - 1
        groups = range(first, int(np.searchsorted(starts, rows.stop)))
        table = parquet.read_row_groups(groups, names)
    return table.select(names).slice(rows.start - starts[first], len(rows))
