"""The approximations of the graph outside a part.

Every part is built in two steps, because an extra row may be made of other parts' owned rows:
`PartBuilder.owned_rows` for all parts, then `PartBuilder.boundary` for each.

`none` and `sample` treat the part as a graph of its own. The others keep the
whole graph's degrees and aggregate the first layer exactly, so only later layers are approximate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphmill.engines.gnn.aggregation import adjacency_rows, normalise, streamed_product
from graphmill.engines.gnn.csr import inverse_index, make_csr, renumber_columns, selection_matrix
from graphmill.engines.gnn.parts import Cut, Floats, Indices, Matrix, Model, RowSource
from graphmill.engines.gnn.summary import group_neighbours
from graphmill.engines.graph import Graph

Approximation = Literal["none", "sample", "summary", "ghost", "halo", "refresh"]


@dataclass(frozen=True)
class ApproximationOptions:
    model: Model = "gcn"
    approximation: Approximation = "ghost"
    overlap: float = 0.1
    seed: int = 0

    @property
    def local(self) -> bool:
        """Whether a part is treated as a graph of its own."""
        return self.approximation in ("none", "sample")


@dataclass(frozen=True)
class Boundary:
    """A part's extra rows, and the operator that joins them to it. See `Part` for the fields."""

    inputs: Floats
    operator: Matrix
    sources: Matrix
    owners: Indices
    cut: Cut | None = None


