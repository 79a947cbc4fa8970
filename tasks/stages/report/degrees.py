"""The graph's degrees, from one pass over the stored edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.outputs import Output
from graphmill.tasks.data.graph import edge_batches, read_ids, vertex_name
from graphmill.tasks.runtime.findings import Chart, Finding, Table

_CHART_POINTS = 80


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


def degrees_of(loaded: Output) -> list[Degrees]:
    graph = loaded.metrics
    if not graph["edges"]:
        return []
    leaving = np.zeros(graph["vertices"], np.int64)
    entering = np.zeros_like(leaving) if graph["directed"] else leaving
    for src, dst in edge_batches(loaded):
        np.add.at(leaving, src, 1)
        np.add.at(entering, dst, 1)

    def describe(kind: str, values: NDArray[np.int64], first: int = 0) -> Degrees:
        top = int(values.argmax())
        figures = float(values.mean()), float(np.median(values)), int(values[top])
        return Degrees(kind, *figures, vertex_name(loaded, first + top), np.bincount(values))

    if graph["directed"]:
        return [describe("out-degree", leaving), describe("in-degree", entering)]
    if graph["bipartite"]:
        dst_side = read_ids(loaded)["side"].index("dst").as_py()
        return [
            describe("src degree", leaving[:dst_side]),
            describe("dst degree", leaving[dst_side:], dst_side),
        ]
    return [describe("degree", leaving)]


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
        ),
    ]
