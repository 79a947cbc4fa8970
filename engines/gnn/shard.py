"""A part as a rank holds it: only the rows and edges that its target vertices depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from graphmill.engines.gnn.network import Architecture, Hop
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Indices, Matrix, Part, positions, renumbered, selection

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Reads:
    """Some rows as weighted sums of vertices, and the parts that own those vertices."""

    weights: Matrix
    """From `vertices` to the rows."""
    vertices: Indices
    homes: Indices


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
        learning: bool,
    ) -> None:
        self.number, self.vertices = part.number, part.vertices
        self.hops: list[list[Hop]] = []
        order = np.empty(0, np.intp)
        for i, rows in enumerate(targets):
            hops: list[Hop] = []
            for layer in range(architecture.layers - 1, 0, -1):
                block = part.operator[rows]
                sources = _extended(rows, block.indices, block.shape[1])
                if layer == 1:
                    sources = order = _extended(order, sources, block.shape[1])
                matrix = _aggregation(block, rows, sources, architecture, layer)
                back = ops.prepare(matrix.T.tocsr()) if learning and i == 0 else None
                hops.insert(0, Hop(len(sources), ops.prepare(matrix), back))
                rows = sources
            self.hops.append(hops)
        self.inputs: Tensor = torch.from_numpy(part.inputs[order]).to(ops.device, ops.dtype)
        self._reads: dict[str, Reads] = {}
        if architecture.embedding_dim:
            self._reads["rows"] = _reads(part, selection(order, len(part.inputs)))
            if learning:
                self._reads["neighbours"] = _reads(part, part.operator[: len(part.vertices)])

    def take_reads(self, kind: Literal["rows", "neighbours"]) -> Reads:
        """The vertices behind the first layer's rows, or around the owned vertices. Given once."""
        return self._reads.pop(kind)

    @property
    def nbytes(self) -> int:
        matrices = [m for hops in self.hops for hop in hops for m in (hop.forward, hop.backward)]
        return self.inputs.nbytes + sum(matrix.nbytes for matrix in matrices if matrix)


def _extended(rows: Rows, more: NDArray[np.integer], count: int) -> Rows:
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
    place = positions(sources, block.shape[1])
    neighbours = renumbered(block, place, len(sources))
    if architecture.branches == 1:
        return neighbours
    join = sparse.hstack if architecture.projects_first(layer) else sparse.vstack
    return join([neighbours, selection(place[rows], len(sources))], format="csr")


def _reads(part: Part, of_rows: Matrix) -> Reads:
    if part.sources is None or part.homes is None:
        raise ValueError("embeddings need the part's sources")
    count = part.sources.shape[1]
    weights = of_rows @ sparse.vstack([selection(part.vertices, count), part.sources], format="csr")
    homes = np.full(count, part.number, np.int32)
    homes[part.sources.indices] = part.homes
    vertices = np.flatnonzero(np.bincount(weights.indices, minlength=count)).astype(np.int32)
    compact = renumbered(weights, positions(vertices, count), len(vertices))
    return Reads(compact, vertices, homes[vertices])
