"""The weighted arcs of some vertices, with the part and row of each far end.

What a row needs to know of its neighbours comes in windows, so the same code serves a graph in
memory and a range of one that is not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.adjacency import Adjacency, Offsets, Targets, Tile, Windows, gather
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Model
from graphmill.engines.jit import kernel, prefetch

# The columns of the matrix of places: a vertex's part, its row there, and its degree.
HOME, ROW, DEGREE = range(3)
# A matrix that is written in slices has no known width, so its slices have the greatest.
ANY_WIDTH = 2**31 - 1
_AHEAD = 12


@dataclass(frozen=True, eq=False)
class Slice:
    """Consecutive owned rows of a part: the operator inside the part, and the cut arcs."""

    inside: Matrix
    cut: Matrix
    """A column for each vertex of the graph."""
    homes: Indices
    """The part that owns the far end of each cut arc."""

    @cached_property
    def ghosts(self) -> tuple[Matrix, Matrix]:
        """The cut arcs as (rows × ghost rows) @ (ghost rows × vertices)."""
        offsets = self.cut.indptr
        has_cut_arc = np.diff(offsets) > 0
        starts = np.r_[offsets[:-1][has_cut_arc], offsets[-1]]
        means, totals = row_normalise(make_csr(self.cut.data, self.cut.indices, starts, ANY_WIDTH))
        links = np.r_[0, np.cumsum(has_cut_arc)]
        return make_csr(totals, np.arange(len(totals)), links, len(totals)), means


@dataclass(frozen=True, eq=False)
class Arcs:
    """Rows of the whole graph's operator."""

    adjacency: Adjacency
    weights: Floats
    homes: Indices
    columns: Indices

    def split(self, rows: range, homes: Indices | int, owned: int) -> Slice:
        """These rows, given the part of all or of each, and that part's number of vertices."""
        offsets = self.adjacency.offsets[rows.start : rows.stop + 1]
        own = homes if isinstance(homes, int) else np.repeat(homes, np.diff(offsets))
        is_cut = self.homes[offsets[0] : offsets[-1]] != own
        inner, outer = np.flatnonzero(~is_cut) + offsets[0], np.flatnonzero(is_cut) + offsets[0]
        starts = np.searchsorted(inner, offsets)
        inside = make_csr(self.weights[inner], self.columns[inner], starts, owned)
        far = self.adjacency.targets.view(np.int32)[outer]
        cut = make_csr(self.weights[outer], far, offsets - offsets[0] - starts, ANY_WIDTH)
        return Slice(inside, cut, self.homes[outer])


def places_of(homes: Indices, counts: NDArray[np.int64]) -> Indices:
    """The places of the next vertices, degrees apart. It adds them to each part's `counts`."""
    places = np.zeros((len(homes), 3), np.int32)
    places[:, HOME] = homes
    _number_rows(places, counts)
    return places


def without_cut(adjacency: Adjacency, homes: Indices, places: Windows) -> Adjacency:
    """The arcs that stay within a part. `homes` are the rows' own parts."""
    keep = np.empty(len(adjacency.targets), np.bool_)

    def compare(tile: Tile, window: Indices) -> None:
        keep[tile.arcs] = window[tile.far, HOME] == homes[tile.rows]

    gather(adjacency, places, compare)
    return adjacency.where(keep)


def with_model_loops(adjacency: Adjacency, vertices: Indices, model: Model) -> Adjacency:
    return adjacency.with_loops(vertices) if model == "gcn" else adjacency


def weigh(adjacency: Adjacency, places: Windows, model: Model, threads: int = 1) -> Arcs:
    """D^-½ (A + I) D^-½ for a GCN, whose rows must have their loops, and D^-1 A for GraphSAGE."""
    sizes, count = adjacency.degrees.clip(min=1).astype(np.float32), len(adjacency.targets)
    left = np.asarray(1 / (np.sqrt(sizes) if model == "gcn" else sizes), np.float32)
    found = np.empty(count, np.float32), np.empty(count, np.int32), np.empty(count, np.int32)

    def look_up(tile: Tile, window: Indices) -> None:
        _look_up(*tile, window, left, model == "gcn", *found)

    gather(adjacency, places, look_up, threads)
    return Arcs(adjacency, *found)


