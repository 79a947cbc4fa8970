"""Building the parts of a graph that no process can hold.

The edges go to ranges of vertices. A range aggregates its first layer from windows of the
features, and sends its rows and arcs to their parts in slices. A part's task then writes the slices
that it is sent, one at a time, so neither the number of parts nor their size decides the memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.adjacency import Adjacency
from graphmill.engines.gnn.approximations import build_boundary, build_sampled
from graphmill.engines.gnn.arcs import (
    ANY_WIDTH,
    DEGREE,
    HOME,
    Arcs,
    Slice,
    places_of,
    product,
    rows_by_far_part,
    weigh,
    with_model_loops,
    without_cut,
)
from graphmill.engines.gnn.building import (
    SLICE_BYTES,
    cut_slices,
    first_layer,
    order_by_part,
    stack_rows,
)
from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix
from graphmill.storage.scratch import Spill
from graphmill.tasks.data.degrees import total_degrees
from graphmill.tasks.data.part_writer import PartSize, PartWriter
from graphmill.tasks.data.ranged_graph import RangedGraph, on_pieces
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.approximate.bundles import (
    LENGTH,
    PART,
    STOP,
    Bundles,
    Spans,
    batches,
    by_part,
)
from graphmill.tasks.stages.approximate.job import ApproximationJob, read_assignment

# An arc's target, weight, far part and far row; and a row's offsets, cursor, place and order.
_ARC_BYTES, _ROW_BYTES = 18, 80


class _Sent(NamedTuple):
    """Where owned rows, slices of arcs and extra rows lie."""

    rows: Spans
    slices: Spans
    extra: Spans


@dataclass(frozen=True)
class _Shuffle:
    job: ApproximationJob
    ranged: RangedGraph
    # Each part's number of vertices.
    sizes: NDArray[np.int64]
    threads: int

    def bundles(self, name: str) -> Bundles:
        return Bundles(self.ranged.scratch, name)

    @property
    def slice_bytes(self) -> int:
        return min(SLICE_BYTES, self.ranged.budget)

    def read_slice(self, spans: Spans, owned: int) -> Slice:
        *arrays, homes = self.bundles("slices").read(spans)
        return Slice(_unpacked(arrays[:3], owned), _unpacked(arrays[3:], ANY_WIDTH), homes)

    def read_rows(self, name: str, spans: Spans) -> tuple[Indices, Floats]:
        vertices, inputs = self.bundles(name).read(spans)
        return vertices, inputs.view(np.float32).reshape(len(vertices), self.job.width)

    def blocks(self, name: str, spans: Spans) -> Iterator[tuple[Indices, Floats]]:
        return (self.read_rows(name, spans[run]) for run in batches(spans, self.slice_bytes))


def build(context: Context, job: ApproximationJob) -> list[PartSize]:
    shuffle = _plan(context, job)
    ranged, approximation = shuffle.ranged, job.options.approximation
    numbers, groups = ranged.numbers, job.groups(context.cluster.workers)
    spills = ranged.shuffle(context, "edges", "edges", ["src", "dst"], ["dst"])
    on_pieces(context, "Reading ranges", _read_range, numbers, shuffle, spills)
    ranged.scratch.remove("edges")
    if approximation == "sample":
        sizes = on_pieces(context, "Sampling parts", _sample_parts, groups, shuffle)
        return [size for of_group in sizes for size in of_group]

    sent = on_pieces(context, "Aggregating features", _send_range, numbers, shuffle)
    for name in ("adjacency", "features"):
        ranged.scratch.remove(name)
    if approximation == "ghost":
        pieces = [(number, each.slices) for number, each in enumerate(sent)]
        ghosts = on_pieces(context, "Averaging ghost rows", _send_ghosts, pieces, shuffle)
        sent = [each._replace(extra=spans) for each, spans in zip(sent, ghosts, strict=True)]
        ranged.scratch.remove("inputs")
    of_kinds = (by_part(spans, job.parts) for spans in zip(*sent, strict=True))
    received = [_Sent(*spans) for spans in zip(*of_kinds, strict=True)]
    pieces_by_group = [[(part, received[part]) for part in group] for group in groups]
    sizes = on_pieces(context, "Writing parts", _write_parts, pieces_by_group, shuffle)
    return [size for of_group in sizes for size in of_group]


def _plan(context: Context, job: ApproximationJob) -> _Shuffle:
    """Cut the ranges, and number each part's rows."""
    costs = total_degrees(context.graph).astype(np.int64)
    costs *= _ARC_BYTES
    costs += _ARC_BYTES + _ROW_BYTES + 8 * job.width
    ranged = RangedGraph.plan(context, costs)
    del costs
    assignment, sizes = read_assignment(job.partition), np.zeros(job.parts, np.int64)
    for number, rows in enumerate(ranged.ranges):
        ranged.put("homes", number, places_of(assignment[rows.start : rows.stop], sizes))
    return _Shuffle(job, ranged, sizes, context.cluster.threads)


