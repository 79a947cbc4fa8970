"""What a reader wants to know from each traversal."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.runtime.findings import Cell, Chart, Finding, Table
from graphmill.tasks.stages.traverse.job import AnyResult, TraversalJob

_TOP = 10
_MAX_BARS = 40


def describe(job: TraversalJob, results: Mapping[str, AnyResult]) -> list[Finding]:
    if not job.loaded.vertices:
        return []
    return [found for name, result in results.items() for found in _DESCRIBERS[name](job, result)]


def _pagerank(job: TraversalJob, result: AnyResult) -> Iterator[Finding]:
    count = job.loaded.vertices
    rows = [(name, rank, rank * count) for name, rank in _highest(job, result)]
    title = "Highest personalised PageRank" if job.personalise else "Highest PageRank"
    iterations = result.metrics["iterations"]
    note = "By cuGraph." if iterations is None else f"After {iterations:,} iterations."
    yield Table(title, ["vertex", "PageRank", "times the mean"], rows, note)
    places = np.array(sorted({round(place) for place in np.geomspace(1, count, 60).tolist()}))
    held = _at_places(_running_sums(result.descending()), places - 1)
    series = {"PageRank": (places.tolist(), held.tolist())}
    labels = "highest-ranked vertices", "share of all rank"
    yield Chart(
        "How concentrated PageRank is", *labels, series, log_x=True, units={labels[1]: "share"}
    )


def _betweenness(job: TraversalJob, result: AnyResult) -> Iterator[Finding]:
    sources, count = result.metrics["sources"], job.loaded.vertices
    note = f"Estimated from {sources:,} of {count:,} sources." if sources < count else ""
    yield Table("Highest betweenness", ["vertex", "betweenness"], _highest(job, result), note)


def _reach(job: TraversalJob, result: AnyResult, unit: str) -> Iterator[Finding]:
    reached = int(result.metrics["reached"])
    places = np.array([0, (reached - 1) // 2, reached // 2])
    farthest, *middle = _at_places(result.descending(), places)
    title = f"{unit.capitalize()} from {job.loaded.vertex_name(job.source)}"
    row: list[Cell] = [reached, job.loaded.vertices - reached, float(np.mean(middle)), farthest]
    yield Table(title, ["reached", "unreachable", "median", "farthest"], [row])
    yield _histogram(f"Vertices by {unit}", unit, result, farthest)


def _components(job: TraversalJob, result: AnyResult) -> Iterator[Finding]:
    (largest, isolated), count = result.component_sizes(), result.metrics["components"]
    names = job.loaded.vertex_names([first for _, first in largest])
    rows: list[list[Cell]] = [
        [number, size, size / job.loaded.vertices, names[number]]
        for number, (size, _) in enumerate(largest)
    ]
    note = "The graph is connected."
    if count > 1:
        note = f"{count:,} components. Isolated vertices: {isolated:,}."
    if job.loaded.directed:
        note += " Direction is ignored."
    yield Table(
        "Largest components",
        ["component", "vertices", "share", "a member"],
        rows,
        note,
        units={"share": "share"},
    )


def _cores(job: TraversalJob, result: AnyResult) -> Iterator[Finding]:
    innermost = result.metrics["max_core"]
    row = [innermost, sum(int(np.count_nonzero(some == innermost)) for some in result.descending())]
    yield Table("The innermost core", ["core number", "vertices"], [row])
    yield _histogram("Vertices by core number", "core number", result, innermost)


def _highest(job: TraversalJob, result: AnyResult) -> list[tuple[str, float]]:
    vertices, values = zip(*result.highest(_TOP), strict=True)
    return list(zip(job.loaded.vertex_names(vertices), values, strict=True))


def _running_sums(pieces: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    total = 0.0
    for piece in pieces:
        sums = np.cumsum(piece)
        sums += total
        total = sums[-1]
        yield sums


def _at_places(pieces: Iterable[NDArray[Any]], places: NDArray[np.int64]) -> NDArray[Any]:
    """Some items of an array that comes in pieces. The places ascend."""
    found = []
    for piece in pieces:
        found.append(piece[places[places < len(piece)]])
        if not len(places := places[places >= len(piece)] - len(piece)):
            break
    return np.concatenate(found)


def _histogram(title: str, unit: str, result: AnyResult, largest: Any) -> Chart:
    """A bar for each value while they are few whole numbers, or else a line over equal bins."""
    # Distances are floats even where every weight is whole.
    whole = all(v.dtype.kind == "i" or (v == np.floor(v)).all() for v in result.descending())
    as_bars = whole and largest < _MAX_BARS
    width = 1 if as_bars else largest / _MAX_BARS or 1.0
    if whole and not as_bars:
        width = np.ceil(width)
    counts = np.zeros(int(largest // width) + 1, np.int64)
    for values in result.descending():
        counts += np.bincount((values // width).astype(np.int64), minlength=len(counts))
    if as_bars:
        bars = {"vertices": ([str(value) for value in range(len(counts))], counts.tolist())}
        return Chart(title, unit, "vertices", bars, kind="bar")
    line = {"vertices": ((np.arange(len(counts)) * width).tolist(), counts.tolist())}
    return Chart(title, unit, "vertices", line, f"In steps of {width:.4g}.")


_DESCRIBERS: dict[str, Callable[[TraversalJob, AnyResult], Iterator[Finding]]] = {
    "pagerank": _pagerank,
    "bfs": partial(_reach, unit="hops"),
    "sssp": partial(_reach, unit="distance"),
    "betweenness": _betweenness,
    "components": _components,
    "cores": _cores,
}
