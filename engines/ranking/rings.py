"""Rings: small dense groups among the high scorers.

Two suspects are linked if one pays the other, or if they have much the same telling
counterparties: those with far more suspects among their partners than chance would give. That
test discards chain stores and the shops of a town, which many honest accounts share. A group is a
part of the linked suspects that neither one link nor a sparse cut divides. Each group then takes in
the lower scorers who deal with most of it, and drops the members who do not.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from graphmill.engines.ranking.groups import (
    MAX_MEMBERS,
    MIN_MEMBERS,
    SMALL_GROUP,
    Vertices,
    adjacency_of,
    dense_groups,
    on_cycles,
)

Scores = NDArray[np.float64]
# The two ends of every edge that has an end among these vertices.
EdgesOf = Callable[[Vertices], tuple[Vertices, Vertices]]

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
# A hub has this many times the suspects' median degree. It deals with everyone, so it is no member.
_HUB_FACTOR = 10
# At least this share of a ring's members are suspects.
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
    return np.asarray(top[scores[top] > expected / max(len(listed), 1)])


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
    partners = adjacency_of(*edges_of(suspects), count)[suspects]
    base_rate = degrees[suspects].sum() / degrees[listed].sum(initial=1)
    chances = _by_chance(partners, degrees, base_rate)
    telling = np.flatnonzero(chances <= _BY_CHANCE)
    suspects = np.r_[suspects, _closers(partners, suspects, is_free & ~is_suspect)]
    adjacency = adjacency_of(*edges_of(np.union1d(suspects, telling)), count)
    finder, partners = _Finder(adjacency, chances, is_free), adjacency[suspects]

    direct = partners[:, suspects]
    # Suspects on a cycle are linked already. As counterparties they would join neighbouring rings.
    alike = _alike(partners[:, np.setdiff1d(telling, suspects[on_cycles(direct)])])
    reach = degrees[suspects] / np.sqrt(degrees.sum())
    groups = [*dense_groups(direct, reach), *dense_groups(alike, reach)]
    groups.sort(key=lambda group: -scores[suspects[group]].sum())
    rings = [finder.grow(suspects[group], direct[group][:, group]) for group in groups]
    # A club of honest accounts is as dense as a ring, but few of its members are suspects.
    kept = [
        ring
        for ring in filter(None, rings)
        if is_suspect[ring.members].mean() >= _MIN_SUSPECT_MEMBERS
    ]
    return sorted(kept, key=lambda ring: -scores[ring.members].sum())


def _by_chance(partners: sparse.csr_array, degrees: NDArray[np.int64], base_rate: float) -> Scores:
    """How often chance would give each vertex as many suspects, or 1 if it cannot be telling.

    `base_rate` is the suspects' share of all edges, so busy suspects prove nothing.
    """
    shared, suspects = np.unique(partners.indices, return_counts=True)
    few = (suspects > 1) & (suspects <= 2 * MAX_MEMBERS)
    few &= suspects >= _MIN_SUSPECT_SHARE * degrees[shared]
    chances = np.ones(len(degrees))
    chances[shared[few]] = bdtrc(suspects[few] - 1, degrees[shared[few]], base_rate)
    return chances


def _closers(
    partners: sparse.csr_array, suspects: Vertices, allowed: NDArray[np.bool_]
) -> Vertices:
    """The lower scorers who deal with two ends of a short chain of suspects, making a cycle."""
    direct = partners[:, suspects]
    chain = connected_components(direct, directed=False)[1]
    sizes = np.bincount(chain)[chain]
    is_end = (np.diff(direct.indptr) == 1) & (sizes >= MIN_MEMBERS) & (sizes <= 2 * SMALL_GROUP)
    ties = partners[np.flatnonzero(is_end)].tocoo()
    pairs, ends = np.unique(np.c_[ties.col, chain[is_end][ties.row]], axis=0, return_counts=True)
    closers = np.unique(pairs[ends > 1, 0])
    return np.asarray(closers[allowed[closers]])


def _alike(counterparties: sparse.csr_array) -> sparse.csr_array:
    """The pairs of rows whose Jaccard overlap is high enough."""
    sizes, common = np.diff(counterparties.indptr), (counterparties @ counterparties.T).tocoo()
    overlap = common.data / (sizes[common.row] + sizes[common.col] - common.data)
    kept = (overlap >= _ALIKE) & (common.row != common.col)
    return sparse.csr_array((overlap[kept], (common.row[kept], common.col[kept])), common.shape)


class _Finder:
    """Turns groups into rings, the strongest first, so that no two share a member."""

    def __init__(
        self, adjacency: sparse.csr_array, chances: Scores, is_free: NDArray[np.bool_]
    ) -> None:
        self._adjacency, self._chances, self._is_free = adjacency, chances, is_free
        self._is_explained = np.zeros_like(is_free)

    def grow(self, group: Vertices, direct: sparse.csr_array) -> Ring | None:
        """`direct` holds the edges among the group's members."""
        members, core = group[self._is_free[group]], group[:0]
        if direct.nnz:
            # Those who pass money round among themselves need no counterparty.
            core = group[on_cycles(direct) & self._is_free[group]]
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
        # The other customers of a ring's shops score high too, and are no ring of their own. Nor
        # are those of one shop, if some shop among so many was bound to have them.
        evidence = self._chances[shared[~self._is_explained[shared]]].prod()
        has_cause = len(core) >= MIN_MEMBERS or evidence <= _BY_CHANCE / len(self._chances)
        if not (has_cause and MIN_MEMBERS <= len(members) <= MAX_MEMBERS):
            return None
        self._is_free[members] = False
        self._is_explained[shared] = self._is_explained[members] = True
        return Ring(members, shared)

    def _counterparties(self, members: Vertices) -> Vertices:
        outside = np.setdiff1d(self._tied_to_most(members), members, assume_unique=True)
        return np.asarray(outside[self._chances[outside] <= _BY_CHANCE])

    def _tied_to_most(self, vertices: Vertices, least: int = 2) -> Vertices:
        """Those with an edge to most of the vertices, and to at least `least` of them."""
        starts, targets = self._adjacency.indptr, self._adjacency.indices
        lists = [targets[starts[vertex] : starts[vertex + 1]] for vertex in vertices]
        found, ties = np.unique(np.concatenate([targets[:0], *lists]), return_counts=True)
        return np.asarray(found[ties >= max(least, _MOST * len(vertices))])
