"""Making the table: the vertices' own columns, then the neighbours', then the rows of them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from graphmill.tasks.data.features.table import Column
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.features import divided, whole
from graphmill.tasks.stages.features.catalogue import Base
from graphmill.tasks.stages.features.own import write_own

# A lower bound on the degrees, and on one computed column with its float32 copy.
DRIVER_VERTEX_BYTES = 16


def run(context: Context) -> Result:
    graph, what = context.graph, "making the features"
    need = DRIVER_VERTEX_BYTES * graph.vertices
    context.cluster.require_memory("features", need, "load fewer vertices", driver=True)
    worker, driver = whole.needs(context)
    if context.cluster.is_local and whole.is_small(graph):
        divides = context.must_divide(what, max(worker, driver), driver=True)
    else:
        divides = context.must_divide(what, worker) or context.must_divide(
            what, driver, driver=True
        )
    with context.timed("prepare"):
        room = context.cluster.room(driver=True)
        own = write_own(graph, context.scratch, context.options.columns, room)
    if divides:
        features, gpu = divided.write_features(context, own), False
    else:
        features, gpu = whole.write_features(context, own)
    described = [feature.described(name) for name, feature in features.items()]
    context.draft.write("feature_columns", pa.Table.from_pylist(list(map(asdict, described))))
    _note_sparse_columns(context, own)
    metrics = {
        "columns": len(described),
        "own_columns": sum(column.own for column in described),
        "hops": max(column.hops for column in described),
        "vertices": graph.vertices,
    }
    return Result(metrics, [_overview(described)], "gpu" if gpu else "cpu")


def _note_sparse_columns(context: Context, own: Sequence[Base]) -> None:
    kept = sum(base.reach > 0 for base in own)
    if kept < len(own) and context.options.hops and not context.options.columns:
        context.note(
            f"of the node table's {len(own):,} columns, the {kept:,} that are least often zero "
            "are aggregated over neighbours"
        )


def _overview(described: Sequence[Column]) -> Table:
    counts = Counter((column.kind, column.hops) for column in described)
    hops = sorted({column.hops for column in described})
    titles = [("of the vertex", "1 hop away")[h] if h < 2 else f"{h} hops away" for h in hops]
    rows: list[list[Cell]] = [
        ["node table" if kind == "own" else kind, *(counts[kind, hop] for hop in hops)]
        for kind in dict.fromkeys(column.kind for column in described)
    ]
    return Table("Feature columns", ["from", *titles], rows)
