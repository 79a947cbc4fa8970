"""One run of the stage: its graph, and its workers once they have been started."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphmill.configs.errors import InputError
from graphmill.engines.mining.job import MiningJob, plan_job
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.prepared import share_with_workers
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.resident import MiningInput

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

    def release(self) -> None:
        if self._workers:
            self._workers.on_each(self.inputs.release)


def start_mining(
    context: Context,
    patterns: Mapping[str, Pattern],
    *,
    labelled: bool,
    gpu: bool,
    around: tuple[int, ...] = (),
) -> MiningRun:
    """Read and rank the graph, with its arcs if anything that is asked for has arrows."""
    settings, loaded = context.settings.mine, context.graph
    with_arrows = [f"the pattern {name!r}" for name, p in patterns.items() if p.directed]
    flags = {"--triads": settings.triads, "--by-direction": settings.by_direction}
    with_arrows += [flag for flag, is_given in flags.items() if is_given]
    if with_arrows and not loaded.directed:
        raise InputError(
            f"mine: {with_arrows[0]} needs a directed graph, and this one was loaded as "
            "undirected; add --directed"
        )
    around, threads = tuple(sorted(set(around))), context.cluster.own_threads
    inputs = MiningInput(loaded, labelled, gpu, bool(with_arrows), around, threads)
    with Clock(context.seconds).timed("prepare"):
        return MiningRun(context, inputs, resident.ranked(inputs))
