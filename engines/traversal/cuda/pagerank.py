"""PageRank's iteration on the device. Only each block's two totals come back from a step."""

import numpy as np

from graphmill.engines.cuda import Device
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.cuda.source import BLOCK, blocks_for
from graphmill.engines.traversal.cuda.spmv import build_spmv, choose_blocking
from graphmill.engines.traversal.pagerank import PageRankProblem
from graphmill.engines.traversal.spmv import Values

_BLOCKS_PER_MULTIPROCESSOR = 8


class CudaStepper:
    """A `Stepper`, for `converge`."""

    def __init__(self, problem: PageRankProblem, plan: BlockingPlan, device: Device) -> None:
        graph, dtype = problem.graph, problem.out_weights.dtype
        spmvs = problem.expected_iterations
        self.blocking = choose_blocking(graph, spmvs, 8 * dtype.itemsize, plan, device)
        self._spmv = build_spmv(graph, self.blocking, dtype, plan, device)
        self._device = device
        self._contribs = device.upload(problem.initial_contribs)
        self._sums = device.empty(graph.vertices, np.float64)
        restart = device.upload(problem.restart) if len(problem.restart) else None
        self._problem = device.upload(problem.out_weights), restart, problem.damping
        grid = min(blocks_for(graph.vertices), _BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
        self._totals = device.empty((grid, 2), np.float64)

    def step(self, base_rank: float) -> tuple[float, float]:
        contribs, sums, totals = self._contribs, self._sums, self._totals
        self._spmv.multiply(contribs, sums)
        arguments = sums, *self._problem, base_rank, len(contribs), contribs, totals
        self._spmv.module.launch("update_ranks", len(totals), BLOCK, *arguments)
        change, dangling = self._device.download(totals).sum(axis=0).tolist()
        return change, dangling

    def contribs(self) -> Values:
        return self._device.download(self._contribs)
