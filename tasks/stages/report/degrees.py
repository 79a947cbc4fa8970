"""The graph's degrees, from one pass over the stored edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.data.graph import StoredGraph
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


def degrees_of(loaded: StoredGraph) -> list[Degrees]:
    if not loaded.edges:
        return []

    def describe(kind: str, values: NDArray[np.int64], first: int = 0) -> Degrees:
        top = int(values.argmax())
        figures = float(values.mean()), float(np.median(values)), int(values[top])
        return Degrees(kind, *figures, loaded.vertex_name(first + top), np.bincount(values))

    if loaded.directed:
        leaving, entering = loaded.degrees_by_end()
        return [describe("out-degree", leaving), describe("in-degree", entering)]
    degrees = loaded.degrees()
    if loaded.bipartite:
        dst_side = loaded.ids()["side"].index("dst").as_py()
        return [
            describe("src degree", degrees[:dst_side]),
            describe("dst degree", degrees[dst_side:], dst_side),
        ]
    return [describe("degree", degrees)]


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