class PartBuilder:
    """Builds one part of an undirected graph."""

    def __init__(
        self, graph: Graph, assignment: Indices, part: int, options: ApproximationOptions
    ) -> None:
        self.graph, self.assignment, self.options = graph, assignment, options
        self.part = part
        self.owned = np.flatnonzero(assignment == part).astype(np.int32)
        self.rng = np.random.default_rng([options.seed, part])
        self.budget = int(options.overlap * len(self.owned))

    def owned_rows(self, features: RowSource) -> Floats:
        """The first layer's input for the owned vertices."""
        if self.options.local:
            return self._local_rows(slice(len(self.owned)), features)
        all_vertices = np.arange(self.graph.vertices, dtype=np.int32)
        return self._aggregate(self._weights(all_vertices, own=True), self.owned, features)

    def boundary(self, features: RowSource, others: RowSource) -> Boundary:
        """The extra rows and the operator. `others` reads the other parts' owned rows."""
        arcs = None
        if self.options.local:
            members, operator = self._subgraph
            sources = selection_matrix(members[len(self.owned) :], self.graph.vertices)
            inputs = self._local_rows(slice(len(self.owned), None), features)
        else:
            neighbours = self._neighbours(self.owned, self.assignment != self.part)
            cut = self._weights(neighbours, own=False)
            if self.options.approximation == "refresh":
                order = np.argsort(self.assignment, kind="stable")
                homes = self.assignment[order]
                row_of = np.empty(len(order), np.int32)
                row_of[order] = np.arange(len(order)) - np.searchsorted(homes, homes)
                far = neighbours[cut.indices]
                arcs = Cut(cut.indptr.astype(np.int64), self.assignment[far], row_of[far], cut.data)
            links, means = self._factor_cut(cut, neighbours, others)
            sources = renumber_columns(means, neighbours, self.graph.vertices)
            inputs = streamed_product(sources, others)
            # An extra row has no neighbours here, so in a third layer it aggregates itself.
            extra = np.arange(len(inputs)) + len(self.owned)
            top = sparse.hstack([self._weights(self.owned, own=True), links], format="csr")
            operator = sparse.vstack([top, selection_matrix(extra, top.shape[1])], format="csr")
        return Boundary(inputs, operator, sources, self.assignment[sources.indices], arcs)

    def _factor_cut(
        self, cut: Matrix, neighbours: Indices, others: RowSource
    ) -> tuple[Matrix, Matrix]:
        """Factor the cut edges as (owned × extra rows) @ (extra rows × outside neighbours)."""
        if self.options.approximation == "halo" or not cut.nnz:
            return cut, selection_matrix(np.arange(len(neighbours)), len(neighbours))
        if self.options.approximation in ("ghost", "refresh"):
            has_cut_edge = np.diff(cut.indptr) > 0
            if self.options.approximation == "refresh":
                inside, outside = self._weights(self.owned, own=True).sum(axis=1), cut.sum(axis=1)
                share = inside / np.maximum(inside + outside, 1e-30)
                share[~has_cut_edge] = np.inf
                has_cut_edge[np.argsort(share, kind="stable")[self.budget :]] = False
            means, totals = _row_normalise(cut[np.flatnonzero(has_cut_edge)])
            offsets = np.r_[0, np.cumsum(has_cut_edge)]
            return make_csr(totals, np.arange(len(totals)), offsets, len(totals)), means
        if not self.budget:
            return cut[:, :0], cut[:0]
        cut_weight = np.bincount(cut.indices, cut.data).astype(np.float32)
        groups = group_neighbours(
            others, neighbours, cut_weight, self.graph.vertices, self.budget, self.rng
        )
        count = int(groups.max()) + 1
        links = renumber_columns(cut, groups, count)
        links.sum_duplicates()
        members = make_csr(cut_weight, groups, np.arange(len(groups) + 1), count)
        return links, _row_normalise(members.T.tocsr())[0]

    def _weights(self, columns: Indices, *, own: bool) -> Matrix:
        """The whole graph's operator, restricted to the owned rows and these columns."""
        graph, model = self.graph, self.options.model
        column_of = inverse_index(columns, graph.vertices)
        loops = own and model == "gcn"
        ones = adjacency_rows(graph, self.owned, column_of, len(columns), loops=loops)
        return normalise(ones, model, graph.degrees[self.owned], graph.degrees[columns])

    def _aggregate(self, weights: Matrix, vertices: Indices, features: RowSource) -> Floats:
        return streamed_product(
            weights, features, vertices if self.options.model == "sage" else None
        )

    def _local_rows(self, rows: slice, features: RowSource) -> Floats:
        members, operator = self._subgraph
        weights = renumber_columns(operator[rows], members, self.graph.vertices)
        return self._aggregate(weights, members[rows], features)

    @cached_property
    def _subgraph(self) -> tuple[Indices, Matrix]:
        """The owned and sampled vertices, and the operator of the graph that they induce."""
        sampled = self._sample() if self.options.approximation == "sample" else ()
        members = np.concatenate([self.owned, *sampled])
        loops = self.options.model == "gcn"
        column_of = inverse_index(members, self.graph.vertices)
        ones = adjacency_rows(self.graph, members, column_of, len(members), loops=loops)
        degrees = np.diff(ones.indptr).astype(np.int64) - loops
        return members, normalise(ones, self.options.model, degrees, degrees)

    def _sample(self) -> Iterator[Indices]:
        """Sample outward from the boundary, hop by hop, with an equal quota per other part."""
        parts = int(self.assignment.max()) + 1
        others = self.rng.permutation(np.setdiff1d(np.arange(parts), self.part))
        quota = np.zeros(parts, np.int64)
        quota[others] = (self.budget + np.arange(len(others))) // max(len(others), 1)
        available, frontier = self.assignment != self.part, self.owned
        while len(frontier) and quota.any():
            candidates = self.rng.permutation(self._neighbours(frontier, available))
            candidates = candidates[np.argsort(self.assignment[candidates], kind="stable")]
            owners = self.assignment[candidates]
            rank_in_part = np.arange(len(candidates)) - np.searchsorted(owners, owners)
            frontier = candidates[rank_in_part < quota[owners]]
            quota -= np.bincount(self.assignment[frontier], minlength=parts)
            available[frontier] = False
            yield frontier

    def _neighbours(self, vertices: Indices, allowed: NDArray[np.bool_]) -> Indices:
        count = self.graph.vertices
        columns = np.where(allowed, np.arange(count, dtype=np.int32), np.int32(-1))
        reached = np.zeros(count, np.bool_)
        reached[adjacency_rows(self.graph, vertices, columns, count).indices] = True
        return np.flatnonzero(reached).astype(np.int32)


def _row_normalise(weights: Matrix) -> tuple[Matrix, NDArray[Any]]:
    """Rows scaled to sum to one, and their original sums. No row may be empty."""
    totals = np.add.reduceat(weights.data, weights.indptr[:-1], dtype=np.float64)
    shares = weights.data / np.repeat(totals.astype(np.float32), np.diff(weights.indptr))
    return make_csr(shares, weights.indices, weights.indptr, weights.shape[1]), totals
