"""The `sample` approximation: a part and some vertices around it, as a graph of their own."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from graphmill.engines.adjacency import Adjacency
from graphmill.engines.gnn.aggregation import normalise
from graphmill.engines.gnn.arcs import with_model_loops
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Model


class GraphView(Protocol):
    """Any vertices' part, neighbours and features."""

    @property
    def parts(self) -> int: ...

    @property
    def assignment(self) -> Indices: ...

    def neighbours(self, vertices: Indices) -> Adjacency: ...

    def features_of(self, vertices: Indices) -> Floats: ...


def sampled_part(
    graph: GraphView, owned: Indices, budget: int, model: Model, rng: np.random.Generator
) -> tuple[Indices, Matrix, Floats]:
    """The owned and sampled vertices, the operator of the graph that they induce, and its input."""
    members = np.concatenate([owned, *_sample(graph, owned, budget, rng)])
    operator = _induced(graph, members, model)
    features = graph.features_of(members)
    inputs = operator @ features
    return members, operator, np.hstack([inputs, features]) if model == "sage" else inputs


def _sample(
    graph: GraphView, owned: Indices, budget: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """Sample outward from the boundary, hop by hop, with an equal quota per other part."""
    assignment = graph.assignment
    others = rng.permutation(np.setdiff1d(np.arange(graph.parts), assignment[owned[:1]]))
    quota = np.zeros(graph.parts, np.int64)
    quota[others] = (budget + np.arange(len(others))) // max(len(others), 1)
    taken, frontier = np.zeros(len(assignment), np.bool_), owned
    while len(frontier) and quota.any():
        taken[frontier] = True
        reached = graph.neighbours(frontier).targets.view(np.int32)
        reached = np.sort(reached[~taken[reached]])
        candidates = rng.permutation(reached[np.diff(reached, prepend=np.int32(-1)) > 0])
        owners = assignment[candidates].astype(np.min_scalar_type(graph.parts))
        order = np.argsort(owners, kind="stable")
        counts = np.bincount(owners, minlength=graph.parts)
        drawn = np.minimum(counts, quota)
        skipped = np.cumsum(counts - drawn) - (counts - drawn)
        frontier = candidates[order[np.arange(drawn.sum()) + np.repeat(skipped, drawn)]]
        quota -= drawn
        yield frontier


def _induced(graph: GraphView, members: Indices, model: Model) -> Matrix:
    # Rows count from 1 here, so that the pages of other vertices stay untouched.
    row_of = np.zeros(len(graph.assignment), np.int32)
    row_of[members] = np.arange(1, len(members) + 1)
    adjacency = graph.neighbours(members)
    adjacency = adjacency.where(row_of[adjacency.targets] > 0)
    degrees = adjacency.degrees
    adjacency = with_model_loops(adjacency, members, model)
    columns = row_of[adjacency.targets] - 1
    ones = make_csr(np.ones(len(columns), np.float32), columns, adjacency.offsets, len(members))
    return normalise(ones, model, degrees, degrees)
