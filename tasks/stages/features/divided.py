"""Making the table by ranges of vertices, where no process can hold the graph.

A range's own columns need only the edges and events that touch it. Each hop is then one round, in
which a range reads the columns of the round before in windows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.features.neighbours import aggregate_windows
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_numpy, whole
from graphmill.storage.scratch import Spill
from graphmill.tasks.data.degrees import count_ends, total_degrees
from graphmill.tasks.data.ranged_graph import RangedGraph, on_pieces, shuffled
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.features.catalogue import Base, Feature, Path, choose
from graphmill.tasks.stages.features.computed import finished, offered
from graphmill.tasks.stages.features.edges import AMOUNT_COLUMNS, edge_columns
from graphmill.tasks.stages.features.events import events_have_amounts, time_window
from graphmill.tasks.stages.features.neighbours import ROW_BYTES, Piece, cut_into_pieces
from graphmill.tasks.stages.features.scratch import PLAIN, as_table, side_by_side
from graphmill.tasks.stages.features.timing import timing_of_range

# What a range holds for an arc, for an end of an event, and for a vertex's sums over neighbours.
_ARC_BYTES, _EVENT_BYTES, _VERTEX_BYTES = 14, 8, 400
_GROUP_BYTES, _LEAST_GROUP_ROWS = 1 << 25, 1 << 10
_BOTH_ENDS = ("src", "dst")


@dataclass(frozen=True)
class _Shuffled:
    """Edges by their `dst`, and amounts and times by both ends."""

    edges: Sequence[Spill]
    amounts: Sequence[Spill]
    times: Sequence[Spill]
    window: tuple[int, int] | None


@dataclass(frozen=True)
class _Job:
    ranged: RangedGraph
    features: Mapping[str, Feature]
    pieces: Sequence[Piece]
    # Each computed column's number in the scratch area.
    numbers: Mapping[Base, int]
    threads: int

    def base_columns(
        self, bases: Sequence[Base], number: int, rows: range
    ) -> dict[Base, NDArray[Any]]:
        """`rows` count from the range's first vertex."""
        ranged, own = self.ranged, [base for base in bases if base.kind == "own"]
        found = {}
        if own:
            vertices = ranged.ranges[number][rows.start : rows.stop]
            table = ranged.scratch.table("own").read(vertices, [base.name for base in own])
            found = {base: to_numpy(whole(table[base.name])) for base in own}
        for base in bases:
            if base not in found:
                name = f"columns/{self.numbers[base]}"
                found[base] = ranged.read(name, number, rows, 1, np.float32)[:, 0]
        return found


def write_features(context: Context, own: Sequence[Base]) -> dict[str, Feature]:
    graph, options, threads = context.graph, context.options, context.cluster.threads
    with context.timed("prepare"):
        ranged = _plan(context)
        computed = _write_computed(context, ranged, own)
    features = choose([*own, *computed], options.hops, graph.directed, options.columns)
    pieces = cut_into_pieces(features, ROW_BYTES)
    job = _Job(ranged, features, pieces, {base: at for at, base in enumerate(computed)}, threads)
    with context.timed("kernel"):
        if pieces:
            on_pieces(context, "Gathering columns", _write_blocks, ranged.numbers, job)
        for hops in range(1, 1 + max(len(feature.path) for feature in features.values())):
            on_pieces(context, f"Aggregating hop {hops}", _aggregate, ranged.numbers, job, hops)
    on_pieces(context, "Writing the features", _write_part, ranged.numbers, job, context.draft)
    return features


def _plan(context: Context) -> RangedGraph:
    costs = total_degrees(context.graph) * np.int64(_ARC_BYTES)
    costs += _VERTEX_BYTES
    if context.graph.has_events:
        costs += count_ends(context.graph, "events") * np.int64(_EVENT_BYTES)
    return RangedGraph.plan(context, costs)


def _write_computed(context: Context, ranged: RangedGraph, own: Sequence[Base]) -> list[Base]:
    graph, threads = context.graph, context.cluster.threads
    edges = ranged.shuffle(context, "shuffled/edges", "edges", _BOTH_ENDS, ["dst"])
    amounts: list[Spill] = []
    times: list[Spill] = []
    if graph.weighted:
        table = "events" if events_have_amounts(graph) else "edges"
        amounts = ranged.shuffle(context, "shuffled/amounts", table, AMOUNT_COLUMNS, _BOTH_ENDS)
    if graph.has_events:
        columns = (*_BOTH_ENDS, "time")
        times = ranged.shuffle(context, "shuffled/times", "events", columns, _BOTH_ENDS)
    rows = _Shuffled(edges, amounts, times, time_window(graph) if graph.has_events else None)
    label = "Computing each vertex's columns"
    bases = on_pieces(context, label, _compute, ranged.numbers, ranged, rows, own, threads)[0]
    ranged.scratch.remove("shuffled")
    for base, values in finished(graph, offered(context), [*own, *bases]):
        for number, vertices in enumerate(ranged.ranges):
            ranged.put(f"columns/{len(bases)}", number, values[vertices.start : vertices.stop])
        bases.append(base)
    return bases


