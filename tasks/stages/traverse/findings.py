"""What a reader wants to know from each traversal."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.runtime.findings import Chart, Finding, Table
from graphmill.tasks.stages.traverse.job import TraversalJob, TraversalResult

_TOP = 10
_MAX_BARS = 40


def describe(job: TraversalJob, results: Mapping[str, TraversalResult]) -> list[Finding]:
    if not job.loaded.vertices:
        return []
    return [found for name, result in results.items() for found in _DESCRIBERS[name](job, result)]


def _pagerank(job: TraversalJob, result: TraversalResult) -> Iterator[Finding]:
    ranks, count = result.values, len(result.values)
    rows = [(name, rank, rank * count) for name, rank in _highest(job, ranks)]
    title = "Highest personalised PageRank" if job.personalise else "Highest PageRank"
    iterations = result.metrics["iterations"]
    note = "By cuGraph." if iterations is None else f"After {iterations:,} iterations."
    yield Table(title, ["vertex", "PageRank", "times the mean"], rows, note)
    places = np.unique(np.geomspace(1, count, 60).round().astype(np.int64))
    held = np.cumsum(np.sort(ranks)[::-1])[places - 1]
    series = {"PageRank": (places.tolist(), held.tolist())}
    labels = "highest-ranked vertices", "share of all rank"
    yield Chart(
        "How concentrated PageRank is", *labels, series, log_x=True, units={labels[1]: "share"}
    )


def _betweenness(job: TraversalJob, result: TraversalResult) -> Iterator[Finding]:
    sources, count = result.metrics["sources"], len(result.values)
    note = f"Estimated from {sources:,} of {count:,} sources." if sources < count else ""
    yield Table(
        "Highest betweenness", ["vertex", "betweenness"], _highest(job, result.values), note
    )


def _reach(job: TraversalJob, result: TraversalResult, unit: str) -> Iterator[Finding]:
    assert result.unreached is not None
    lengths = result.values[~result.unreached]
    title = f"{unit.capitalize()} from {job.loaded.vertex_name(job.source)}"
    row = [len(lengths), len(result.values) - len(lengths), np.median(lengths), lengths.max()]
    yield Table(title, ["reached", "unreachable", "median", "farthest"], [row])
    yield _histogram(f"Vertices by {unit}", unit, lengths)


def _components(job: TraversalJob, result: TraversalResult) -> Iterator[Finding]:
    sizes = np.bincount(result.values)
    examples = (int((result.values == number).argmax()) for number in range(min(5, len(sizes))))
    rows = [
        [number, sizes[number], sizes[number] / len(result.values), job.loaded.vertex_name(first)]
        for number, first in enumerate(examples)
    ]
    note = "The graph is connected."
    if len(sizes) > 1:
        note = f"{len(sizes):,} components. Isolated vertices: {np.count_nonzero(sizes == 1):,}."
    if job.loaded.directed:
        note += " Direction is ignored."
    yield Table(
        "Largest components",
        ["component", "vertices", "share", "a member"],
        rows,
        note,
        units={"share": "share"},
    )


def _cores(job: TraversalJob, result: TraversalResult) -> Iterator[Finding]:
    innermost = result.values.max()
    row = [innermost, int(np.count_nonzero(result.values == innermost))]
    yield Table("The innermost core", ["core number", "vertices"], [row])
    yield _histogram("Vertices by core number", "core number", result.values)


def _highest(job: TraversalJob, values: NDArray[Any]) -> list[tuple[str, float]]:
    """Of equal values the first vertices are taken."""
    last = max(len(values) - _TOP, 0)
    bar = np.partition(values, last)[last]
    best = np.r_[np.flatnonzero(values > bar), np.flatnonzero(values == bar)[:_TOP]]
    best = best[np.argsort(-values[best], kind="stable")[:_TOP]]
    return [(job.loaded.vertex_name(int(vertex)), float(values[vertex])) for vertex in best]


def _histogram(title: str, unit: str, values: NDArray[Any]) -> Chart:
    """A bar for each value while they are few whole numbers, or else a line over equal bins."""
    # Distances are floats even where every weight is whole.
    whole = values.dtype.kind == "i" or bool((values == np.floor(values)).all())
    if whole and values.max() < _MAX_BARS:
        counts = np.bincount(values.astype(np.int64))
        bars = {"vertices": ([str(value) for value in range(len(counts))], counts.tolist())}
        return Chart(title, unit, "vertices", bars, kind="bar")
    width = values.max() / _MAX_BARS or 1.0
    if whole:
        width = np.ceil(width)
    counts = np.bincount((values // width).astype(np.int64))
    line = {"vertices": ((np.arange(len(counts)) * width).tolist(), counts.tolist())}
    return Chart(title, unit, "vertices", line, f"In steps of {width:.4g}.")


_DESCRIBERS: dict[str, Callable[[TraversalJob, TraversalResult], Iterator[Finding]]] = {
    "pagerank": _pagerank,
    "bfs": partial(_reach, unit="hops"),
    "sssp": partial(_reach, unit="distance"),
    "betweenness": _betweenness,
    "components": _components,
    "cores": _cores,
}