def _read_range(number: int, shuffle: _Shuffle, spills: Sequence[Spill]) -> None:
    """Keep a range's undirected adjacency, places and scaled features."""
    job, ranged = shuffle.job, shuffle.ranged
    adjacency = ranged.arcs_in(number, spills).union(ranged.arcs_out(number))
    places = ranged.get("homes", number, 3, np.int32)
    if job.options.approximation == "none":
        adjacency = without_cut(adjacency, places[:, HOME], ranged.windows("homes", 3, np.int32))
    places[:, DEGREE] = adjacency.degrees
    ranged.put("places", number, places)
    ranged.put_adjacency("adjacency", number, adjacency)
    del adjacency
    ranged.put("features", number, job.features.rows(ranged.ranges[number]))


def _send_range(number: int, shuffle: _Shuffle) -> _Sent:
    """The range's rows are put in order of part first, so that every slice is a run of them."""
    job, ranged, options = shuffle.job, shuffle.ranged, shuffle.job.options
    homes = ranged.get("places", number, 3, np.int32)[:, HOME]
    order = order_by_part(homes, job.parts)
    vertices, homes = order + ranged.ranges[number].start, homes[order]
    adjacency = ranged.adjacency("adjacency", number).take(order)
    adjacency = with_model_loops(adjacency, vertices, options.model)
    cuts = cut_slices(adjacency.degrees, job.width, shuffle.slice_bytes)
    arcs = weigh(adjacency, ranged.windows("places", 3, np.int32), options.model, shuffle.threads)
    slices = shuffle.bundles("slices").write(number, _packed_slices(arcs, homes, cuts))
    by_vertex, halos = np.argsort(order).astype(np.int32), []
    if options.approximation in ("halo", "summary"):
        halos = rows_by_far_part(arcs, by_vertex, homes, job.parts)
    weights, width = arcs.weights, job.features.width
    del arcs

    own = None
    if options.model == "sage":
        own = ranged.get("features", number, width, np.float32)[order]
    features = ranged.windows("features", width, np.float32)
    inputs = first_layer(adjacency, weights, features, own, job.width, shuffle.threads)
    del adjacency, weights, own
    if options.approximation == "ghost":
        ranged.put("inputs", number, inputs[by_vertex])
    owned = (
        (part, slice(rows.start + start, rows.start + stop))
        for rows in cuts
        for part, start, stop in _by_part(homes, rows)
    )
    size = max(1, shuffle.slice_bytes // (4 * job.width + 4))
    outside = (
        (part, rows[at : at + size])
        for part, rows in enumerate(halos)
        for at in range(0, len(rows), size)
    )
    rows, extra = (
        shuffle.bundles(name).write(number, ((p, (vertices[at], inputs[at])) for p, at in chosen))
        for name, chosen in (("rows", owned), ("extra", outside))
    )
    return _Sent(rows, slices, extra)


def _by_part(homes: Indices, rows: range) -> Iterator[tuple[int, int, int]]:
    """Each part among these rows, with its first row and its end, counted from their start."""
    some = homes[rows.start : rows.stop]
    bounds = [0, *(np.flatnonzero(np.diff(some)) + 1).tolist(), len(some)]
    return ((int(some[start]), start, stop) for start, stop in pairwise(bounds))


def _packed_slices(
    arcs: Arcs, homes: Indices, cuts: Sequence[range]
) -> Iterator[tuple[int, list[NDArray[Any]]]]:
    """Rows go as their numbers of arcs, so that bundles can be joined."""
    for rows in cuts:
        found = arcs.split(rows, homes[rows.start : rows.stop], ANY_WIDTH)
        matrices = [
            (m.indptr, np.diff(m.indptr), m.indices, m.data) for m in (found.inside, found.cut)
        ]
        for part, start, stop in _by_part(homes, rows):
            arrays = []
            for offsets, counts, columns, weights in matrices:
                entries = slice(offsets[start], offsets[stop])
                arrays += [counts[start:stop], columns[entries], weights[entries]]
            yield part, [*arrays, found.homes[entries]]


def _unpacked(arrays: Sequence[Indices], width: int) -> Matrix:
    counts, columns, weights = arrays
    return make_csr(weights.view(np.float32), columns, np.r_[0, np.cumsum(counts)], width)


def _send_ghosts(piece: tuple[int, Spans], shuffle: _Shuffle) -> Spans:
    """A bundle of ghost rows for each of the range's bundles of arcs."""
    (number, spans), width = piece, shuffle.job.width
    blocks, has_ghost = [], []
    for run in batches(spans, shuffle.slice_bytes):
        links, means = shuffle.read_slice(spans[run], ANY_WIDTH).ghosts
        blocks.append(means)
        has_ghost.append(np.diff(links.indptr))
    means = stack_rows(blocks, ANY_WIDTH)
    del blocks
    ghosts = product(
        means, shuffle.ranged.windows("inputs", width, np.float32), width, shuffle.threads
    )
    ends = np.cumsum(np.concatenate(has_ghost))[np.cumsum(spans[:, LENGTH]) - 1].tolist()
    bundles = ((np.arange(a, b, dtype=np.int32), ghosts[a:b]) for a, b in pairwise([0, *ends]))
    return shuffle.bundles("extra").write(
        number, zip(spans[:, PART].tolist(), bundles, strict=True)
    )


@dataclass(frozen=True)
class _ReceivedPart:
    shuffle: _Shuffle
    number: int
    spans: _Sent

    @property
    def owned(self) -> int:
        return int(self.shuffle.sizes[self.number])

    @property
    def vertices(self) -> int:
        return self.shuffle.ranged.graph.vertices

    @property
    def width(self) -> int:
        return self.shuffle.job.width

    def slices(self) -> Iterator[Slice]:
        return (self.shuffle.read_slice(self.spans.slices[run], self.owned) for run in self._runs)

    def slices_with_ghosts(self) -> Iterator[tuple[Slice, Floats]]:
        ghosts = (self.shuffle.read_rows("extra", self.spans.extra[run])[1] for run in self._runs)
        return zip(self.slices(), ghosts, strict=True)

    def halo_rows(self, _halo: Indices, /) -> Iterator[Floats]:
        return (inputs for _, inputs in self.shuffle.blocks("extra", self.spans.extra))

    @property
    def _runs(self) -> list[slice]:
        """A ghost row is as large as an owned one, so those count towards a run's size."""
        spans = self.spans.slices.copy()
        spans[:, STOP] += 4 * self.width * spans[:, LENGTH]
        return batches(spans, self.shuffle.slice_bytes)


def _write_parts(received: Sequence[tuple[int, _Sent]], shuffle: _Shuffle) -> list[PartSize]:
    job, sizes = shuffle.job, []
    for number, spans in received:
        part = _ReceivedPart(shuffle, number, spans)
        with PartWriter(job.draft, number, job.width, job.options) as writer:
            writer.open_owned()
            writer.open_boundary(part.owned)
            for vertices, inputs in shuffle.blocks("rows", spans.rows):
                writer.add_owned(vertices, inputs)
            build_boundary(part, job.options, writer)
        sizes.append(writer.size)
    return sizes


@dataclass(frozen=True)
class _ScannedGraph:
    """A sample grows wherever its edges lead, so it looks through the ranges that it reaches."""

    job: ApproximationJob
    ranged: RangedGraph

    @property
    def parts(self) -> int:
        return self.job.parts

    @cached_property
    def assignment(self) -> Indices:
        return read_assignment(self.job.partition)

    def neighbours(self, vertices: Indices) -> Adjacency:
        places, degrees = [np.empty(0, np.intp)], [np.zeros(1, np.int64)]
        targets = [np.empty(0, np.uint32)]
        for number, at, rows in self._by_range(vertices):
            found = self.ranged.adjacency("adjacency", number).take(rows)
            places.append(at)
            degrees.append(found.degrees)
            targets.append(found.targets)
        ascending = Adjacency(np.cumsum(np.concatenate(degrees)), np.concatenate(targets))
        return ascending.take(np.argsort(np.concatenate(places)))

    def features_of(self, vertices: Indices) -> Floats:
        features = np.empty((len(vertices), width := self.job.features.width), np.float32)
        for number, at, rows in self._by_range(vertices):
            features[at] = self.ranged.get("features", number, width, np.float32)[rows]
        return features

    def _by_range(self, vertices: Indices) -> Iterator[tuple[int, NDArray[np.intp], Indices]]:
        """Each range that has some of the vertices, their places among those, and their rows."""
        order = np.argsort(vertices)
        starts = [rows.start for rows in self.ranged.ranges]
        for number, at in enumerate(np.split(order, np.searchsorted(vertices[order], starts[1:]))):
            if len(at):
                yield number, at, vertices[at] - starts[number]


def _sample_parts(parts: range, shuffle: _Shuffle) -> list[PartSize]:
    job, sizes = shuffle.job, []
    graph = _ScannedGraph(job, shuffle.ranged)
    for part in parts:
        owned = np.flatnonzero(graph.assignment == part).astype(np.int32)
        with PartWriter(job.draft, part, job.width, job.options) as writer:
            writer.open_owned()
            writer.open_boundary(len(owned))
            build_sampled(graph, part, owned, job.options, writer)
        sizes.append(writer.size)
    return sizes
