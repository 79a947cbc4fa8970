"""A mining job's kernels, ready to run on some threads or on a device."""

from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.census import TRIAD_CLASSES
from graphmill.engines.mining.cpu.census import DirectedCensus
from graphmill.engines.mining.cpu.runners import Roots, Runner, cpu_runner
from graphmill.engines.mining.hubs import WHOLE, HubSplit, pieces_in
from graphmill.engines.mining.job import MiningJob, PartialCounts, chunk_roots
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import CensusClass, Term, spread_directions
from graphmill.engines.stopping import on_stoppable_threads, raise_if_stopped

if TYPE_CHECKING:
    from graphmill.engines.mining.cuda.runners import DeviceGraph


class _VertexCounts(NamedTuple):
    """One thread's counts per vertex. For totals, the arrays are empty."""

    # A term that runs on a device has its array there, until all the chunks are counted.
    by_term: list[Any]
    by_triad: NDArray[np.int64]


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
        self.job, self.graph, self._device = job, graph, device
        self._classes = [term for term in job.terms if isinstance(term, CensusClass)]
        # A job lists the classes of its censuses last.
        self._separate = job.terms[: len(job.terms) - len(self._classes)]
        self._runners = [self._make_runners() for _ in range(1 if device else threads)]
        sizes = {term.size for term in self._classes}
        self._censuses = [[DirectedCensus(graph, size) for size in sizes] for _ in self._runners]
        no_roots, counts = np.empty(0, np.uint32), self._zero_counts()
        # On such a thread, a stop takes effect between one kernel's compiling and the next's.
        on_stoppable_threads(lambda _: self._sum_terms(0, no_roots, counts))

    def run(self, chunks: Iterable[int]) -> PartialCounts:
        """Count these chunks. Each thread takes the next one when it is free."""
        job, partial = self.job, PartialCounts()
        waiting = iter(list(chunks))  # a list's iterator is safe to share between threads
        by_thread = [self._zero_counts() for _ in self._runners]

        def work(thread: int) -> None:
            for chunk in waiting:
                raise_if_stopped()
                started = perf_counter()
                partial.sums[chunk] = self._sum_chunk(thread, chunk, by_thread[thread])
                partial.seconds[chunk] = perf_counter() - started
            raise_if_stopped()

        on_stoppable_threads(work, len(self._runners))
        if job.per_vertex:
            partial.vertex_counts = self._combine_counts(by_thread)
        return partial

    def totals_on_this_thread(self) -> dict[str, int]:
        """The whole job's totals, for a caller that is itself one of several stoppable threads."""
        job, partial, counts = self.job, PartialCounts(), self._zero_counts()
        for chunk in range(job.chunks):
            raise_if_stopped()
            partial.sums[chunk] = self._sum_chunk(0, chunk, counts)
        return job.totals(partial)

    def _make_runners(self) -> list[Runner]:
        """One thread's runners, in the order of the job's terms."""
        return [
            device.runner(term)
            if (device := self._device_for(term))
            else cpu_runner(term, self.graph)
            for term in self._separate
        ]

    def _device_for(self, term: Term) -> "DeviceGraph | None":
        return self._device if self._device and self._device.runs(term) else None

    def _sum_chunk(self, thread: int, chunk: int, counts: _VertexCounts) -> tuple[int, ...]:
        roots = chunk_roots(self.graph.vertices, self.job.roots, chunk, self.job.chunks)
        return self._sum_terms(thread, roots, counts, chunk)

    def _sum_terms(
        self, thread: int, roots: Roots, counts: _VertexCounts, chunk: int | None = None
    ) -> tuple[int, ...]:
        """The terms' values at these roots. Of the hubs that are split, a chunk has its pieces."""
        sums, splits = [], self.job.splits
        for i, (runner, own) in enumerate(zip(self._runners[thread], counts.by_term, strict=True)):
            if chunk is not None and splits and splits[i]:
                sums.append(self._sum_with_pieces(runner, roots, own, splits[i], chunk))
            else:
                sums.append(runner(roots, own))
        shares = {c.size: c.count(roots, counts.by_triad) for c in self._censuses[thread]}
        sums += [shares[t.size][t.index] * (t.size if t.per_vertex else 1) for t in self._classes]
        return tuple(sums)

    def _sum_with_pieces(
        self, runner: Runner, roots: Roots, counts: Any, split: HubSplit, chunk: int
    ) -> int:
        vertices, held = self.graph.vertices, pieces_in(split, chunk, self.job.chunks)[::-1]
        whole = roots[roots < vertices - len(split)]
        hubs = np.array([vertices - 1 - hub for hub, _ in held], np.uint32)
        pieces = [piece for _, piece in held]
        if self._device:
            # One piece would leave most of a GPU idle, so they share a launch with the rest.
            table = np.full((len(whole) + len(hubs), 2), WHOLE, np.uint32)
            table[len(whole) :] = np.reshape(pieces, (-1, 2))
            return runner(np.concatenate([whole, hubs]), counts, table)
        on_hubs = (runner(hubs[i : i + 1], counts, piece) for i, piece in enumerate(pieces))
        return runner(whole, counts) + sum(on_hubs)

    def _zero_counts(self) -> _VertexCounts:
        vertices = self.graph.vertices if self.job.per_vertex else 0
        by_term: list[Any] = []
        for term in self._separate:
            length, resident = (2 + len(spread_directions(term))) * vertices, self._device_for(term)
            by_term.append(
                resident.device.zeros(length, np.uint64) if resident else np.zeros(length, np.int64)
            )
        by_triad = np.zeros((vertices if self._classes else 0, TRIAD_CLASSES), np.int64)
        return _VertexCounts(by_term, by_triad)

    def _combine_counts(self, by_thread: list[_VertexCounts]) -> NDArray[np.uint64]:
        job, (total, *others) = self.job, by_thread
        for other in others:
            pairs = zip(total.by_term, other.by_term, strict=True)
            for whole, part in (*pairs, (total.by_triad, other.by_triad)):
                whole += part
        arrays = [*total.by_term, *(total.by_triad[:, term.index] for term in self._classes)]
        directions, vertices = job.spread_directions, self.graph.vertices
        rows = np.zeros((len(job.queries), 1 + len(directions), vertices), np.uint64)
        for i, (term, counts) in enumerate(zip(job.terms, arrays, strict=True)):
            if resident := self._device_for(term):
                counts = resident.device.download(counts)
            places = [0, 1, *(1 + directions.index(d) for d in spread_directions(term))]
            parts = counts.view(np.uint64).reshape(-1, max(vertices, 1))
            for row, query in zip(rows, job.queries, strict=True):
                if weight := np.uint64(query.coefficients[i] % 2**64):
                    # A census has only the first part.
                    for place, amounts in zip(places, parts, strict=False):
                        row[place] += amounts * weight
        return rows.reshape(len(job.queries), (1 + len(directions)) * vertices)