def _compute(
    number: int, ranged: RangedGraph, rows: _Shuffled, own: Sequence[Base], threads: int
) -> list[Base]:
    """Keep a range's adjacency, and the columns of its edges and events."""
    graph, vertices = ranged.graph, ranged.ranges[number]
    out, back = ranged.arcs_out(number), ranged.arcs_in(number, rows.edges)
    either, by_end = out.union(back), np.stack([out.degrees, back.degrees])
    mutual = by_end.sum(axis=0) - either.degrees if graph.directed else None
    for step, adjacency in (
        {"out": out, "in": back} if graph.directed else {"any": either}
    ).items():
        ranged.put_adjacency(f"steps/{step}", number, adjacency)
    del out, back, either, adjacency
    columns = edge_columns(graph, vertices, by_end, mutual, shuffled(rows.amounts, number))
    if rows.window:
        timing = timing_of_range(
            graph, vertices, lambda: shuffled(rows.times, number), rows.window, threads
        )
        columns = chain(columns, timing)
    bases: list[Base] = []
    for base, values in finished(graph, columns, own, vertices.start):
        ranged.put(f"columns/{len(bases)}", number, values)
        bases.append(base)
    return bases


def _block_name(piece: Piece, path: Path, statistic: str) -> str:
    return f"blocks/{piece.table(path)}" + (f"-{statistic}" if path else "")


def _write_blocks(number: int, job: _Job) -> None:
    """A piece's base columns side by side, so that one neighbour is one cache line."""
    rows = range(len(job.ranged.ranges[number]))
    for piece in job.pieces:
        columns = job.base_columns(piece.bases, number, rows)
        block = np.column_stack([columns[base] for base in piece.bases])
        job.ranged.put(_block_name(piece, (), ""), number, block)


def _aggregate(number: int, job: _Job, hops: int) -> None:
    """Values travel towards the vertex, so this round makes the last `hops` steps of each path."""
    ranged, wanted = job.ranged, dict[str, dict[tuple[int, Path, str], set[str]]]()
    for piece in job.pieces:
        for feature in piece.features.values():
            if len(path := feature.path[-hops:]) == hops:
                # At the first hop, one reading of the base columns gives both statistics.
                source = _block_name(piece, path[1:], feature.statistic)
                of_step = wanted.setdefault(path[0], {})
                of_step.setdefault((piece.number, path, source), set()).add(feature.statistic)
    for step, of_step in wanted.items():
        adjacency = ranged.adjacency(f"steps/{step}", number)
        for (piece_number, path, source), statistics in of_step.items():
            piece = job.pieces[piece_number]
            windows = ranged.windows(source, len(piece.bases), piece.dtype)
            found = aggregate_windows(
                adjacency, windows, len(piece.bases), piece.dtype, job.threads
            )
            for statistic, block in zip(("mean", "max"), found, strict=True):
                if statistic in statistics:
                    ranged.put(_block_name(piece, path, statistic), number, block)
            del found, block


def _write_part(number: int, job: _Job, draft: Draft) -> None:
    tables = _row_groups(number, job)
    table = next(tables)
    with draft.writer("features", table.schema, number, **PLAIN) as writer:
        writer.write_table(table)
        for table in tables:
            writer.write_table(table)


def _row_groups(number: int, job: _Job) -> Iterator[pa.Table]:
    ranged, vertices = job.ranged, job.ranged.ranges[number]
    group_bytes = min(_GROUP_BYTES, ranged.budget // 4)
    size = max(group_bytes // (4 * len(job.features)), _LEAST_GROUP_ROWS)
    direct = {name: feature.base for name, feature in job.features.items() if not feature.path}
    for start in range(0, len(vertices), size):
        rows = range(start, min(start + size, len(vertices)))
        of_bases = job.base_columns([*direct.values()], number, rows)
        columns = {name: of_bases[base] for name, base in direct.items()}
        for piece in job.pieces:
            blocks: dict[str, NDArray[Any]] = {}
            for name, feature in piece.features.items():
                if (kept := _block_name(piece, feature.path, feature.statistic)) not in blocks:
                    block = ranged.read(kept, number, rows, len(piece.bases), piece.dtype)
                    blocks[kept] = np.ascontiguousarray(block.T)
                columns[name] = blocks[kept][piece.bases.index(feature.base)]
        ids = ranged.graph.ids(vertices[rows.start : rows.stop])
        yield side_by_side([ids, as_table({name: columns[name] for name in job.features})])
