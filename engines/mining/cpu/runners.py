"""Each kind of term bound to a graph and to one thread's workspace."""

from collections.abc import Callable
from math import comb

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.by_bitmaps import BitmapWriter
from graphmill.engines.mining.cpu.cache import load_kernel
from graphmill.engines.mining.cpu.cliques import CliqueSearch
from graphmill.engines.mining.cpu.machine import whole
from graphmill.engines.mining.cpu.short_cycles import (
    count_pentagons,
    count_squares,
    count_triangles,
    credit_triangles,
    triangle_queue,
)
from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.plan import Plan
from graphmill.engines.mining.ranked import BLOCK, RankedGraph
from graphmill.engines.mining.terms import Pentagons, Pivots, Squares, Stars, Term, Triangles
from graphmill.engines.stopping import call_stoppable

Roots = NDArray[np.uint32]
# Takes roots and the credits to add to (empty for a total), and gives the term's value.
Runner = Callable[[Roots, NDArray[np.int64]], int]


def cpu_runner(term: Term, graph: RankedGraph) -> Runner:
    rows = (graph.offsets, graph.split, graph.targets, graph.later)
    match term:
        case Plan():
            search, credit = plan_search(term, graph), sum(term.pattern.weights) or 1
            return lambda roots, at: credit * whole(*search(roots, at, 0))
        case Stars():
            return _stars(term, graph)
        case Triangles():
            marks = np.zeros(graph.vertices + 1, np.uint8)
            arguments = (*rows, graph.up_offsets, graph.up_targets, marks)
            if term.per_vertex:
                return lambda roots, at: 3 * credit_triangles(roots, *arguments, at)
            queue = triangle_queue(graph.up_targets)
            return lambda roots, _: count_triangles(roots, *arguments, queue)
        case Squares():
            wedges, credit = np.zeros(graph.vertices + 1, np.uint32), 8 if term.per_vertex else 1
            return lambda roots, at: credit * whole(*count_squares(roots, *rows, wedges, at))
        case Pentagons():
            table, entries = np.zeros((2, graph.vertices + 1), np.uint32)
            buffers = (*rows, graph.up_offsets, graph.up_targets, table, entries)
            # A chunk's share may be negative.
            return lambda roots, _: (whole(*count_pentagons(roots, *buffers)) ^ 2**127) - 2**127
        case Pivots():
            cliques, credit = CliqueSearch(graph, term.size), term.size if term.per_vertex else 1
            return lambda roots, at: credit * cliques.count(roots, at)


def plan_search(plan: Plan, graph: RankedGraph) -> Callable[..., tuple[int, int]]:
    """The generated kernel with its buffers. It still takes roots, an output and a callback."""
    kernel = load_kernel(numba_source(plan))
    profile, vertices = graph.profile, graph.vertices + 1
    room = (profile.max_higher if plan.local and plan.upward else profile.max_degree) + 2 * BLOCK
    workspace: tuple[NDArray[np.generic], ...]
    if plan.local:
        writer = BitmapWriter(plan)
        workspace = (
            graph.up_offsets,
            graph.up_targets,
            np.zeros(vertices, np.uint16),
            np.empty(room, np.uint16),
            np.empty((room + len(writer.bases + writer.kept)) * (room // 64 + 1), np.int64),
        )
    else:
        workspace = (
            np.zeros(vertices, np.uint8),
            np.empty((len(plan.stored) + 1) * room, np.uint32),
            np.zeros(2 * len(plan.tables) * vertices, np.uint32),
            np.zeros(len(plan.tables) * vertices * plan.per_vertex, np.int64),
            np.zeros(len(plan.masks) * profile.mask_words, np.int64),
        )
    rows = (graph.offsets, graph.split, graph.targets, graph.labels)
    wanted = np.array(plan.pattern.labels, np.int32)
    arguments = (*rows, *workspace, wanted, room)
    return lambda roots, out, flush: call_stoppable(kernel, roots, *arguments, out, flush)


def _stars(term: Stars, graph: RankedGraph) -> Runner:
    # Degrees ascend with rank, so equal ones are runs.
    firsts = np.flatnonzero(np.diff(graph.degrees, prepend=-1))
    degrees = graph.degrees[firsts].tolist()
    centred = [comb(degree, term.leaves) for degree in degrees]
    as_leaf = [comb(max(degree - 1, 0), term.leaves - 1) for degree in degrees]
    credits = np.array([[n % 2**64 for n in half] for half in (centred, as_leaf)], np.uint64)

    def run(roots: Roots, at: NDArray[np.int64]) -> int:
        kinds = np.searchsorted(firsts, roots, side="right") - 1
        counts = np.bincount(kinds)
        present = np.flatnonzero(counts)
        pairs = zip(present.tolist(), counts[present].tolist(), strict=True)
        stars: int = sum(centred[kind] * count for kind, count in pairs)
        if not term.per_vertex:
            return stars
        at.reshape(2, -1)[:, roots] = credits[:, kinds].view(np.int64)
        return stars * (term.leaves + 1)

    return run
