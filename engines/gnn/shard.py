"""A part as a rank holds it: only the rows and edges that its target vertices depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.csr import inverse_index, renumber_columns, selection_matrix
from graphmill.engines.gnn.network import Hop
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Indices, Matrix, Part

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Dependencies:
    """Some rows as weighted sums of vertices, and the parts that own those vertices."""

    weights: Matrix
    """A column for each of `vertices`."""
    vertices: Indices
    owners: Indices


class Shard:
    """One set of hops for each set of target rows, all starting from the same first layer.

    The rows that the first set needs come first, so its backward pass touches no others. Within a
    set, every layer's output starts with the targets.
    """

    def __init__(
        self,
        part: Part,
        targets: Sequence[Rows],
        architecture: Architecture,
        ops: Ops,
        *,
        training: bool,
    ) -> None:
        self.number, self.vertices = part.number, part.vertices
        self.hops: list[list[Hop]] = []
        order = np.empty(0, np.intp)
        for i, rows in enumerate(targets):
            hops: list[Hop] = []
            for layer in range(architecture.layers - 1, 0, -1):
                block = part.operator[rows]
                sources = _ordered_union(rows, block.indices, block.shape[1])
                if layer == 1:
                    sources = order = _ordered_union(order, sources, block.shape[1])
                matrix = _aggregation(block, rows, sources, architecture, layer)
                transpose = ops.to_sparse(matrix.T.tocsr()) if training and i == 0 else None
                hops.insert(0, Hop(len(sources), ops.to_sparse(matrix), transpose))
                rows = sources
            self.hops.append(hops)
        self.inputs: Tensor = torch.from_numpy(part.inputs[order]).to(ops.device, ops.dtype)
        self._dependencies: dict[str, Dependencies] = {}
        if architecture.embedding_dim:
            rows_used = selection_matrix(order, len(part.inputs))
            self._dependencies["rows"] = _dependencies(part, rows_used)
            if training:
                owned_rows = part.operator[: len(part.vertices)]
                self._dependencies["neighbours"] = _dependencies(part, owned_rows)

    def pop_dependencies(self, kind: Literal["rows", "neighbours"]) -> Dependencies:
        """What the first layer's rows, or the owned vertices' aggregates, depend on."""
        return self._dependencies.pop(kind)

    @property
    def nbytes(self) -> int:
        matrices = [m for hops in self.hops for hop in hops for m in (hop.adjacency, hop.transpose)]
        return self.inputs.nbytes + sum(matrix.nbytes for matrix in matrices if matrix)


def _ordered_union(rows: Rows, more: NDArray[np.integer], count: int) -> Rows:
    """`rows`, then those of `more` that it lacks; in the order given if `rows` is empty."""
    if not len(rows):
        return more.astype(np.intp)
    new = np.zeros(count, np.bool_)
    new[more] = True
    new[rows] = False
    return np.concatenate([rows, np.flatnonzero(new)])


def _aggregation(
    block: Matrix, rows: Rows, sources: Rows, architecture: Architecture, layer: int
) -> Matrix:
    column_of = inverse_index(sources, block.shape[1])
    neighbours = renumber_columns(block, column_of, len(sources))
    if architecture.branches == 1:
        return neighbours
    # With the projection first, the branches' inputs are stacked; otherwise their outputs are.
    join = sparse.hstack if architecture.projects_first(layer) else sparse.vstack
    return join([neighbours, selection_matrix(column_of[rows], len(sources))], format="csr")


def _dependencies(part: Part, combination: Matrix) -> Dependencies:
    if part.sources is None or part.owners is None:
        raise ValueError("embeddings need the part's sources")
    count = part.sources.shape[1]
    weights = combination @ sparse.vstack(
        [selection_matrix(part.vertices, count), part.sources], format="csr"
    )
    owners = np.full(count, part.number, np.int32)
    owners[part.sources.indices] = part.owners
    vertices = np.flatnonzero(np.bincount(weights.indices, minlength=count)).astype(np.int32)
    compact = renumber_columns(weights, inverse_index(vertices, count), len(vertices))
    return Dependencies(compact, vertices, owners[vertices])
