"""Loading in this process, on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from graphmill.storage.merging import merge_edges
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.model import in_order
from graphmill.storage.renumbering import (
    Indices,
    Keys,
    SimpleEdges,
    edge_keys,
    halves,
    imbalance,
    sort_edges,
)
from graphmill.tasks.data.prepared import HANDOVER
from graphmill.tasks.stages.load.chunks import Chunk, ReadTask, RowCounts
from graphmill.tasks.stages.load.job import EdgeCounts, LoadJob
from graphmill.tasks.stages.load.odd_ids import warn_of_odd_ids
from graphmill.tasks.stages.load.parse_cache import ParseCache
from graphmill.tasks.stages.load.reading import ChunkReader, ReadResult, read_files
from graphmill.tasks.stages.load.rows import EdgeRows, count_ends, slices_of
from graphmill.tasks.stages.load.tables import table_parts, write_edges, write_events
from graphmill.tasks.stages.load.vertices import VertexRange, number_vertices

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.table import NodeRows

# This many rows are sorted within the CPU's cache.
RUN_ROWS = 1 << 17


def load_in_memory(
    job: LoadJob,
    nodes: NodeRows | None,
    cache: ParseCache,
    draft: Draft,
    threads: int,
    advance: Callable[[float], None],
) -> tuple[list[VertexRange], EdgeCounts]:
    """`advance` is given the share of the input that was read."""
    vertices, rows, read = _read(job, nodes, cache, threads, advance)
    pa.default_memory_pool().release_unused()
    directed = job.directed is not False
    simple = _simplify(job, rows, directed, threads)
    if job.directed is None and imbalance(simple.keys) == 0:
        directed = False
        del simple
        simple = _simplify(job, rows, directed, threads)
    proper, edges, conflicts = sum(map(len, rows)), len(simple.keys), simple.conflicts
    src, dst = np.empty(edges, np.int32), np.empty(edges, np.int32)
    writes = [partial(_write_edges, draft, simple, src, dst, *part) for part in table_parts(edges)]
    if job.has_times:
        writes += [partial(_write_events, draft, rows, *part) for part in table_parts(proper)]
    with ThreadPoolExecutor(threads) as pool:
        written = pool.map(call, writes)
        # This thread's own work overlaps the writing.
        warn_of_odd_ids(job, sides := [side.ids for side in vertices])
        ends = [count_ends(rows, sum(map(len, sides)))] if proper > edges else None
        list(written)
    if handover := HANDOVER.get():
        weights = {} if simple.weights is None else {"weight": simple.weights}
        handover.edges[draft.folder] = {"src": src, "dst": dst, **weights}
    return vertices, EdgeCounts(read, read.edges - proper, edges, conflicts, directed, ends)


def _read(
    job: LoadJob,
    nodes: NodeRows | None,
    cache: ParseCache,
    threads: int,
    advance: Callable[[float], None],
) -> tuple[list[VertexRange], list[EdgeRows], RowCounts]:
    """The vertices, and each chunk's rows that are no loops, between those."""
    reader, unreported = ChunkReader.of(job), 1.0

    def run(tasks: Sequence[ReadTask]) -> list[ReadResult[Chunk] | None]:
        nonlocal unreported
        # The GPU takes one piece at a time. Threads that have no piece help within the others.
        at_once = 1 if job.frames else max(1, min(threads, len(tasks)))
        read = partial(reader.read, threads=-(-threads // at_once), keep=lambda chunk, _: chunk)
        results = []
        for result in in_order(read, tasks, at_once):
            results.append(result)
            advance(unreported / len(tasks))
        unreported = 0
        return results

    read = read_files(job, cache, run)
    chunks = read.chunks
    ids = [[chunk.ids[side] for chunk in chunks] for side in range(job.sides)]
    vertices, ranks = number_vertices(job, nodes, ids, threads)

    # Popping frees each chunk as soon as it is renumbered.
    chunks.reverse()
    waiting = ((chunks.pop().rows, own) for own in zip(*ranks, strict=True))
    renumbered = in_order(
        lambda each: each[0].renumbered(each[1]).without_loops(), waiting, threads
    )
    return vertices, list(renumbered), read.counts


def _simplify(job: LoadJob, chunks: list[EdgeRows], directed: bool, threads: int) -> SimpleEdges:
    total = sum(map(len, chunks))
    runs = [rows[at : at + RUN_ROWS] for rows in chunks for at in range(0, len(rows), RUN_ROWS)]

    def keys_of(rows: EdgeRows) -> Keys:
        return edge_keys(rows.src, rows.dst, directed)

    if job.has_weights and runs and not job.frames:
        # Moving the weights into one large order would miss the cache on every row.
        ordered = in_order(lambda rows: sort_edges(keys_of(rows), rows.weight), runs, threads)
        return merge_edges(ordered, total, job.rule, threads)
    keys, filled = np.empty(total, np.int64), 0
    for some in in_order(keys_of, runs, threads):
        keys[filled : filled + len(some)] = some
        filled += len(some)
    weights = [np.empty(0), *(rows.weight for rows in runs if rows.weight is not None)]
    joined = np.concatenate(weights) if job.has_weights else None
    return job.renumberer.simplify(keys, joined, job.rule)


def _write_edges(
    draft: Draft, simple: SimpleEdges, src: Indices, dst: Indices, part: int | None, rows: range
) -> None:
    """Write one part, and fill its rows of `src` and `dst`."""
    cut = slice(rows.start, rows.stop)
    src[cut], dst[cut] = halves(simple.keys[cut])
    weights = None if simple.weights is None else simple.weights[cut]
    write_edges(draft, part, src[cut], dst[cut], weights)


def _write_events(draft: Draft, chunks: list[EdgeRows], part: int | None, rows: range) -> None:
    cuts = slices_of([len(chunk) for chunk in chunks], rows) or [(0, slice(0))]
    write_events(draft, part, EdgeRows.joined([chunks[at][cut] for at, cut in cuts]))
