"""Rings: small dense groups among the high scorers.

Two suspects are linked if one pays the other, or if they have much the same telling
counterparties: those with far more suspects among their partners than chance would give. That
test discards chain stores and the shops of a town, which many honest accounts share. A group is a
part of the linked suspects that neither one link nor a sparse cut divides. Each group then takes in
the lower scorers who deal with most of it, and drops the members who do not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, depth_first_order
from scipy.special import bdtrc

Vertices = NDArray[np.integer[Any]]
Scores = NDArray[np.float64]
# The two ends of every edge that has an end among these vertices.
EdgesOf = Callable[[Vertices], tuple[Vertices, Vertices]]

MIN_MEMBERS, MAX_MEMBERS = 3, 100
# This many suspects for each positive that the scores lead one to expect.
_SUSPECTS_PER_POSITIVE = 3
_MAX_SUSPECTS = 50_000
# A counterparty is telling if chance would give it as many suspects at most this often,
_BY_CHANCE = 0.01
# and they are at least this share of its partners.
_MIN_SUSPECT_SHARE = 0.05
# The Jaccard overlap of two suspects' telling counterparties that links them.
_ALIKE = 0.5
# A member deals with this share of the ring's counterparties, and they with as much of the ring.
_MOST = 0.5
_REFINEMENTS = 3
# A group is cut in two at this conductance or less, if at most this share is then in no group.
_SPARSE_CUT, _LOST_BY_A_CUT = 0.3, 0.1
_MAX_TO_CUT, _EIGENVECTORS, _CUTS_PER_VECTOR = 500, 3, 4
# A hub has this many times the suspects' median degree. It deals with everyone, so it is no member.
_HUB_FACTOR = 10
_MIN_SUSPECT_MEMBERS = 0.5


@dataclass(frozen=True)
class Ring:
    """Both are ascending, and no vertex is in both."""

    members: Vertices
    counterparties: Vertices


def suspects_of(scores: Scores, listed: Vertices) -> Vertices:
    """The top of the ranked list, down to where its scores say that few positives are left."""
    expected = scores[listed].sum()
    top = listed[: min(int(np.ceil(_SUSPECTS_PER_POSITIVE * expected)), _MAX_SUSPECTS)]
    return top[scores[top] > expected / max(len(listed), 1)]


def find_rings(
    scores: Scores, listed: Vertices, degrees: NDArray[np.int64], edges_of: EdgesOf
) -> list[Ring]:
    """Disjoint rings of the `listed` vertices, which are in rank order, by falling total score."""
    suspects, count = suspects_of(scores, listed), len(scores)
    if len(suspects) < MIN_MEMBERS:
        return []
    is_free, is_suspect = np.zeros((2, count), np.bool_)
    is_free[listed] = is_suspect[suspects] = True
    is_free &= degrees <= max(MAX_MEMBERS, _HUB_FACTOR * np.median(degrees[suspects]))
    suspects = suspects[is_free[suspects]]
    partners = _adjacency(*edges_of(suspects), count)[suspects]
    telling = _telling(partners, degrees, degrees[suspects].sum() / degrees[listed].sum(initial=1))
    finder = _Finder(_adjacency(*edges_of(np.union1d(suspects, telling)), count), telling, is_free)

    direct = partners[:, suspects]
    # Suspects on a cycle are linked already. As counterparties they would join neighbouring rings.
    on_cycles = suspects[np.diff(_without_bridges(direct).indptr) > 0]
    links = direct + _alike(partners[:, np.setdiff1d(telling, on_cycles)])
    groups = sorted(_groups(links), key=lambda group: -scores[suspects[group]].sum())
    rings = [finder.grow(suspects[group], direct[group][:, group]) for group in groups]
    # A club of honest accounts is as dense as a ring, but few of its members are suspects.
    kept = [
        ring
        for ring in filter(None, rings)
        if is_suspect[ring.members].mean() >= _MIN_SUSPECT_MEMBERS
    ]
    return sorted(kept, key=lambda ring: -scores[ring.members].sum())


def _adjacency(src: Vertices, dst: Vertices, count: int) -> sparse.csr_array:
    ends = np.r_[src, dst], np.r_[dst, src]
    matrix = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(count, count))
    # Arcs both ways are one link.
    matrix.data[:] = 1
    return matrix


def _telling(partners: sparse.csr_array, degrees: NDArray[np.int64], base_rate: float) -> Vertices:
    """`base_rate` is the suspects' share of all edges, so busy suspects prove nothing."""
    shared, suspects = np.unique(partners.indices, return_counts=True)
    few = (suspects > 1) & (suspects <= 2 * MAX_MEMBERS)
    few &= suspects >= _MIN_SUSPECT_SHARE * degrees[shared]
    shared, suspects = shared[few], suspects[few]
    return np.asarray(shared[bdtrc(suspects - 1, degrees[shared], base_rate) <= _BY_CHANCE])


