"""The runners of a job over events."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cpu.runners import Roots, Runner
from graphmill.engines.mining.job import MiningJob
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.temporal.events import EventGraph
from graphmill.engines.mining.temporal.fans import FanCounter, Fans
from graphmill.engines.mining.temporal.motifs import MotifCounter, TemporalMotif
from graphmill.engines.mining.temporal.plan import TimedPlan
from graphmill.engines.mining.temporal.search import TimedSearch


def as_ranked(graph: EventGraph) -> RankedGraph:
    """For the job's machinery, which reads only the number of vertices and their order."""
    return cast(RankedGraph, graph)


class EventCounter(PatternCounter):
    def __init__(self, job: MiningJob, graph: EventGraph, *, threads: int = 1) -> None:
        self._events = graph
        super().__init__(job, as_ranked(graph), threads=threads)

    def _make_runners(self) -> list[Runner]:
        graph, census = self._events, None
        runners: list[Runner] = []
        for term in self.job.terms:
            if isinstance(term, TemporalMotif):
                census = census or _Census(graph, term.window)
                runners.append(partial(census.count, term.name))
            elif isinstance(term, Fans):
                runners.append(_weighted(partial(_fans, FanCounter(term, graph), graph), term))
            else:
                assert isinstance(term, TimedPlan)
                runners.append(_weighted(TimedSearch(term, graph), term))
        return runners


def _weighted(count: Callable[[Roots, NDArray[np.int64]], int], term: Fans | TimedPlan) -> Runner:
    return lambda roots, counts: count(roots, counts) * (term.size if term.per_vertex else 1)


def _passes(graph: EventGraph, roots: Roots) -> list[tuple[Roots, int, int]]:
    """Roots, a ceiling on the other vertices' ranks, and a sign, for counts by formula.

    The matches around some vertices are all that are near them, less those that avoid them.
    """
    if not graph.has_around:
        return [(roots, graph.vertices, 1)]
    is_beside = graph.is_beside_around[roots]
    near = roots[is_beside | (roots >= graph.first_around)]
    return [(near, graph.vertices, 1), (roots[is_beside], graph.first_around, -1)]


def _fans(fans: FanCounter, graph: EventGraph, roots: Roots, counts: NDArray[np.int64]) -> int:
    passes = _passes(graph, roots)
    return sum(sign * fans.count(part, ceiling, counts, sign) for part, ceiling, sign in passes)


class _Census:
    """Each motif is a term of its own, but one census of a chunk serves them all."""

    def __init__(self, graph: EventGraph, window: int) -> None:
        self._graph, self._counter = graph, MotifCounter(graph, window)
        self._roots: Roots | None = None
        self._found: list[tuple[int, dict[str, int]]] = []

    def count(self, name: str, roots: Roots, _counts: NDArray[np.int64]) -> int:
        if roots is not self._roots:
            passes = _passes(self._graph, roots)
            self._found = [(sign, self._counter.count(part, top)) for part, top, sign in passes]
            self._roots = roots
        return sum(sign * totals[name] for sign, totals in self._found)
