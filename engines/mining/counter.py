"""The chunk driver: a job's kernels, ready to run on some threads or on a device."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.runners import Runner, cpu_runner
from graphmill.engines.mining.job import Job, Tally, contiguous_roots, dealt_roots
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import Stopped, on_stoppable_threads, raise_if_stopped, stop_when

if TYPE_CHECKING:
    from graphmill.engines.mining.cuda.runners import DeviceGraph

_PILOT_SLICES = 128
_PILOT_SECONDS = 0.5


class Counter:
    """Making one compiles or loads the kernels, so that `run` is the algorithm alone.

    Its working buffers serve one call at a time.
    """

    def __init__(
        self, job: Job, graph: RankedGraph, *, threads: int = 1, device: "DeviceGraph | None" = None
    ) -> None:
        self.job, self.graph = job, graph
        self._runners: list[list[Runner]]
        if device is None:
            self._runners = [[cpu_runner(t, graph) for t in job.terms] for _ in range(threads)]
        else:
            self._runners = [[device.runner(term) for term in job.terms]]
        for runner, at in zip(self._runners[0], self._blank_credits(), strict=True):
            runner(np.empty(0, np.uint32), at)

    def run(
        self,
        chunks: Iterable[int],
        *,
        contiguous: bool = False,
        on_chunk: Callable[[], object] | None = None,
    ) -> Tally:
        """Count these chunks. Each thread takes the next one when it is free."""
        job, tally = self.job, Tally()
        waiting: SimpleQueue[int] = SimpleQueue()
        for chunk in chunks:
            waiting.put(chunk)
        credits = [self._blank_credits() for _ in self._runners]

        def work(thread: int) -> None:
            pairs = list(zip(self._runners[thread], credits[thread], strict=True))
            while True:
                raise_if_stopped()
                try:
                    chunk = waiting.get_nowait()
                except Empty:
                    return
                started = perf_counter()
                if contiguous:
                    roots = contiguous_roots(self.graph, chunk, job.chunks)
                else:
                    roots = dealt_roots(self.graph.vertices, chunk, job.chunks)
                tally.sums[chunk] = tuple(runner(roots, at) for runner, at in pairs)
                tally.seconds[chunk] = perf_counter() - started
                if on_chunk:
                    on_chunk()

        on_stoppable_threads(work, len(self._runners))
        if job.per_vertex:
            tally.credits = self._weigh(credits)
        return tally

    def forecast(self) -> float:
        """Roughly the seconds that one thread needs for the job, from a thin slice of the roots.

        The slice is cut short after a moment, so for a long job this is a lower bound.
        """
        roots = dealt_roots(self.graph.vertices, _PILOT_SLICES // 2, _PILOT_SLICES)
        pairs = list(zip(self._runners[0], self._blank_credits(), strict=True))
        started = perf_counter()
        with suppress(Stopped), stop_when(lambda: perf_counter() - started > _PILOT_SECONDS):
            on_stoppable_threads(lambda _: [runner(roots, at) for runner, at in pairs])
        return (perf_counter() - started) * _PILOT_SLICES

    def _blank_credits(self) -> list[NDArray[np.int64]]:
        length = 2 * self.graph.vertices if self.job.per_vertex else 0
        return [np.zeros(length, np.int64) for _ in self.job.terms]

    def _weigh(self, credits: list[list[NDArray[np.int64]]]) -> NDArray[np.uint64]:
        rows = np.zeros((len(self.job.answers), 2 * self.graph.vertices), np.uint64)
        for i, (total, *others) in enumerate(zip(*credits, strict=True)):
            for other in others:
                total += other
            for row, answer in zip(rows, self.job.answers, strict=True):
                if answer.weights[i]:
                    row += total.view(np.uint64) * np.uint64(answer.weights[i] % 2**64)
        return rows
