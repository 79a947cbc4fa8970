"""The approximations of the graph outside a part: its extra rows, and its operator.

`none` and `sample` treat the part as a graph of its own. The others keep the whole graph's degrees
and aggregate the first layer exactly, so only later layers are approximate.

A part is read and written a slice of rows at a time, so it need not fit in memory. Only `sample`
holds its part, and `summary` a sketch of the part's outside neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from scipy import sparse

from graphmill.engines.blocks import equal_blocks
from graphmill.engines.gnn.aggregation import streamed_product
from graphmill.engines.gnn.arcs import ANY_WIDTH, Slice, row_normalise
from graphmill.engines.gnn.csr import make_csr, renumber_columns, selection_matrix
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Model, RowSource
from graphmill.engines.gnn.sampling import GraphView, sampled_part
from graphmill.engines.gnn.summary import group_neighbours

Approximation = Literal["none", "sample", "summary", "ghost", "halo", "refresh"]

_BLOCK_VALUES = 1 << 18


@dataclass(frozen=True)
class ApproximationOptions:
    model: Model = "gcn"
    approximation: Approximation = "ghost"
    overlap: float = 0.1
    seed: int = 0

    @property
    def needs_outside_rows(self) -> bool:
        """Whether extra rows are made of other parts' owned rows."""
        return self.approximation in ("summary", "ghost", "halo")

    def width(self, features: int) -> int:
        """Of a row of inputs. GraphSAGE has the vertex's own features beside its neighbours'."""
        return features * (2 if self.model == "sage" else 1)


class PartSource(Protocol):
    """What a part is built from. Under `none`, its graph has no cut arc."""

    @property
    def number(self) -> int: ...

    @property
    def owned(self) -> int: ...

    @property
    def vertices(self) -> int:
        """Of the whole graph."""

    @property
    def width(self) -> int: ...

    def slices(self) -> Iterator[Slice]: ...

    def slices_with_ghosts(self) -> Iterator[tuple[Slice, Floats]]:
        """Each slice, with the inputs of its ghost rows."""

    def halo_rows(self, halo: Indices, /) -> Iterator[Floats]:
        """The inputs of `halo`, which is every outside neighbour in ascending order."""


class PartSink(Protocol):
    """Takes the next rows of each of a part's fields. See `Part` for their meaning."""

    def add_owned(self, vertices: Indices, inputs: Floats, /) -> None: ...

    def add_extra(self, inputs: Floats) -> None: ...

    def add_operator(self, rows: Matrix) -> None: ...

    def add_sources(self, rows: Matrix, owners: Indices, /) -> None: ...


def build_sampled(
    graph: GraphView, part: int, owned: Indices, options: ApproximationOptions, sink: PartSink
) -> None:
    """All of a part under `sample`."""
    rng, budget = np.random.default_rng([options.seed, part]), int(options.overlap * len(owned))
    members, operator, inputs = sampled_part(graph, owned, budget, options.model, rng)
    sampled = members[len(owned) :]
    sink.add_owned(owned, inputs[: len(owned)])
    sink.add_extra(inputs[len(owned) :])
    sink.add_sources(selection_matrix(sampled, ANY_WIDTH), graph.assignment[sampled])
    sink.add_operator(operator)


def build_boundary(part: PartSource, options: ApproximationOptions, sink: PartSink) -> None:
    """All but the owned rows of a part, under any approximation but `sample`."""
    extra = 0
    if options.approximation == "ghost":
        extra = _add_ghosts(part, sink)
    elif options.approximation == "halo":
        extra = _add_halo(part, sink)
    elif options.approximation == "summary":
        extra = _add_summary(part, options, sink)
    else:
        for rows in part.slices():
            sink.add_operator(rows.inside)
            if options.approximation == "refresh":
                sink.add_sources(rows.cut, rows.homes)
    # An extra row has no neighbours here, so in a third layer it aggregates itself.
    end = part.owned + extra
    for start in range(part.owned, end, _BLOCK_VALUES):
        sink.add_operator(selection_matrix(np.arange(start, min(start + _BLOCK_VALUES, end)), end))


def _add_ghosts(part: PartSource, sink: PartSink) -> int:
    extra = 0
    for rows, inputs in part.slices_with_ghosts():
        links, means = rows.ghosts
        links = make_csr(links.data, links.indices + extra, links.indptr, part.owned)
        sink.add_operator(sparse.hstack([rows.inside, links], format="csr"))
        sink.add_extra(inputs)
        sink.add_sources(means, rows.homes)
        extra += len(inputs)
    return extra


def _add_halo(part: PartSource, sink: PartSink) -> int:
    halo = _Halo(part)
    for rows in part.slices():
        sink.add_operator(sparse.hstack([rows.inside, halo.links(rows)], format="csr"))
    for numbers, inputs in halo.blocks():
        sink.add_extra(inputs)
        sink.add_sources(selection_matrix(halo.vertices[numbers], ANY_WIDTH), halo.homes[numbers])
    return len(halo.vertices)


def _add_summary(part: PartSource, options: ApproximationOptions, sink: PartSink) -> int:
    halo, budget = _Halo(part), int(options.overlap * part.owned)
    if not (budget and len(halo.vertices)):
        for rows in part.slices():
            sink.add_operator(rows.inside)
        return 0
    totals = np.zeros(len(halo.vertices))
    for links in map(halo.links, part.slices()):
        np.add.at(totals, links.indices, links.data.astype(np.float64))
    weights, inputs = totals.astype(np.float32), RowSource(part.width, halo.blocks)
    rng = np.random.default_rng([options.seed, part.number])
    groups = group_neighbours(inputs, weights, budget, rng)
    count = int(groups.max()) + 1
    for rows in part.slices():
        links = renumber_columns(halo.links(rows), groups, count).copy()
        links.sum_duplicates()
        sink.add_operator(sparse.hstack([rows.inside, links], format="csr"))
    members = make_csr(weights, groups, np.arange(len(groups) + 1), count)
    means = row_normalise(members.T.tocsr())[0]
    sink.add_extra(streamed_product(means, inputs))
    sink.add_sources(renumber_columns(means, halo.vertices, ANY_WIDTH), halo.homes[means.indices])
    return count


class _Halo:
    """A part's outside neighbours, numbered in ascending order."""

    def __init__(self, part: PartSource) -> None:
        marks = np.zeros(part.vertices, np.int32)
        for rows in part.slices():
            marks[rows.cut.indices] = rows.homes + 1
        self.vertices = np.flatnonzero(marks > 0).astype(np.int32)
        self.homes = marks[self.vertices] - 1
        marks[self.vertices] = np.arange(len(self.vertices), dtype=np.int32)
        self._part, self._number_of = part, marks

    def links(self, rows: Slice) -> Matrix:
        """The cut arcs, with a column for each outside neighbour."""
        return renumber_columns(rows.cut, self._number_of, len(self.vertices))

    def blocks(self) -> Iterator[tuple[Indices, Floats]]:
        start, size = 0, max(1, _BLOCK_VALUES // max(self._part.width, 1))
        for inputs in equal_blocks(self._part.halo_rows(self.vertices), size):
            yield np.arange(start, start + len(inputs), dtype=np.int32), inputs
            start += len(inputs)
