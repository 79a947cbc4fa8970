"""Building parts from a graph that is in memory. A part costs no more than its own arcs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.adjacency import Adjacency, Windows
from graphmill.engines.blocks import runs
from graphmill.engines.gnn.approximations import (
    ApproximationOptions,
    PartSink,
    build_boundary,
    build_sampled,
)
from graphmill.engines.gnn.arcs import (
    DEGREE,
    Arcs,
    Slice,
    add_product,
    places_of,
    product,
    weigh,
    with_model_loops,
    without_cut,
)
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Part
from graphmill.engines.graph import Graph

# A slice's arrays then stay in the cache.
SLICE_BYTES = 4 << 20
ARC_BYTES = 16


class PartitionedGraph:
    """An undirected graph, and its vertices' parts.

    Set `features` before building owned rows. Where extra rows are made of other parts' rows, set
    `inputs` to all the owned rows, in vertex order, before building a boundary.
    """

    features: Floats | None = None
    inputs: Floats | None = None

    def __init__(
        self, graph: Graph, assignment: Indices, parts: int, options: ApproximationOptions
    ) -> None:
        self.assignment, self.parts, self.options = assignment, parts, options
        self._adjacency, sizes = Adjacency(graph.offsets, graph.targets), np.zeros(parts, np.int64)
        self._places = places_of(assignment, sizes)
        if options.approximation == "none":
            self._adjacency = without_cut(self._adjacency, assignment, [self._places])
        self._places[:, DEGREE] = self._adjacency.degrees
        self.owned = np.split(order_by_part(assignment, parts), np.cumsum(sizes)[:-1])

    def neighbours(self, vertices: Indices) -> Adjacency:
        return self._adjacency.take(vertices)

    def features_of(self, vertices: Indices) -> Floats:
        assert self.features is not None
        return self.features[vertices]

    def build_owned(self, part: int, sink: PartSink) -> None:
        """The owned rows, and all the rest unless it needs other parts' rows."""
        if self.options.approximation == "sample":
            build_sampled(self, part, self.owned[part], self.options, sink)
            return
        assert self.features is not None
        width = self.options.width(self.features.shape[1])
        for vertices, arcs in self.arcs(part, width):
            own = self.features[vertices] if self.options.model == "sage" else None
            inputs = first_layer(arcs.adjacency, arcs.weights, [self.features], own, width)
            sink.add_owned(vertices, inputs)
        if not self.options.needs_outside_rows:
            build_boundary(_ResidentPart(self, part, width), self.options, sink)

    def build_boundary(self, part: int, sink: PartSink) -> None:
        assert self.inputs is not None
        build_boundary(_ResidentPart(self, part, self.inputs.shape[1]), self.options, sink)

    def arcs(self, part: int, width: int) -> Iterator[tuple[Indices, Arcs]]:
        """A part's vertices with their arcs, a slice at a time."""
        owned, model = self.owned[part], self.options.model
        for rows in cut_slices(self._places[owned, DEGREE], width, SLICE_BYTES):
            vertices = owned[rows.start : rows.stop]
            adjacency = with_model_loops(self.neighbours(vertices), vertices, model)
            yield vertices, weigh(adjacency, [self._places], model)


@dataclass(frozen=True)
class _ResidentPart:
    graph: PartitionedGraph
    number: int
    width: int

    @property
    def owned(self) -> int:
        return len(self.graph.owned[self.number])

    @property
    def vertices(self) -> int:
        return len(self.graph.assignment)

    def slices(self) -> Iterator[Slice]:
        for vertices, arcs in self.graph.arcs(self.number, self.width):
            yield arcs.split(range(len(vertices)), self.number, self.owned)

    def slices_with_ghosts(self) -> Iterator[tuple[Slice, Floats]]:
        assert self.graph.inputs is not None
        for rows in self.slices():
            yield rows, product(rows.ghosts[1], [self.graph.inputs], self.width)

    def halo_rows(self, halo: Indices, /) -> Iterator[Floats]:
        assert self.graph.inputs is not None
        size = max(1, SLICE_BYTES // (4 * self.width + 4))
        return (self.graph.inputs[halo[at : at + size]] for at in range(0, len(halo), size))


def order_by_part(homes: Indices, parts: int) -> Indices:
    """A stable order. NumPy sorts keys of up to 16 bits by radix."""
    return np.argsort(homes.astype(np.min_scalar_type(parts)), kind="stable").astype(np.int32)


def cut_slices(degrees: NDArray[Any], width: int, size: int) -> list[range]:
    """Runs of rows that take about `size` bytes with their arcs."""
    return runs(np.cumsum(ARC_BYTES * (degrees.astype(np.int64) + 1) + 4 * width), size)


def first_layer(
    adjacency: Adjacency,
    weights: Floats,
    features: Windows,
    own: Floats | None,
    width: int,
    threads: int = 1,
) -> Floats:
    """The rows' aggregated features and, for GraphSAGE, their `own` after them."""
    inputs = np.zeros((len(adjacency), width), np.float32)
    if own is not None:
        inputs[:, width // 2 :] = own
    add_product(adjacency, weights, features, inputs, threads)
    return inputs


def build_parts(
    graph: Graph, assignment: Indices, parts: int, features: Floats, options: ApproximationOptions
) -> list[Part]:
    """All parts at once, in memory."""
    source = PartitionedGraph(graph.undirected(), assignment, parts, options)
    source.features = np.require(features, np.float32, ["C", "W"])
    sinks, width = [_Collector() for _ in range(parts)], options.width(features.shape[1])
    for part, sink in enumerate(sinks):
        source.build_owned(part, sink)
    if options.needs_outside_rows:
        source.inputs = np.empty((graph.vertices, width), np.float32)
        owned = [block for sink in sinks for block in sink.owned]
        source.inputs[np.concatenate(source.owned)] = np.concatenate(owned)
        for part, sink in enumerate(sinks):
            source.build_boundary(part, sink)
    return [sink.part(number, source, width) for number, sink in enumerate(sinks)]


def stack_rows(blocks: list[Matrix], width: int) -> Matrix:
    """Unlike SciPy's `vstack`, this takes blocks of any width, or none."""
    return make_csr(
        _joined([block.data for block in blocks], np.float32),
        _joined([block.indices for block in blocks], np.int32),
        np.r_[0, np.cumsum(_joined([np.diff(block.indptr) for block in blocks], np.int64))],
        width,
    )


@dataclass
class _Collector:
    owned: list[Floats] = field(default_factory=list)
    extra: list[Floats] = field(default_factory=list)
    operator: list[Matrix] = field(default_factory=list)
    sources: list[Matrix] = field(default_factory=list)

    def add_owned(self, _vertices: Indices, inputs: Floats, /) -> None:
        self.owned.append(inputs)

    def add_extra(self, inputs: Floats) -> None:
        self.extra.append(inputs)

    def add_operator(self, rows: Matrix) -> None:
        self.operator.append(rows)

    def add_sources(self, rows: Matrix, _owners: Indices, /) -> None:
        self.sources.append(rows)

    def part(self, number: int, graph: PartitionedGraph, width: int) -> Part:
        inputs = np.concatenate([np.empty((0, width), np.float32), *self.owned, *self.extra])
        operator = stack_rows(self.operator, len(inputs))
        sources = stack_rows(self.sources, len(graph.assignment))
        owners = graph.assignment[sources.indices]
        return Part(number, graph.owned[number], inputs, operator, sources, owners)


def _joined(arrays: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype)
