"""The graph's degrees, from a pass over the stored edges for each range of vertices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Chart, Finding, Table

_CHART_POINTS = 80
# A count for each end and their sum, and as much again to spare for a batch of edges.
_VERTEX_BYTES = 48


@dataclass(frozen=True)
class Degrees:
    """One kind of degree: of all vertices, of one direction, or of one side."""

    kind: str
    mean: float
    median: float
    largest: int
    largest_vertex: str
    # How many vertices have each degree, from 0 up.
    histogram: NDArray[np.int64]

    def tail(self) -> tuple[list[float], list[float]]:
        """Degrees that occur, thinned for a log axis, and the share of vertices with as much."""
        present = np.flatnonzero(self.histogram[1:]) + 1
        wanted = np.geomspace(1, self.largest, _CHART_POINTS).round()
        shown = np.unique(present[np.searchsorted(present, wanted)])
        at_least = np.cumsum(self.histogram[::-1])[::-1]
        return shown.tolist(), (at_least[shown] / at_least[0]).tolist()


@dataclass(frozen=True)
class _Tally:
    """Of some vertices: how many have each degree, and the first that has the largest."""

    histogram: NDArray[np.int64]
    top: int


def degrees_of(context: Context) -> list[Degrees]:
    graph = context.graph
    if not graph.edges:
        return []
    kinds = {"degree": range(graph.vertices)}
    if graph.directed:
        kinds = dict.fromkeys(["out-degree", "in-degree"], range(graph.vertices))
    elif graph.bipartite:
        kinds = {f"{side} degree": graph.side(side) for side in ("src", "dst")}
    if context.must_divide(
        "counting degrees", _VERTEX_BYTES * graph.vertices, "arrow", driver=True
    ):
        pool, step = context.cluster.pool(), context.cluster.room("arrow") // _VERTEX_BYTES + 1
        ranges = [range(graph.vertices)[at : at + step] for at in range(0, graph.vertices, step)]
        tallies = []
        with context.progress("Counting degrees", len(ranges)) as advance:
            for _, tally in pool.map(_tally, ranges, graph, kinds):
                tallies.append(tally)
                advance(1)
    else:
        tallies = [_tally(None, graph, kinds)]
    return [_describe(graph, kind, [own[kind] for own in tallies if kind in own]) for kind in kinds]


def _tally(
    vertices: range | None, graph: StoredGraph, kinds: Mapping[str, range]
) -> dict[str, _Tally]:
    by_end, first, found = graph.degrees_by_end(vertices), vertices.start if vertices else 0, {}
    rows = by_end if graph.directed else [by_end.sum(axis=0)] * len(kinds)
    for (kind, own), row in zip(kinds.items(), rows, strict=True):
        start = max(0, own.start - first)
        if len(values := row[start : max(0, own.stop - first)]):
            found[kind] = _Tally(np.bincount(values), first + start + int(values.argmax()))
    return found


def _describe(graph: StoredGraph, kind: str, tallies: Sequence[_Tally]) -> Degrees:
    highest = min(tallies, key=lambda tally: (-len(tally.histogram), tally.top))
    histogram = np.zeros_like(highest.histogram)
    for tally in tallies:
        histogram[: len(tally.histogram)] += tally.histogram
    count = int(histogram.sum())
    mean = int(histogram @ np.arange(len(histogram))) / count
    middle = np.searchsorted(np.cumsum(histogram), [(count - 1) // 2, count // 2], "right")
    name = graph.vertex_name(highest.top)
    return Degrees(kind, mean, float(middle.mean()), len(histogram) - 1, name, histogram)


def degree_findings(degrees: Sequence[Degrees]) -> list[Finding]:
    if not degrees:
        return []
    facts = [
        (each.mean, each.median, each.largest, each.largest_vertex, int(each.histogram[0]))
        for each in degrees
    ]
    names = ("mean", "median", "largest", "its vertex", "vertices with none")
    rows = [
        [name, *(value if isinstance(value, str) else f"{round(value, 1):,.12g}" for value in row)]
        for name, *row in zip(names, *facts, strict=True)
    ]
    return [
        Table("Degrees", ["", *(each.kind for each in degrees)], rows),
        Chart(
            "Degree distribution",
            "degree",
            "share of vertices",
            {each.kind: each.tail() for each in degrees},
            "The share of vertices that have at least each degree.",
            log_x=True,
            log_y=True,
            units={"share of vertices": "share"},
        ),
    ]
