"""A mining job's kernels, ready to run on some threads or on a device."""

from collections.abc import Iterable
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.runners import Runner, cpu_runner
from graphmill.engines.mining.job import MiningJob, PartialCounts, round_robin_roots
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Stopped, on_stoppable_threads, raise_if_stopped, stop_when

if TYPE_CHECKING:
    from graphmill.engines.mining.cuda.runners import DeviceGraph

_PILOT_SLICES = 128
_PILOT_SECONDS = 0.5


class PatternCounter:
    """The constructor compiles or loads the kernels, so that timing `run` excludes that.

    Its working buffers serve one call at a time.
    """

    def __init__(
        self,
        job: MiningJob,
        graph: RankedGraph,
        *,
        threads: int = 1,
        device: "DeviceGraph | None" = None,
    ) -> None:
        self.job, self.graph = job, graph
        self._runners: list[list[Runner]]
        if device is None:
            self._runners = [self._cpu_runners() for _ in range(threads)]
        else:
            self._runners = [[device.runner(term) for term in job.terms]]
        for runner, counts in zip(self._runners[0], self._zero_counts(), strict=True):
            runner(np.empty(0, np.uint32), counts)

    def run(self, chunks: Iterable[int]) -> PartialCounts:
        """Count these chunks. Each thread takes the next one when it is free."""
        job, partial = self.job, PartialCounts()
        waiting = iter(list(chunks))  # a list's iterator is safe to share between threads
        by_thread = [self._zero_counts() for _ in self._runners]

        def work(thread: int) -> None:
            pairs = list(zip(self._runners[thread], by_thread[thread], strict=True))
            for chunk in waiting:
                raise_if_stopped()
                started = perf_counter()
                roots = round_robin_roots(self.graph.vertices, chunk, job.chunks)
                partial.sums[chunk] = tuple(runner(roots, counts) for runner, counts in pairs)
                partial.seconds[chunk] = perf_counter() - started
            raise_if_stopped()

        on_stoppable_threads(work, len(self._runners))
        if job.per_vertex:
            partial.vertex_counts = self._combine_counts(by_thread)
        return partial

    def estimate_seconds(self) -> float:
        """Roughly the seconds that one thread needs for the job, from a sample of the roots.

        The sample stops after `_PILOT_SECONDS`, so for a long job this is a lower bound.
        """
        roots = round_robin_roots(self.graph.vertices, _PILOT_SLICES // 2, _PILOT_SLICES)
        pairs = list(zip(self._runners[0], self._zero_counts(), strict=True))
        started = perf_counter()
        with suppress(Stopped), stop_when(lambda: perf_counter() - started > _PILOT_SECONDS):
            on_stoppable_threads(lambda _: [runner(roots, counts) for runner, counts in pairs])
        return (perf_counter() - started) * _PILOT_SLICES

    def _cpu_runners(self) -> list[Runner]:
        """One thread's runners, in the order of the job's terms."""
        return [cpu_runner(term, self.graph) for term in self.job.terms]

    def _zero_counts(self) -> list[NDArray[np.int64]]:
        length = 2 * self.graph.vertices if self.job.per_vertex else 0
        return [np.zeros(length, np.int64) for _ in self.job.terms]

    def _combine_counts(self, by_thread: list[list[NDArray[np.int64]]]) -> NDArray[np.uint64]:
        rows = np.zeros((len(self.job.queries), 2 * self.graph.vertices), np.uint64)
        for i, (total, *others) in enumerate(zip(*by_thread, strict=True)):
            for other in others:
                total += other
            for row, query in zip(rows, self.job.queries, strict=True):
                if query.coefficients[i]:
                    row += total.view(np.uint64) * np.uint64(query.coefficients[i] % 2**64)
        return rows
