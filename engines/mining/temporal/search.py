"""A timed plan's kernel, bound to a graph and to one thread's table."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.cache import load_kernel
from graphmill.engines.mining.cpu.intrinsics import join_words
from graphmill.engines.mining.cpu.runners import Roots
from graphmill.engines.mining.temporal import lists
from graphmill.engines.mining.temporal.events import EventGraph
from graphmill.engines.mining.temporal.plan import TimedPlan
from graphmill.engines.mining.temporal.source import timed_source
from graphmill.engines.stopping import Stopped, call_stoppable

# A batch of the root's events ends when the table has this many entries.
TABLE_ENTRIES = 1 << 19


class TimedSearch:
    def __init__(self, plan: TimedPlan, graph: EventGraph) -> None:
        self._graph, self._kernel = graph, load_kernel(timed_source(plan))
        # Only the pages that a root's batch reaches are ever touched.
        self._table = np.empty(lists.COLUMNS * (TABLE_ENTRIES + graph.most_events + 9), np.int64)
        self._groups = np.zeros(2 * graph.vertices, np.int32)
        self._present = np.zeros(graph.vertices // 64 + 1, np.int64)
        first_row = graph.first_row
        levels = [list(zip(s.labels, s.below_root, s.vertices, strict=True)) for s in plan.searches]
        steps = [
            [
                (
                    first_row[rows],
                    flip,
                    plan.size + arc,
                    first_row[rows if pairs is None else pairs],
                )
                for rows, flip, arc in zip(search.rows, search.reversed, search.arcs, strict=True)
            ]
            for search in plan.searches
            for pairs in [search.pair_rows]
        ]
        gaps = [search.min_gaps for search in plan.searches]
        tables = (np.array(values, np.int64) for values in (levels, steps, gaps))
        self._arguments = (*tables, plan.window, TABLE_ENTRIES)

    def __call__(self, roots: Roots, out: NDArray[np.int64], flush: int = 0) -> int:
        """Count from these roots, with `out` for the vertices' counts, or list into `out`.

        A listing that `flush` has ended leaves the table in use, so it is the last call.
        """
        graph = self._graph
        if graph.has_around:
            roots = roots[roots >= graph.first_around]
        arrays = graph.offsets, graph.times, graph.ends, graph.labels
        table = self._table, self._groups, self._present
        try:
            words = call_stoppable(
                self._kernel, roots, *arrays, *table, *self._arguments, out, flush
            )
        except Stopped:
            # It may have stopped halfway through a table, and a worker reuses it on resuming.
            self._groups[:] = self._present[:] = 0
            raise
        return join_words(*words)
