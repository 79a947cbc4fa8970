"""The five ways to stand in for the graph around a part.

Every part is built in two steps, because an extra row may be made of other parts' owned rows:
`Builder.owned_rows` for all parts, then `Builder.surroundings` for each.

`none` and `sample` treat the part as a graph of its own. `summary`, `ghost` and `halo` keep the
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
from graphmill.engines.gnn.parts import (
    Floats,
    Indices,
    Matrix,
    Model,
    Part,
    RowSource,
    matrix,
    positions,
    renumbered,
    selection,
)
from graphmill.engines.gnn.summary import group_neighbours
from graphmill.engines.graph import Graph

Approximation = Literal["none", "sample", "summary", "ghost", "halo"]


@dataclass(frozen=True)
class Recipe:
    model: Model = "gcn"
    approximation: Approximation = "ghost"
    overlap: float = 0.1
    seed: int = 0

    @property
    def local(self) -> bool:
        """Whether a part is treated as a graph of its own."""
        return self.approximation in ("none", "sample")


@dataclass(frozen=True)
class Surroundings:
    """All of a part but its owned rows. See `Part` for the fields."""

    inputs: Floats
    operator: Matrix
    sources: Matrix
    homes: Indices


class Builder:
    """Builds one part of an undirected graph."""

    def __init__(self, graph: Graph, assignment: Indices, part: int, recipe: Recipe) -> None:
        self.graph, self.assignment, self.recipe = graph, assignment, recipe
        self.part = part
        self.owned = np.flatnonzero(assignment == part).astype(np.int32)
        self.rng = np.random.default_rng([recipe.seed, part])
        self.budget = int(recipe.overlap * len(self.owned))

    def owned_rows(self, features: RowSource) -> Floats:
        """The first layer's input for the owned vertices."""
        if self.recipe.local:
            return self._local_rows(slice(len(self.owned)), features)
        everyone = np.arange(self.graph.vertices, dtype=np.int32)
        return self._aggregate(self._weights(everyone, own=True), self.owned, features)

    def surroundings(self, features: RowSource, others: RowSource) -> Surroundings:
        """The extra rows and the operator. `others` reads the other parts' owned rows."""
        if self.recipe.local:
            members, operator = self._subgraph
            sources = selection(members[len(self.owned) :], self.graph.vertices)
            inputs = self._local_rows(slice(len(self.owned), None), features)
        else:
            neighbours = self._neighbours(self.owned, self.assignment != self.part)
            links, means = self._stand_ins(self._weights(neighbours, own=False), neighbours, others)
            sources = renumbered(means, neighbours, self.graph.vertices)
            inputs = streamed_product(sources, others)
            # An extra row has no neighbours here, so in a third layer it aggregates itself.
            extra = np.arange(len(inputs)) + len(self.owned)
            top = sparse.hstack([self._weights(self.owned, own=True), links], format="csr")
            operator = sparse.vstack([top, selection(extra, top.shape[1])], format="csr")
        return Surroundings(inputs, operator, sources, self.assignment[sources.indices])

    def _stand_ins(
        self, cut: Matrix, neighbours: Indices, others: RowSource
    ) -> tuple[Matrix, Matrix]:
        """Factor the cut edges into links to extra rows, and those rows' means of neighbours."""
        if self.recipe.approximation == "halo" or not cut.nnz:
            return cut, selection(np.arange(len(neighbours)), len(neighbours))
        if self.recipe.approximation == "ghost":
            boundary = np.diff(cut.indptr) > 0
            means, totals = _means(cut[np.flatnonzero(boundary)])
            offsets = np.r_[0, np.cumsum(boundary)]
            return matrix(totals, np.arange(len(totals)), offsets, len(totals)), means
        if not self.budget:
            return cut[:, :0], cut[:0]
        mass = np.bincount(cut.indices, cut.data).astype(np.float32)
        groups = group_neighbours(
            others, neighbours, mass, self.graph.vertices, self.budget, self.rng
        )
        count = int(groups.max()) + 1
        links = renumbered(cut, groups, count)
        links.sum_duplicates()
        members = matrix(mass, groups, np.arange(len(groups) + 1), count)
        return links, _means(members.T.tocsr())[0]

    def _weights(self, columns: Indices, *, own: bool) -> Matrix:
        """The whole graph's operator, from `columns` to the owned vertices."""
        graph, model = self.graph, self.recipe.model
        place = positions(columns, graph.vertices)
        ones = adjacency_rows(graph, self.owned, place, len(columns), loops=own and model == "gcn")
        return normalise(ones, model, graph.degrees[self.owned], graph.degrees[columns])

    def _aggregate(self, weights: Matrix, vertices: Indices, features: RowSource) -> Floats:
        return streamed_product(
            weights, features, vertices if self.recipe.model == "sage" else None
        )

    def _local_rows(self, rows: slice, features: RowSource) -> Floats:
        members, operator = self._subgraph
        weights = renumbered(operator[rows], members, self.graph.vertices)
        return self._aggregate(weights, members[rows], features)

    @cached_property
    def _subgraph(self) -> tuple[Indices, Matrix]:
        """The owned and sampled vertices, and the operator of the graph that they induce."""
        sampled = self._sample() if self.recipe.approximation == "sample" else ()
        members = np.concatenate([self.owned, *sampled])
        loops = self.recipe.model == "gcn"
        place = positions(members, self.graph.vertices)
        ones = adjacency_rows(self.graph, members, place, len(members), loops=loops)
        degrees = np.diff(ones.indptr).astype(np.int64) - loops
        return members, normalise(ones, self.recipe.model, degrees, degrees)

    def _sample(self) -> Iterator[Indices]:
        """Hop by hop from the boundary, until every other part has given its equal share."""
        parts = int(self.assignment.max()) + 1
        others = self.rng.permutation(np.setdiff1d(np.arange(parts), self.part))
        quota = np.zeros(parts, np.int64)
        quota[others] = (self.budget + np.arange(len(others))) // max(len(others), 1)
        free, frontier = self.assignment != self.part, self.owned
        while len(frontier) and quota.any():
            found = self.rng.permutation(self._neighbours(frontier, free))
            found = found[np.argsort(self.assignment[found], kind="stable")]
            homes = self.assignment[found]
            turn = np.arange(len(found)) - np.searchsorted(homes, homes)
            frontier = found[turn < quota[homes]]
            quota -= np.bincount(self.assignment[frontier], minlength=parts)
            free[frontier] = False
            yield frontier

    def _neighbours(self, vertices: Indices, allowed: NDArray[np.bool_]) -> Indices:
        count = self.graph.vertices
        columns = np.where(allowed, np.arange(count, dtype=np.int32), np.int32(-1))
        found = np.zeros(count, np.bool_)
        found[adjacency_rows(self.graph, vertices, columns, count).indices] = True
        return np.flatnonzero(found).astype(np.int32)


def _means(weights: Matrix) -> tuple[Matrix, NDArray[Any]]:
    """Rows scaled to sum to one, and the sums that they had. No row is empty."""
    totals = np.add.reduceat(weights.data, weights.indptr[:-1], dtype=np.float64)
    shares = weights.data / np.repeat(totals.astype(np.float32), np.diff(weights.indptr))
    return matrix(shares, weights.indices, weights.indptr, weights.shape[1]), totals


def build_parts(
    graph: Graph, assignment: Indices, parts: int, features: Floats, recipe: Recipe
) -> list[Part]:
    """All parts at once, for a graph whose features fit in memory."""
    given = RowSource(features.shape[1], lambda: [(np.arange(len(features)), features)])
    builders = [Builder(graph.undirected(), assignment, part, recipe) for part in range(parts)]
    rows = [(builder.owned, builder.owned_rows(given)) for builder in builders]
    built = []
    for builder, (owned, inputs) in zip(builders, rows, strict=True):
        around = builder.surroundings(given, RowSource(inputs.shape[1], lambda: rows))
        inputs = np.concatenate([inputs, around.inputs])
        built.append(
            Part(builder.part, owned, inputs, around.operator, around.sources, around.homes)
        )
    return built
