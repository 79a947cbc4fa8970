"""Each kind of term bound to a graph and to one thread's workspace."""

from collections.abc import Callable
from math import comb

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.bitmap_generator import BitmapGenerator
from graphmill.engines.mining.cpu.cache import load_kernel
from graphmill.engines.mining.cpu.cliques import CliqueSearch
from graphmill.engines.mining.cpu.intrinsics import join_words
from graphmill.engines.mining.cpu.short_cycles import (
    count_pentagons,
    count_squares,
    count_triangles,
    count_vertex_triangles,
    triangle_queue,
)
from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.hubs import WHOLE
from graphmill.engines.mining.ordering import BLOCK
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import (
    Pentagons,
    PivotCliques,
    Squares,
    Stars,
    Term,
    Triangles,
    spread_directions,
)
from graphmill.engines.stopping import call_stoppable

Roots = NDArray[np.uint32]
# Takes roots and the vertex counts to add to (empty for a total), and returns the term's value.
# A plan's runner may also be given a `Piece` of the roots' work.
Runner = Callable[..., int]

_MARK_TYPES = ((8, np.uint8), (16, np.uint16), (63, np.int64))


def cpu_runner(term: Term, graph: RankedGraph) -> Runner:
    csr = graph.csr
    match term:
        case SearchPlan():
            search, weight = plan_search(term, graph), sum(term.pattern.weights) or 1
            return lambda roots, counts, piece=WHOLE: (
                weight * join_words(*search(roots, counts, 0, piece))
            )
        case Stars():
            return _stars(term, graph)
        case Triangles():
            marks = np.zeros(graph.vertices + 1, np.uint8)
            if term.per_vertex:
                return lambda roots, counts: 3 * count_vertex_triangles(roots, *csr, marks, counts)
            queue = triangle_queue(csr.dag_targets)
            return lambda roots, _: count_triangles(roots, *csr, marks, queue)
        case Squares():
            wedges, weight = np.zeros(graph.vertices + 1, np.uint32), 8 if term.per_vertex else 1
            arrays = csr.offsets, csr.split, csr.targets, csr.suffix_lengths, wedges
            return lambda roots, counts: weight * join_words(*count_squares(roots, *arrays, counts))
        case Pentagons():
            tables = np.zeros((2, graph.vertices + 1), np.uint32)
            # A chunk's share may be negative.
            return lambda roots, _: join_words(*count_pentagons(roots, *csr, *tables), signed=True)
        case PivotCliques():
            cliques, weight = CliqueSearch(graph, term.size), term.size if term.per_vertex else 1
            return lambda roots, counts: weight * cliques.count(roots, counts)
    raise TypeError(f"{term} has no runner of its own")


def plan_search(plan: SearchPlan, graph: RankedGraph) -> Callable[..., tuple[int, int]]:
    """The generated kernel with its buffers. It still takes roots, an output and a callback."""
    kernel = load_kernel(numba_source(plan))
    csr, stats, vertices = graph.csr, graph.stats, graph.vertices + 1
    oriented = plan.local_graph and plan.root_is_lowest
    buffer_size = (stats.max_out_degree if oriented else stats.max_degree) + 2 * BLOCK
    workspace: tuple[NDArray[np.generic], ...]
    if plan.local_graph:
        generator = BitmapGenerator(plan)
        bitmaps = buffer_size + len(generator.bases + generator.kept)
        matrix = np.empty(bitmaps * (buffer_size // 64 + 1), np.int64)
        slots, hits = np.zeros(vertices, np.uint16), np.empty(buffer_size, np.uint16)
        workspace = (csr.dag_offsets, csr.dag_targets, slots, hits, matrix)
    else:
        bits = len(plan.marked_rows)
        workspace = (
            np.zeros(vertices, next(kind for width, kind in _MARK_TYPES if bits <= width)),
            np.empty((len(plan.cpu_buffers) + 1) * buffer_size, np.uint32),
            np.zeros(2 * len(plan.tables) * vertices, np.uint32),
            np.zeros(len(plan.tables) * vertices * plan.per_vertex, np.int64),
            np.zeros(len(plan.masks) * stats.mask_words, np.int64),
        )
    rows = (csr.offsets, csr.split, csr.targets, graph.labels)
    directed = [array for direction in plan.directions for array in graph.rows(direction)]
    wanted = np.array(plan.pattern.labels, np.int32)
    arguments = (*rows, *directed, *workspace, wanted, buffer_size)
    return lambda roots, out, flush, piece=WHOLE: call_stoppable(
        kernel, roots, *arguments, *piece, out, flush
    )


def _stars(term: Stars, graph: RankedGraph) -> Runner:
    by_vertex = graph.degrees_in(term.direction)
    distinct = np.flatnonzero(np.bincount(by_vertex))
    degrees = distinct.tolist()
    centred = [comb(degree, term.leaves) for degree in degrees]
    as_leaf = [comb(max(degree - 1, 0), term.leaves - 1) for degree in degrees]
    per_degree = np.array([[n % 2**64 for n in half] for half in (centred, as_leaf)], np.uint64)

    def run(roots: Roots, counts: NDArray[np.int64]) -> int:
        kinds = np.searchsorted(distinct, by_vertex[roots])
        frequency = np.bincount(kinds)
        present = np.flatnonzero(frequency)
        pairs = zip(present.tolist(), frequency[present].tolist(), strict=True)
        stars: int = sum(centred[kind] * count for kind, count in pairs)
        if not term.per_vertex:
            return stars
        own, *_, to_leaves = counts.reshape(2 + len(spread_directions(term)), -1)
        own[roots], to_leaves[roots] = (half[kinds].view(np.int64) for half in per_degree)
        return stars * (term.leaves + 1)

    return run
