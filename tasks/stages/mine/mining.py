"""One run of the stage: its graph, and its workers once they have been started."""

from dataclasses import dataclass

from graphmill.engines.mining.ranked import RankedGraph
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine.resident import MiningInput

# Work shorter than this, plus the time to prepare the graph, is not worth starting workers for.
SMALL_SECONDS = 6.0


@dataclass
class MiningRun:
    context: Context
    inputs: MiningInput
    graph: RankedGraph
    _workers: Pool | None = None

    def pool(self, seconds: float) -> Pool:
        """Where to run work of about this length, with the graph in place."""
        if self._workers:
            return self._workers
        small = seconds < SMALL_SECONDS + self.context.seconds["prepare"]
        pool = self.context.cluster.pool(small=small, gpu=self.inputs.gpu)
        if pool.client is not None:
            self._workers = pool
            with self.context.timed("prepare"):
                pool.on_each(self.inputs.prepare)
        return pool

    def release(self) -> None:
        if self._workers:
            self._workers.on_each(self.inputs.release)
