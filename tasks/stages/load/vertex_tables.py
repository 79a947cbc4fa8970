"""Writing load's per-vertex tables, a range at a time. Where the ranges end changes no byte."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import string_array, to_arrow
from graphmill.storage.readers.nodes import SPLITS
from graphmill.tasks.stages.load.job import LoadJob
from graphmill.tasks.stages.load.tables import DELTA
from graphmill.tasks.stages.load.vertices import VertexRange

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.matrix import FeatureMatrix

GROUP_ROWS = 1 << 20
_FEATURE_GROUP_BYTES = 4 << 20


@dataclass(frozen=True)
class VertexCounts:
    sides: list[int]
    labelled: int


def write_vertex_tables(
    draft: Draft, job: LoadJob, ranges: Iterable[VertexRange], advance: Callable[[float], None]
) -> VertexCounts:
    """Write `vertices`, and any of `labels` and `features`. `advance` counts vertices."""
    width = job.nodes.layout.width if job.nodes else 0
    step = max(1, _FEATURE_GROUP_BYTES // (4 * width or 1))
    sides, labelled = [0] * job.sides, 0
    with (
        _writing(
            draft, "vertices", GROUP_ROWS, use_dictionary=["side"], column_encoding={"index": DELTA}
        ) as add_ids,
        _writing(draft, "labels", GROUP_ROWS) as add_labels,
        _writing(
            draft, "features", step, use_dictionary=False, write_statistics=False
        ) as add_features,
    ):
        for vertices in ranges:
            add_ids(_ids(vertices, sum(sides), job.bipartite))
            sides[vertices.side] += len(vertices.ids)
            if (labels := _labels(job, vertices)) is not None:
                add_labels(labels)
                labelled += len(labels) - labels["label"].null_count
            if width and vertices.nodes:
                for start in range(0, len(vertices.ids), step):
                    rows = vertices.node_rows[start : start + step]
                    add_features(_features(vertices.nodes.features, rows))
            advance(len(vertices.ids))
    return VertexCounts(sides, labelled)


def write_edge_counts(draft: Draft, ranges: Iterable[NDArray[np.int64]], directed: bool) -> None:
    """Each vertex's edges, repeats included. Without repeats they are its degrees, and left out."""
    with _writing(draft, "edge_counts", GROUP_ROWS) as add:
        for ends in ranges:
            columns = {"edge_count": ends.sum(axis=0)}
            if directed:
                columns = {"out_edge_count": ends[0], "in_edge_count": ends[1]}
            add(pa.table({name: to_arrow(column) for name, column in columns.items()}))


@contextmanager
def _writing(
    draft: Draft, name: str, group_rows: int, **options: Any
) -> Iterator[Callable[[pa.Table], None]]:
    """Gives a function that takes rows, and writes them in groups of exactly `group_rows`."""
    with ExitStack() as opened:
        writer, held = None, list[pa.Table]()

        def add(table: pa.Table) -> None:
            nonlocal writer, held
            writer = writer or opened.enter_context(draft.writer(name, table.schema, **options))
            held.append(table)
            if sum(map(len, held)) >= group_rows:
                rows = pa.concat_tables(held)
                while len(rows) >= group_rows:
                    writer.write_table(rows[:group_rows].combine_chunks())
                    rows = rows[group_rows:]
                held = [rows]

        yield add
        if writer and sum(map(len, held)):
            writer.write_table(pa.concat_tables(held).combine_chunks())


def _ids(vertices: VertexRange, first: int, bipartite: bool) -> pa.Table:
    count = len(vertices.ids)
    columns = {
        "id": vertices.ids,
        "index": to_arrow(np.arange(first, first + count, dtype=np.int32)),
    }
    if bipartite:
        columns["side"] = _take(["src", "dst"], np.full(count, vertices.side, np.int8))
    return pa.table(columns)


def _labels(job: LoadJob, vertices: VertexRange) -> pa.Table | None:
    """The node table's labels, else the file's own."""
    table, nodes, rows = job.nodes, vertices.nodes, vertices.node_rows
    own = next((file.labels for file in job.files if file.labels is not None), None)
    if table and nodes and table.layout.labels is not None:
        columns = {"label": _take(table.layout.labels, _gather(nodes.label, rows, -1))}
    elif own is not None:
        columns = {"label": _take(own, vertices.declared_rows)}
    else:
        return None
    if table and nodes and table.has_split:
        columns["split"] = _take(SPLITS, _gather(nodes.split, rows, -1))
    return pa.table(columns)


def _features(features: FeatureMatrix, rows: NDArray[np.int32]) -> pa.Table:
    flat = to_arrow(_gather(features.rounded, rows, 0).reshape(-1))
    columns = {"features": pa.FixedSizeListArray.from_arrays(flat, features.shape[1])}
    for at, values in features.exact.items():
        columns[f"exact_{at}"] = to_arrow(_gather(values, rows, 0))
    return pa.table(columns)


def _gather(values: NDArray[Any], rows: NDArray[np.int32], fill: int) -> NDArray[Any]:
    """`values[rows]`, with `fill` for a row of -1."""
    if not len(values):
        return np.full((len(rows), *values.shape[1:]), fill, values.dtype)
    taken: NDArray[Any] = values[rows]
    taken[rows < 0] = fill
    return taken


def _take(values: pa.Array | Sequence[str], rows: NDArray[Any]) -> pa.Array:
    """`values.take(rows)`, with null for a row of -1."""
    column = values if isinstance(values, pa.Array) else string_array(values)
    padded = pa.concat_arrays([column, pa.nulls(1, column.type)])
    return padded.take(to_arrow(np.where(rows < 0, len(column), rows)))
