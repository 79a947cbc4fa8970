"""PageRank's iteration on the device. Only each block's two totals come back from a step."""

import numpy as np

from graphmill.engines.cuda import Device
from graphmill.engines.traversal.blocking import Plan
from graphmill.engines.traversal.cuda.product import build_product, choose_blocking
from graphmill.engines.traversal.cuda.source import BLOCK, blocks_for
from graphmill.engines.traversal.pagerank import Walk
from graphmill.engines.traversal.product import Values

_BLOCKS_PER_MULTIPROCESSOR = 8


class CudaStepper:
    """A `Stepper`, for `converge`."""

    def __init__(self, walk: Walk, plan: Plan, device: Device) -> None:
        graph, dtype = walk.graph, walk.divisors.dtype
        products = walk.expected_iterations
        self.blocking = choose_blocking(graph, products, 8 * dtype.itemsize, plan, device)
        self._product = build_product(graph, self.blocking, dtype, plan, device)
        self._device = device
        self._shares = device.upload(walk.first_shares)
        self._sums = device.empty(graph.vertices, np.float64)
        restart = device.upload(walk.restart) if len(walk.restart) else None
        self._walk = device.upload(walk.divisors), restart, walk.damping
        grid = min(blocks_for(graph.vertices), _BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
        self._totals = device.empty((grid, 2), np.float64)

    def step(self, inflow: float) -> tuple[float, float]:
        shares, sums, totals = self._shares, self._sums, self._totals
        self._product.multiply(shares, sums)
        arguments = sums, *self._walk, inflow, len(shares), shares, totals
        self._product.module.launch("update_ranks", len(totals), BLOCK, *arguments)
        change, dangling = self._device.download(totals).sum(axis=0).tolist()
        return change, dangling

    def shares(self) -> Values:
        return self._device.download(self._shares)
