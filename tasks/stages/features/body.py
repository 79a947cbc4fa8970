"""Making the table: the vertices' own columns, then the neighbours', then the rows of them all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.storage.outputs import Draft
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.features.structural import offered_columns
from graphmill.tasks.data.features.table import Column
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.features import neighbours
from graphmill.tasks.stages.features.catalogue import Base, Feature, choose, unused_name
from graphmill.tasks.stages.features.edges import Computed, edge_columns
from graphmill.tasks.stages.features.own import write_own
from graphmill.tasks.stages.features.scratch import GROUP_ROWS, PLAIN, as_table, read_rows
from graphmill.tasks.stages.features.timing import timing_columns

# With fewer edges than this, threads finish before workers could start and read the graph.
DASK_EDGES = 30_000_000
PART_BYTES = 1 << 26
# A lower bound on the degrees and the computed columns.
_DRIVER_VERTEX_BYTES = 48


def run(context: Context) -> Result:
    graph, options = context.graph, context.options
    pool = context.cluster.pool(small=graph.edges < DASK_EDGES)
    require = partial(context.cluster.require_memory, "features", advice="load a smaller graph")
    require(_DRIVER_VERTEX_BYTES * graph.vertices, driver=True)
    require(neighbours.memory_needed(graph), processes=pool.workers)
    scratch, directed = Draft(context.draft.folder / "scratch"), graph.directed
    with context.timed("prepare"):
        bases = write_own(graph, scratch, directed, options.columns)
        bases += _write_computed(context, pool, scratch, bases)
    features = choose(bases, options.hops, directed, options.columns)
    with context.timed("kernel"):
        homes = _write_neighbours(context, pool, scratch, features)
    _write_table(context, pool, scratch, {name: homes[name] for name in features})
    scratch.folder.remove()

    described = [feature.described(name) for name, feature in features.items()]
    context.draft.write("feature_columns", pa.Table.from_pylist(list(map(asdict, described))))
    _note_sparse_columns(context, bases)
    metrics = {
        "columns": len(described),
        "own_columns": sum(column.own for column in described),
        "hops": max(column.hops for column in described),
        "vertices": graph.vertices,
    }
    return Result(metrics, [_overview(described)])


def _write_computed(
    context: Context, pool: Pool, scratch: Draft, own: Sequence[Base]
) -> list[Base]:
    """Write the scratch table `computed`: each vertex's columns that are not the user's."""
    graph, taken, bases, columns = context.graph, {base.name for base in own}, [], {}
    sources = edge_columns(graph, pool.threads), timing_columns(context, pool), _offered(context)
    for base, values in chain(*sources):
        taken.add(name := unused_name(base.name, taken))
        with np.errstate(over="ignore"):
            columns[name] = np.asarray(values, np.float32)
        for vertex in np.flatnonzero(np.isinf(columns[name]))[:1]:
            advice = "scale the weights down, or leave them out with --weight none"
            raise InputError(
                f"vertex {graph.vertex_name(vertex)}: its {name} is too large for a 32-bit float"
                + (f"; {advice}" if base.kind == "edges" else "")
            )
        bases.append(replace(base, name=name))
    scratch.write("computed", as_table(columns), row_group_size=GROUP_ROWS, **PLAIN)
    return bases


def _offered(context: Context) -> Computed:
    for stage, offer in context.plan.table_offers.items():
        if reason := context.skipped.get(stage):
            context.warn(f"the features lack those from {stage}: {reason}")
            continue
        for name, values in offered_columns(context, stage, offer).items():
            yield Base(name, stage, offer.describe(name)), values


def _write_neighbours(
    context: Context, pool: Pool, scratch: Draft, features: Mapping[str, Feature]
) -> dict[str, str]:
    """Gives the scratch table of every column."""
    graph = context.graph
    pieces = neighbours.cut_into_pieces(features, graph.vertices)
    homes = {name: neighbours.base_table(feature.base) for name, feature in features.items()}
    total = sum(len(piece.features) for piece in pieces)
    try:
        with context.progress("Aggregating over neighbours", total) as advance:
            work = neighbours.aggregate_piece
            for piece, _ in pool.map(work, pieces, graph, scratch, pool.threads):
                homes |= {name: piece.table(each.path) for name, each in piece.features.items()}
                advance(len(piece.features))
    finally:
        neighbours.release_graph()
    pool.on_each(neighbours.release_graph)
    return homes


def _write_table(context: Context, pool: Pool, scratch: Draft, homes: Mapping[str, str]) -> None:
    graph = context.graph
    size = max(1, PART_BYTES // (4 * len(homes)))
    size -= size % GROUP_ROWS if size > GROUP_ROWS else 0
    starts = range(0, graph.vertices, size)
    parts = [
        (number if len(starts) > 1 else None, range(start, min(start + size, graph.vertices)))
        for number, start in enumerate(starts)
    ]
    with context.progress("Writing the features", len(parts)) as advance:
        for _ in pool.map(_write_part, parts, graph, scratch, homes, context.draft):
            advance(1)


def _write_part(
    part: tuple[int | None, range],
    graph: StoredGraph,
    scratch: Draft,
    homes: Mapping[str, str],
    draft: Draft,
) -> None:
    number, rows = part
    tables = [graph.ids().slice(rows.start, len(rows))]
    for home in dict.fromkeys(homes.values()):
        names = [name for name, table in homes.items() if table == home]
        tables.append(read_rows(scratch.file(home), names, rows))
    schema = pa.schema(field for table in tables for field in table.schema)
    joined = pa.Table.from_arrays([c for table in tables for c in table.columns], schema=schema)
    draft.write("features", joined.select([*tables[0].column_names, *homes]), number, **PLAIN)


def _note_sparse_columns(context: Context, bases: Sequence[Base]) -> None:
    own = [base for base in bases if base.kind == "own"]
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
