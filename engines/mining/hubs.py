"""Splitting a hub's search into pieces, so that no chunk takes much longer than the others.

Piece i of n takes the second vertices whose number is i modulo n. Numbers ascend with the degree,
so the pieces cost about the same. Each repeats what the plan does once for a root. A GPU splits a
piece further, among its warps and blocks.
"""

from typing import NamedTuple

import numpy as np

from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import Term

_MOST_HUBS = 1024
# A piece does at least this many times the work that it repeats.
_WORK_PER_SETUP = 8


class Piece(NamedTuple):
    number: int = 0
    of: int = 1


WHOLE = Piece()
# How many pieces each root is split into, from the highest-numbered down to the last that is split.
HubSplit = tuple[int, ...]


def split_hubs(
    term: Term, graph: RankedGraph, cost: float, piece_cost: float, chunks: int
) -> HubSplit:
    """Pieces of about `piece_cost`, for a term whose whole `cost` is given."""
    if not isinstance(term, SearchPlan) or term.depth < 2 or cost < 2 * piece_cost:
        return ()
    first = graph.vertices - (graph.around or graph.vertices)
    second, rows = term.loops[1], graph.csr
    starts = (rows.split if 0 in second.above else rows.offsets[:-1])[first:]
    ends = (rows.split if 0 in second.below else rows.offsets[1:])[first:]
    # A root's work is taken to grow with its neighbours, to the power of its pattern vertex's.
    seconds = (ends - starts).astype(np.float64)
    others = seconds if term.root_is_lowest else graph.degrees[first:].astype(np.float64)
    weights = seconds * others ** (len(term.pattern.neighbours[0]) - 1)
    work = (weights * (cost / max(weights.sum(), 1.0)))[::-1][:_MOST_HUBS]
    pieces = np.clip(work / piece_cost, 1, chunks).astype(np.int64)
    builds = term.local_graph + sum(t.members.level == 0 for t in term.tables + term.masks)
    for hub in np.flatnonzero(pieces > 1).tolist():
        row = graph.row(graph.vertices - 1 - hub)
        setup = 3 * len(row) + 3 * builds * int(graph.degrees[row].sum())
        pieces[hub] = max(1, min(pieces[hub], len(row), work[hub] / (_WORK_PER_SETUP * setup)))
    split = np.flatnonzero(pieces > 1)
    return tuple(pieces[: split[-1] + 1].tolist()) if len(split) else ()


def pieces_in(split: HubSplit, chunk: int, chunks: int) -> list[tuple[int, Piece]]:
    """A chunk's pieces, each with its root's place from the top. They are dealt round-robin."""
    counts = np.array(split, np.int64)
    numbers = (chunk - (np.cumsum(counts) - counts)) % chunks
    held = np.flatnonzero(numbers < counts).tolist()
    return [(hub, Piece(int(numbers[hub]), split[hub])) for hub in held]