def add_product(
    adjacency: Adjacency, weights: Floats, windows: Windows, out: Floats, threads: int = 1
) -> None:
    """Add each row's weighted sum of its neighbours' rows to the first columns of `out`."""
    if out.size:
        gather(adjacency, windows, lambda tile, rows: _add_rows(*tile, rows, weights, out), threads)


def product(weights: Matrix, windows: Windows, width: int, threads: int = 1) -> Floats:
    """`weights @ matrix`, where each row of `weights` has ascending columns."""
    out = np.zeros((weights.shape[0], width), np.float32)
    targets = np.asarray(weights.indices, np.int32).view(np.uint32)
    adjacency = Adjacency(weights.indptr.astype(np.int64), targets)
    add_product(adjacency, weights.data, windows, out, threads)
    return out


def row_normalise(weights: Matrix) -> tuple[Matrix, NDArray[Any]]:
    """Rows scaled to sum to one, and their original sums. No row may be empty."""
    totals = np.add.reduceat(weights.data, weights.indptr[:-1], dtype=np.float64)
    shares = weights.data / np.repeat(totals.astype(np.float32), np.diff(weights.indptr))
    return make_csr(shares, weights.indices, weights.indptr, weights.shape[1]), totals


def rows_by_far_part(arcs: Arcs, rows: Indices, homes: Indices, parts: int) -> list[Indices]:
    """For each part, those of `rows` that have a cut arc into it, in the order given.

    The graph is undirected, so these are that part's outside neighbours. `homes` is by row.
    """
    arguments = arcs.adjacency.offsets, arcs.homes, rows, homes
    cursors = np.zeros(parts, np.int64)
    _list_by_far_part(*arguments, cursors, np.empty(0, np.int32))
    ends = np.cumsum(cursors)
    listed = np.empty(ends[-1], np.int32)
    _list_by_far_part(*arguments, ends - cursors, listed)
    return np.split(listed, ends[:-1])


@kernel
def _number_rows(places: Indices, counts: NDArray[np.int64]) -> None:
    for place in places:
        place[ROW] = counts[place[HOME]]
        counts[place[HOME]] += 1


@kernel
def _look_up(
    rows: Targets,
    arcs: Offsets,
    far: Targets,
    places: Indices,
    left: Floats,
    symmetric: bool,
    weights: Floats,
    homes: Indices,
    columns: Indices,
) -> None:
    for i, arc in enumerate(arcs):
        prefetch(places, np.int64(far[min(i + 2 * _AHEAD, len(far) - 1)]) * 3)
        homes[arc], columns[arc] = places[far[i], HOME], places[far[i], ROW]
        weight = left[rows[i]]
        if symmetric:
            weight *= np.float32(1) / np.sqrt(np.float32(places[far[i], DEGREE] + 1))
        weights[arc] = weight


@kernel
def _add_rows(
    rows: Targets, arcs: Offsets, far: Targets, window: Floats, weights: Floats, out: Floats
) -> None:
    width = window.shape[1]
    for i, arc in enumerate(arcs):
        ahead = min(i + _AHEAD, len(far) - 1)
        for column in range(0, min(width + 15, 64), 16):
            prefetch(window, np.int64(far[ahead]) * width + min(column, width - 1))
        source, target, weight = window[far[i]], out[rows[i]], weights[arc]
        for column in range(width):
            target[column] += weight * source[column]


@kernel
def _list_by_far_part(
    offsets: Offsets,
    far_homes: Indices,
    rows: Indices,
    homes: Indices,
    cursors: NDArray[np.int64],
    listed: Indices,
) -> None:
    """With no room in `listed`, it only counts."""
    last_row = np.full(len(cursors), -1, np.int32)
    for row in rows:
        last_row[homes[row]] = row
        for home in far_homes[offsets[row] : offsets[row + 1]]:
            if last_row[home] != row:
                last_row[home] = row
                if len(listed):
                    listed[cursors[home]] = row
                cursors[home] += 1
