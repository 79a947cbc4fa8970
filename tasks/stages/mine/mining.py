"""One run of the stage: its graph, and its workers once they have been started."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from graphmill.engines.mining.job import MiningJob, plan_job
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.tasks.cluster.gpu.memory import is_out_of_memory
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.prepared import share_with_workers
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.gpu import has_gpu_terms
from graphmill.tasks.stages.mine.request import MiningRequest, with_arrows
from graphmill.tasks.stages.mine.resident import MiningInput

R = TypeVar("R")

# Work shorter than this, plus the time to prepare the graph, is not worth starting workers for.
SMALL_SECONDS = 6.0


@dataclass
class MiningRun:
    context: Context
    inputs: MiningInput
    graph: RankedGraph
    _workers: Pool | None = None

    def plan(
        self,
        patterns: Mapping[str, Pattern],
        *,
        per_vertex: bool = False,
        chunks: int | None = None,
    ) -> MiningJob:
        """The job for these patterns, and for the censuses that the settings ask for."""
        settings = self.context.settings.mine
        return plan_job(
            self.graph,
            patterns,
            induced=settings.induced,
            motifs=settings.motifs,
            by_direction=settings.by_direction,
            triads=settings.triads,
            per_vertex=per_vertex,
            gpu=self.inputs.gpu,
            chunks=chunks,
        )

    def pool(self, seconds: float) -> Pool:
        """Where to run work of about this length, with the graph in place."""
        if self._workers:
            return self._workers
        small = seconds < SMALL_SECONDS + self.context.seconds["prepare"]
        pool = self.context.cluster.pool(small=small, gpu=self.inputs.gpu)
        if pool.client is not None:
            self._workers = pool
            with self.context.timed("prepare"):
                share_with_workers()
                pool.on_each(self.inputs.prepare)
        return pool

    @contextmanager
    def on_device_for(self, job: MiningJob) -> Iterator[None]:
        """In this block, a job that has no work for the GPU runs as it would without one."""
        inputs = self.inputs
        self.inputs = replace(inputs, gpu=inputs.gpu and has_gpu_terms(job))
        try:
            yield
        finally:
            self.inputs = inputs

    def with_cpu_fallback(self, work: Callable[[], R]) -> R:
        """If a GPU's memory runs out, `work` starts again on the CPU, and the run stays there."""
        try:
            return work()
        except Exception as error:
            if not (self.inputs.gpu and is_out_of_memory(error)):
                raise
        self.context.warn("mining ran on the CPU: the job does not fit the GPU's memory")
        self.inputs = replace(self.inputs, gpu=False)
        resident.release_device()
        if self._workers:
            self._workers.on_each(resident.release_device)
        return work()

    def release(self) -> None:
        if self._workers:
            self._workers.on_each(self.inputs.release)


def start_mining(context: Context, request: MiningRequest, *, gpu: bool) -> MiningRun:
    """Read and rank the graph, with its arcs if anything that is asked for has arrows."""
    labelled, directed = bool(request.labels), bool(with_arrows(context, request.static))
    threads = context.cluster.own_threads
    inputs = MiningInput(context.graph, labelled, gpu, directed, request.around, threads)
    with Clock(context.seconds).timed("prepare"):
        return MiningRun(context, inputs, resident.ranked(inputs))
