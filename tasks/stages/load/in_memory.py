"""Loading in this process, on threads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.outputs import Draft
from graphmill.storage.readers.model import in_order
from graphmill.storage.readers.times import Span
from graphmill.storage.renumbering import Indices, Simple, edge_keys, imbalance
from graphmill.tasks.stages.load.batches import Batches, Seen
from graphmill.tasks.stages.load.job import Counts, LoadJob, count_ends
from graphmill.tasks.stages.load.tables import edge_parts, write_edges
from graphmill.tasks.stages.load.vertices import Vertices, number_vertices


@dataclass(frozen=True)
class _Numbered:
    src: list[Indices]
    dst: list[Indices]
    weights: list[NDArray[np.float64]]
    span: Span


def load_in_memory(
    job: LoadJob, draft: Draft, threads: int, advance: Callable[[int], None]
) -> tuple[Vertices, Counts]:
    vertices, edges = _read(job, threads, advance)
    pa.default_memory_pool().release_unused()
    read = sum(map(len, edges.src))
    directed = job.directed is not False
    simple, proper = _simplify(job, edges, directed, threads)
    if job.directed is None and imbalance(simple.keys) == 0:
        directed = False
        del simple
        simple, proper = _simplify(job, edges, directed, threads)
    ends = None
    if proper > len(simple.keys):
        ends = count_ends(zip(edges.src, edges.dst, strict=True), len(vertices))
    counts = Counts(
        read, read - proper, len(simple.keys), simple.conflicts, directed, edges.span, ends
    )
    del edges

    def write(part: tuple[int | None, range]) -> None:
        rows = slice(part[1].start, part[1].stop)
        weights = None if simple.weights is None else simple.weights[rows]
        write_edges(draft, part[0], simple.keys[rows], weights)

    list(in_order(write, edge_parts(len(simple.keys)), threads))
    return vertices, counts


def _read(job: LoadJob, threads: int, advance: Callable[[int], None]) -> tuple[Vertices, _Numbered]:
    batches, seen = Batches(), []
    for file in job.files:
        seen.append(Seen())
        for piece in job.pieces(file):
            for edges in piece(threads):
                batches.add(edges)
                seen[-1] += Seen.of(edges)
            advance(1)
    job.check_entries(seen)
    vertices, ranks = number_vertices(job, batches.by_side(job.sides), job.renumberer)
    return vertices, _Numbered(*batches.by_end(ranks), batches.weights, sum(seen, Seen()).span)


def _simplify(job: LoadJob, edges: _Numbered, directed: bool, threads: int) -> tuple[Simple, int]:
    """The simple graph, and how many edges were no loops."""
    keys = np.empty(sum(map(len, edges.src)), np.int64)
    weights = np.empty(len(keys)) if job.has_weights else None
    filled = 0
    for some, their_weights in in_order(
        lambda at: edge_keys(
            edges.src[at], edges.dst[at], None if weights is None else edges.weights[at], directed
        ),
        range(len(edges.src)),
        threads,
    ):
        keys[filled : filled + len(some)] = some
        if weights is not None:
            weights[filled : filled + len(some)] = their_weights
        filled += len(some)
    kept = None if weights is None else weights[:filled]
    return job.renumberer.simplify(keys[:filled], kept, job.rule), filled
