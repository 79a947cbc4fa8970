"""Making the table where each process can hold the graph, and a few columns of every vertex."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.outputs import Draft
from graphmill.tasks.cluster.gpu.memory import released_after
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.features import GPU_PATH, neighbours
from graphmill.tasks.stages.features.catalogue import Base, Feature, choose
from graphmill.tasks.stages.features.computed import finished, offered
from graphmill.tasks.stages.features.edges import AMOUNT_COLUMNS, edge_columns
from graphmill.tasks.stages.features.events import event_batches, events_have_amounts
from graphmill.tasks.stages.features.scratch import (
    GROUP_ROWS,
    PLAIN,
    as_table,
    read_rows,
    side_by_side,
)
from graphmill.tasks.stages.features.timing import PIECE_ENDS, timing_columns

# With fewer edges than this, threads finish before workers could start and read the graph.
DASK_EDGES = 30_000_000
PART_BYTES = 1 << 26


def is_small(graph: StoredGraph) -> bool:
    """Whether the driver does the workers' share too, unless there is a scheduler."""
    return bool(graph.edges < DASK_EDGES)


def needs(context: Context) -> tuple[int, int]:
    """The peak of a worker, and of the driver."""
    graph, options = context.graph, context.options
    hops = 3 if options.columns else options.hops
    arcs = 16 * graph.edges + 24 * graph.vertices
    blocks = (1 + 2 * hops) * neighbours.row_bytes(graph.vertices) * graph.vertices
    events = graph.edges + graph.metrics["duplicates"] if graph.has_events else 0
    timing = 8 * min(2 * events, PIECE_ENDS) + 200 * graph.vertices if events else 0
    columns = (120 + 200 * graph.weighted) * graph.vertices
    worker = max(arcs + blocks, timing)
    driver = columns + max(timing, arcs if graph.directed else 0)
    return worker, driver


def write_features(context: Context, own: Sequence[Base]) -> tuple[dict[str, Feature], bool]:
    """Gives the table's columns, and whether a GPU aggregated any."""
    graph, options = context.graph, context.options
    gpu = context.cluster.on_gpu(GPU_PATH, context.listener)
    pool = context.cluster.pool(small=is_small(graph), gpu=gpu)
    with released_after(pool, neighbours.release_graph):
        with context.timed("prepare"):
            bases = [*own, *_write_computed(context, pool, own, gpu)]
        features = choose(bases, options.hops, graph.directed, options.columns)
        with context.timed("kernel"):
            homes, used_gpu = _write_neighbours(context, pool, features, gpu)
    _write_table(context, pool, {name: homes[name] for name in features})
    return features, used_gpu


def _count_mutual(graph: StoredGraph, pool: Pool, gpu: bool) -> NDArray[np.int64]:
    if not gpu:
        return neighbours.count_mutual(graph, pool.threads, gpu)
    # Only the pool's processes may use a GPU.
    ((_, counts),) = pool.map(neighbours.count_mutual, [graph], pool.threads, gpu)
    return counts


def _write_computed(context: Context, pool: Pool, own: Sequence[Base], gpu: bool) -> list[Base]:
    """Write the scratch table `computed`: each vertex's columns that are not the user's."""
    graph = context.graph
    mutual = _count_mutual(graph, pool, gpu) if graph.directed else None
    amounts = graph.edge_batches(AMOUNT_COLUMNS)
    if events_have_amounts(graph):
        amounts = event_batches(graph, AMOUNT_COLUMNS)
    of_edges = edge_columns(graph, range(graph.vertices), graph.degrees_by_end(), mutual, amounts)
    sources = chain(of_edges, timing_columns(context, pool), offered(context))
    columns = dict(finished(graph, sources, own))
    table = as_table({base.name: values for base, values in columns.items()})
    context.scratch.write("computed", table, row_group_size=GROUP_ROWS, **PLAIN)
    return list(columns)


def _write_neighbours(
    context: Context, pool: Pool, features: Mapping[str, Feature], gpu: bool
) -> tuple[dict[str, str], bool]:
    """Gives the scratch table of every column, and whether a GPU made any."""
    graph = context.graph
    pieces = neighbours.cut_into_pieces(features, neighbours.row_bytes(graph.vertices))
    homes = {name: neighbours.base_table(feature.base) for name, feature in features.items()}
    total = sum(len(piece.features) for piece in pieces)
    shared, on_cpu = (graph, context.scratch, pool.threads, gpu), 0
    with context.progress("Aggregating over neighbours", total) as advance:
        for piece, on_gpu in pool.map(neighbours.aggregate_piece, pieces, *shared):
            homes |= {name: piece.table(each.path) for name, each in piece.features.items()}
            on_cpu += 0 if on_gpu else len(piece.features)
            advance(len(piece.features))
    if gpu and on_cpu:
        context.warn(
            f"{on_cpu:,} of {total:,} columns were aggregated on the CPU: the graph and their "
            "values do not fit the GPU's memory"
        )
    return homes, on_cpu < total


def _write_table(context: Context, pool: Pool, homes: Mapping[str, str]) -> None:
    graph = context.graph
    size = max(1, min(PART_BYTES, context.cluster.room() // 4) // (4 * len(homes)))
    size -= size % GROUP_ROWS if size > GROUP_ROWS else 0
    starts = range(0, graph.vertices, size)
    parts = [
        (number if len(starts) > 1 else None, range(start, min(start + size, graph.vertices)))
        for number, start in enumerate(starts)
    ]
    with context.progress("Writing the features", len(parts)) as advance:
        for _ in pool.map(_write_part, parts, graph, context.scratch, homes, context.draft):
            advance(1)


def _write_part(
    part: tuple[int | None, range],
    graph: StoredGraph,
    scratch: Draft,
    homes: Mapping[str, str],
    draft: Draft,
) -> None:
    number, rows = part
    tables = [graph.ids(rows)]
    for home in dict.fromkeys(homes.values()):
        names = [name for name, table in homes.items() if table == home]
        tables.append(read_rows(scratch.file(home), names, rows))
    joined = side_by_side(tables).select([*tables[0].column_names, *homes])
    draft.write("features", joined, number, **PLAIN)
