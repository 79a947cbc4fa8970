"""Writing load's tables. Equal content gives equal bytes, however it was read."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import one_string, to_arrow
from graphmill.storage.readers.nodes.matrix import FeatureMatrix
from graphmill.storage.renumbering import Keys, unpack
from graphmill.tasks.stages.load.job import LoadJob
from graphmill.tasks.stages.load.rows import EdgeRows
from graphmill.tasks.stages.load.vertices import Vertices

PART_EDGES = 1 << 21
_FEATURE_GROUP_BYTES = 4 << 20
# Sorted integers: deltas are smaller than a dictionary or a codec would make them, and faster.
_DELTA = "DELTA_BINARY_PACKED"


def table_parts(edges: int) -> list[tuple[int | None, range]]:
    """Each part's number and rows. A small table is one file, with no number."""
    if edges <= PART_EDGES:
        return [(None, range(edges))]
    starts = range(0, edges, PART_EDGES)
    return [(part, range(at, min(at + PART_EDGES, edges))) for part, at in enumerate(starts)]


def write_edges(
    draft: Draft, part: int | None, keys: Keys, weights: NDArray[np.float64] | None
) -> None:
    columns = dict(zip(("src", "dst"), map(to_arrow, unpack(keys)), strict=True))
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
        column_encoding={"src": _DELTA, "dst": _DELTA},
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
        column_encoding=dict.fromkeys(("src", "dst", "time"), _DELTA),
        compression="none",
        write_statistics=["time"],
    )


def write_vertices(draft: Draft, vertices: Vertices) -> None:
    index = np.arange(len(vertices), dtype=np.int32)
    columns = {"id": pa.concat_arrays(vertices.sides), "index": to_arrow(index)}
    if len(vertices.sides) == 2:
        words = pa.concat_arrays([one_string(b"src"), one_string(b"dst")])
        columns["side"] = words.take(to_arrow((index >= len(vertices.sides[0])).view(np.int8)))
    table = pa.table(columns)
    draft.write("vertices", table, use_dictionary=["side"], column_encoding={"index": _DELTA})


def write_edge_counts(draft: Draft, ends: NDArray[np.int64], directed: bool) -> None:
    """Each vertex's edges, repeats included. Without repeats they are its degrees, and left out."""
    columns = {"edge_count": ends.sum(axis=0)}
    if directed:
        columns = {"out_edge_count": ends[0], "in_edge_count": ends[1]}
    draft.write("edge_counts", pa.table({name: to_arrow(c) for name, c in columns.items()}))


def write_labels(draft: Draft, job: LoadJob, vertices: Vertices) -> int:
    """The node table's labels, else the file's own. Gives how many vertices have one."""
    nodes = job.nodes
    own = next((file.labels for file in job.files if file.labels is not None), None)
    if nodes is not None and nodes.label is not None:
        columns = {"label": _by_vertex(nodes.label, vertices.node_rows)}
    elif own is not None:
        columns = {"label": _by_vertex(own, vertices.declared_rows)}
    else:
        return 0
    if nodes is not None and nodes.split is not None:
        columns["split"] = _by_vertex(nodes.split, vertices.node_rows)
    draft.write("labels", pa.table(columns))
    return len(vertices) - int(columns["label"].null_count)


def write_features(draft: Draft, features: FeatureMatrix, vertices: Vertices) -> None:
    width = features.shape[1]
    step = max(1, _FEATURE_GROUP_BYTES // (4 * width))
    exact = [(f"exact_{at}", pa.float64()) for at in features.exact]
    schema = pa.schema([("features", pa.list_(pa.float32(), width)), *exact])
    with draft.writer("features", schema, use_dictionary=False, write_statistics=False) as writer:
        for start in range(0, len(vertices), step):
            rows = vertices.node_rows[start : start + step]
            block = features.rounded[rows]
            block[rows < 0] = 0
            column = pa.FixedSizeListArray.from_arrays(to_arrow(block.reshape(-1)), width)
            more = [to_arrow(np.where(rows < 0, 0, each[rows])) for each in features.exact.values()]
            writer.write_table(pa.Table.from_arrays([column, *more], schema=schema))


def _by_vertex(column: pa.Array, rows: NDArray[np.int32]) -> pa.Array:
    padded = pa.concat_arrays([column, pa.nulls(1, column.type)])
    return padded.take(to_arrow(np.where(rows < 0, len(column), rows)))
