"""Writing load's edges and events. Equal content gives equal bytes, however it was read."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.renumbering import Indices
from graphmill.tasks.stages.load.rows import EdgeRows

PART_EDGES = 1 << 21
# Sorted integers: deltas are smaller than a dictionary or a codec would make them, and faster.
DELTA = "DELTA_BINARY_PACKED"


def table_parts(edges: int) -> list[tuple[int | None, range]]:
    """Each part's number and rows. A small table is one file, with no number."""
    if edges <= PART_EDGES:
        return [(None, range(edges))]
    starts = range(0, edges, PART_EDGES)
    return [(part, range(at, min(at + PART_EDGES, edges))) for part, at in enumerate(starts)]


def write_edges(
    draft: Draft, part: int | None, src: Indices, dst: Indices, weights: NDArray[np.float64] | None
) -> None:
    columns = {"src": to_arrow(src), "dst": to_arrow(dst)}
    if weights is not None:
        if not np.isfinite(weights).all():
            raise InputError(
                "--duplicates sum: a repeated edge's weights add up to more than a 64-bit float "
                "holds, about 1.8e308; scale them down, or use --duplicates count"
            )
        columns["weight"] = to_arrow(weights)
    draft.write(
        "edges",
        pa.table(columns),
        part,
        use_dictionary=False,
        column_encoding={"src": DELTA, "dst": DELTA},
        compression="none",
        write_statistics=["src"],
    )


def write_events(draft: Draft, part: int | None, rows: EdgeRows) -> None:
    columns = {name: to_arrow(column) for name, column in rows.columns.items()}
    time = columns.pop("time").view(pa.timestamp("us", "UTC"))
    draft.write(
        "events",
        pa.table(columns).add_column(2, "time", time),
        part,
        use_dictionary=False,
        column_encoding=dict.fromkeys(("src", "dst", "time"), DELTA),
        compression="none",
        write_statistics=["time"],
    )
