"""The table that joins every per-vertex result.

All those tables are in index order, so joining is setting their columns side by side.
"""

from contextlib import ExitStack

import pyarrow as pa

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.context import Context

_GROUP_ROWS = 1 << 20
# Rows are held beside the next ones, and again while they are encoded.
_COPIES = 4


def write_vertices(context: Context) -> list[str]:
    """Write the table `vertices`, and give its columns."""
    graph, (sources, titles) = context.graph, _sources(context)
    row_bytes = _COPIES * sum(output.table(name).row_bytes(own) for output, name, own in sources)
    if context.must_divide("the report's join", graph.vertices * row_bytes, "arrow", driver=True):
        # Larger slices would be no quicker, and Arrow is slow to give back what it has freed.
        share = context.cluster.room("arrow", driver=True) // 4
        step = min(_GROUP_ROWS, share // row_bytes + 1)
        slices = [output.table(name).slices(step, own) for output, name, own in sources]
    else:
        slices = [iter([output.read(name, own)]) for output, name, own in sources]
    with context.progress("Joining", graph.vertices) as advance, ExitStack() as opened:
        writer = None
        for tables in zip(*slices, strict=True):
            rows = pa.table([column for table in tables for column in table.columns], titles)
            writer = writer or opened.enter_context(context.draft.writer("vertices", rows.schema))
            writer.write_table(rows)
            advance(len(rows))
    return titles


def _sources(context: Context) -> tuple[list[tuple[Output, str, list[str]]], list[str]]:
    """Each table with the columns that it gives, and all those columns' names in the join."""
    titles = context.graph.id_columns
    sources: list[tuple[Output, str, list[str]]] = [(context.graph, "vertices", list(titles))]
    for stage, output in context.inputs.items():
        for name in registry.stages()[stage].per_vertex:
            columns = output.table(name).schema.names if name in output.tables else []
            if own := [column for column in columns if column not in ("id", "side")]:
                sources.append((output, name, own))
            for column in own:
                # A name that an earlier stage has taken gets this stage's before it.
                titles.append(f"{stage}_{column}" if column in titles else column)
    return sources, titles