def _alike(counterparties: sparse.csr_array) -> sparse.csr_array:
    """The pairs of rows whose Jaccard overlap is high enough."""
    sizes, common = np.diff(counterparties.indptr), (counterparties @ counterparties.T).tocoo()
    overlap = common.data / (sizes[common.row] + sizes[common.col] - common.data)
    kept = (overlap >= _ALIKE) & (common.row != common.col)
    return sparse.csr_array((overlap[kept], (common.row[kept], common.col[kept])), common.shape)


def _groups(links: sparse.csr_array) -> list[Vertices]:
    """The 2-edge-connected components, each split where it is several groups loosely joined."""
    return [
        component[part]
        for component in _bridgeless_components(links)
        for part in _split(links[component][:, component])
    ]


def _bridgeless_components(links: sparse.csr_array) -> list[Vertices]:
    _, component = connected_components(_without_bridges(links), directed=False)
    order = np.argsort(component, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(component[order])) + 1)
    return [part for part in parts if len(part) >= MIN_MEMBERS]


def _split(links: sparse.csr_array) -> list[Vertices]:
    """Rows are in rank order. What stays too large for a ring loses its lowest scorers."""
    count = links.shape[0]
    cuts = _sparse_cuts(links) if 2 * MIN_MEMBERS <= count <= _MAX_TO_CUT else []
    # A plain cycle has sparse cuts too, but its halves are no groups.
    lost = [count - sum(map(len, _bridgeless_components(cut))) for cut in cuts]
    if cuts and (min(lost) <= _LOST_BY_A_CUT * count or count > MAX_MEMBERS):
        return _groups(cuts[np.argmin(lost)])
    if count <= MAX_MEMBERS:
        return [np.arange(count)]
    return _groups(links[: count * 3 // 4, : count * 3 // 4])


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
    joined = _adjacency(np.r_[edges.row, firsts[:-1]], np.r_[edges.col, firsts[1:]], count)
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
    return _adjacency(edges.row[kept], edges.col[kept], count)


class _Finder:
    """Turns groups into rings, the strongest first, so that no two share a member."""

    def __init__(
        self, adjacency: sparse.csr_array, telling: Vertices, is_free: NDArray[np.bool_]
    ) -> None:
        self._adjacency, self._is_free = adjacency, is_free
        self._is_telling, self._is_explained = np.zeros((2, len(is_free)), np.bool_)
        self._is_telling[telling] = True

    def grow(self, group: Vertices, direct: sparse.csr_array) -> Ring | None:
        """`direct` holds the edges among the group's members."""
        members, core = group[self._is_free[group]], group[:0]
        if direct.nnz:
            # Those who pass money round among themselves need no counterparty.
            core = group[(np.diff(_without_bridges(direct).indptr) > 0) & self._is_free[group]]
        around_core, shared = np.r_[core, self._tied_to_most(core)], self._counterparties(members)
        for _ in range(_REFINEMENTS):
            # A low scorer needs more in common with the ring than a suspect does.
            suspects = np.intersect1d(group, self._tied_to_most(shared, min(2, len(shared))))
            others = self._tied_to_most(shared, 2 if len(shared) < 3 else 3)
            joining = np.unique(np.r_[around_core, suspects, others])
            members = joining[self._is_free[joining]]
            before, shared = shared, self._counterparties(members)
            if np.array_equal(before, shared):
                break
        # The other customers of a ring's shops score high too, and are no ring of their own.
        has_cause = len(core) >= MIN_MEMBERS or not self._is_explained[shared].all()
        if not (has_cause and MIN_MEMBERS <= len(members) <= MAX_MEMBERS):
            return None
        self._is_free[members] = False
        self._is_explained[shared] = self._is_explained[members] = True
        return Ring(members, shared)

    def _counterparties(self, members: Vertices) -> Vertices:
        outside = np.setdiff1d(self._tied_to_most(members), members, assume_unique=True)
        return outside[self._is_telling[outside]]

    def _tied_to_most(self, vertices: Vertices, least: int = 2) -> Vertices:
        """Those with an edge to most of the vertices, and to at least `least` of them."""
        starts, targets = self._adjacency.indptr, self._adjacency.indices
        lists = [targets[starts[vertex] : starts[vertex + 1]] for vertex in vertices]
        found, ties = np.unique(np.concatenate([targets[:0], *lists]), return_counts=True)
        return np.asarray(found[ties >= max(least, _MOST * len(vertices))])
