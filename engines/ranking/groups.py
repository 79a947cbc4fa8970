"""Small dense groups in a graph whose vertices are in rank order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, depth_first_order

Vertices = NDArray[np.integer[Any]]

MIN_MEMBERS, MAX_MEMBERS = 3, 100
# A group has this many times the links that chance would give it, or half of those it could have.
_DENSER_THAN_CHANCE = 4
SMALL_GROUP, _LINKS_PER_MEMBER = 12, 1.5
# A group is cut in two at this conductance or less, if at most this share is then in no group.
_SPARSE_CUT, _LOST_BY_A_CUT = 0.3, 0.1
_MAX_TO_CUT, _EIGENVECTORS, _CUTS_PER_VECTOR = 500, 3, 4


def adjacency_of(src: Vertices, dst: Vertices, count: int) -> sparse.csr_array:
    ends = np.r_[src, dst], np.r_[dst, src]
    matrix = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(count, count))
    # Arcs both ways are one link.
    matrix.data[:] = 1
    return matrix


def dense_groups(links: sparse.csr_array, reach: NDArray[np.float64]) -> list[Vertices]:
    """The 2-edge-connected components, each split where it is several groups loosely joined.

    The product of two rows' `reach` is their chance of an edge in a random graph of these degrees.
    """
    return [
        component[part]
        for component in _bridgeless_components(links)
        for part in _split(links[component][:, component], reach[component])
    ]


def _bridgeless_components(links: sparse.csr_array) -> list[Vertices]:
    _, component = connected_components(_without_bridges(links), directed=False)
    order = np.argsort(component, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(component[order])) + 1)
    return [part for part in parts if len(part) >= MIN_MEMBERS]


def _split(links: sparse.csr_array, reach: NDArray[np.float64]) -> list[Vertices]:
    """What stays too large or too loose for a ring loses its last rows, the lowest scorers."""
    count = links.shape[0]
    cuts = _sparse_cuts(links) if 2 * MIN_MEMBERS <= count <= _MAX_TO_CUT else []
    # A plain cycle has sparse cuts too, but its halves are no groups.
    lost = [count - sum(map(len, _bridgeless_components(cut))) for cut in cuts]
    if cuts and (min(lost) <= _LOST_BY_A_CUT * count or count > MAX_MEMBERS):
        return dense_groups(cuts[np.argmin(lost)], reach)
    if count <= MAX_MEMBERS and _is_dense(count, links.nnz // 2, reach.sum() ** 2 / 2):
        return [np.arange(count)]
    higher = count * 3 // 4
    return dense_groups(links[:higher, :higher], reach[:higher])


def _is_dense(members: int, links: int, by_chance: float) -> bool:
    if links >= members * (members - 1) / 4:
        return True
    # Chance makes large tangles of chains. A single long cycle is no such tangle.
    is_tangle = members > SMALL_GROUP and members + 1 < links < _LINKS_PER_MEMBER * members
    return links >= _DENSER_THAN_CHANCE * by_chance and not is_tangle


def _sparse_cuts(links: sparse.csr_array) -> list[sparse.csr_array]:
    """What each of a few cuts leaves of the links, the sparsest cut first. They are the sweep cuts
    of the normalised adjacency matrix's leading eigenvectors."""
    linked = links.toarray() > 0
    degrees = linked.sum(axis=1)
    vectors = np.linalg.eigh(linked / np.sqrt(np.outer(degrees, degrees)))[1]
    found = []
    for vector in vectors.T[-1 - _EIGENVECTORS : -1]:
        order = np.argsort(vector / np.sqrt(degrees), kind="stable")
        volumes = np.cumsum(degrees[order])[:-1]
        inside = np.cumsum(np.tril(linked[np.ix_(order, order)]).sum(axis=1))[:-1]
        conductance = (volumes - 2 * inside) / np.minimum(volumes, degrees.sum() - volumes)
        best = np.argsort(conductance, kind="stable")[:_CUTS_PER_VECTOR]
        found += [(conductance[at], np.argsort(order) <= at) for at in best]
    return [
        sparse.csr_array(linked & (side[:, None] == side), dtype=np.float32)
        for conductance, side in sorted(found, key=lambda cut: cut[0])
        if conductance <= _SPARSE_CUT
    ]


def _without_bridges(links: sparse.csr_array) -> sparse.csr_array:
    """A tree edge of a depth-first search is a bridge if no other edge leaves its subtree."""
    count, edges = links.shape[0], sparse.triu(links).tocoo()
    # A path through the components lets a single search cover them all.
    firsts = np.unique(connected_components(links, directed=False)[1], return_index=True)[1]
    joined = adjacency_of(np.r_[edges.row, firsts[:-1]], np.r_[edges.col, firsts[1:]], count)
    order, parent = depth_first_order(joined, 0)
    place = np.argsort(order)
    lower = np.where(place[edges.row] > place[edges.col], edges.row, edges.col)
    upper = edges.row + edges.col - lower
    back = parent[lower] != upper
    leaving = np.bincount(lower[back], minlength=count)
    leaving -= np.bincount(upper[back], minlength=count)
    for vertex in order[:0:-1]:
        leaving[parent[vertex]] += leaving[vertex]
    kept = back | (leaving[lower] > 0)
    return adjacency_of(edges.row[kept], edges.col[kept], count)


def on_cycles(links: sparse.csr_array) -> NDArray[np.bool_]:
    return np.asarray(np.diff(_without_bridges(links).indptr) > 0)
