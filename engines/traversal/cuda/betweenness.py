"""Betweenness by hops on the device: a thread block to each source, or the whole grid to one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import UNREACHED
from graphmill.engines.traversal.blocking import Plan, csr_bytes
from graphmill.engines.traversal.brandes import ONE_PATH
from graphmill.engines.traversal.checks import check_vertex, without_weights
from graphmill.engines.traversal.cuda.bfs import CudaSearch, Level
from graphmill.engines.traversal.cuda.product import DeviceProduct, build_product, choose_blocking
from graphmill.engines.traversal.cuda.rows import Rows
from graphmill.engines.traversal.cuda.source import BLOCK, blocks_for, source
from graphmill.engines.traversal.product import Blocking
from graphmill.engines.traversal.sweeps import BLOCKED_LEVEL_SHARE

BLOCKS_PER_MULTIPROCESSOR = 4
# Past this size the whole grid wins: it finds the large levels by pulling, and its launches are
# small change.
MAX_ARCS_FOR_A_BLOCK = 1 << 24
_WORKSPACE_BYTES_A_VERTEX = 20


class CudaDependencies:
    """Like `Dependencies`, without weights. It takes `batch` sources to fill the device."""

    def __init__(self, graph: Graph, sources: int, plan: Plan, device: Device) -> None:
        self._graph = graph = without_weights(graph)
        self._device = device
        room = (device.free_memory() - csr_bytes(graph)) // 2
        fitting = room // max(_WORKSPACE_BYTES_A_VERTEX * graph.vertices, 1)
        blocks = min(sources, fitting, BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
        by_block = blocks >= device.multiprocessors and graph.arcs <= MAX_ARCS_FOR_A_BLOCK
        self._method: _BlockPerSource | _GridPerSource
        self.blocking: Blocking
        if by_block and plan.blocking in ("auto", "none"):
            self.blocking, self.batch = "none", blocks
            self._method = _BlockPerSource(graph, blocks, device)
        else:
            self.blocking, self.batch = choose_blocking(graph, sources, 64, plan, device), 1
            self._method = _GridPerSource(graph, self.blocking, plan, device)

    def of(self, sources: NDArray[np.int64]) -> NDArray[np.float64]:
        for vertex in sources.tolist():
            check_vertex(self._graph, vertex)
        scores = self._device.zeros(self._graph.vertices, np.float64)
        self._method.add(sources, scores)
        return self._device.download(scores)


class _BlockPerSource:
    def __init__(self, graph: Graph, blocks: int, device: Device) -> None:
        self._device, self._blocks = device, blocks
        self._module = device.compile(source("betweenness"))
        self._graph = device.upload(graph.offsets), device.upload(graph.targets), graph.vertices
        shape = blocks, graph.vertices
        depths = device.empty(shape, np.int32)
        depths.fill(UNREACHED)
        queue, level_starts = device.empty(shape, np.uint32), device.empty(shape, np.uint32)
        self._workspace = depths, queue, level_starts, device.zeros(shape, np.float64)

    def add(self, sources: NDArray[np.int64], scores: DeviceArray) -> None:
        listed = self._device.upload(sources.astype(np.int64)), len(sources)
        arguments = *listed, *self._graph, ONE_PATH, *self._workspace, scores
        self._module.launch("whole_sources", min(self._blocks, len(sources)), BLOCK, *arguments)


class _GridPerSource:
    """The method of `Sweeps`: a search, then a product a level going down and coming up."""

    def __init__(self, graph: Graph, blocking: Blocking, plan: Plan, device: Device) -> None:
        self._module = device.compile(source("betweenness"))
        self._search = CudaSearch(graph, replace(plan, blocking="none"), device)
        self._blocked_arcs = BLOCKED_LEVEL_SHARE * graph.arcs
        self._down: DeviceProduct | None = None
        self._up: DeviceProduct | None = None
        if blocking != "none":
            self._down = self._up = build_product(graph, blocking, np.float64, plan, device)
            if graph.directed:
                self._up = build_product(graph.transpose(), blocking, np.float64, plan, device)
        self._paths, self._credits, self._sums = (
            device.empty(graph.vertices, np.float64) for _ in range(3)
        )

    def add(self, sources: NDArray[np.int64], scores: DeviceArray) -> None:
        paths, credits, search = self._paths, self._credits, self._search
        for vertex in sources.tolist():
            _, *levels = search.levels(vertex)
            paths.fill(0)
            paths[vertex : vertex + 1].fill(ONE_PATH)
            credits.fill(0)
            for level in levels:
                self._sum(level, search.inward, self._down, paths)
                self._publish("set_paths", level, paths)
            for level in reversed(levels):
                self._sum(level, search.outward, self._up, credits)
                self._publish("set_credits", level, paths, credits, scores)

    def _sum(
        self, level: Level, rows: Rows, product: DeviceProduct | None, values: DeviceArray
    ) -> None:
        if product and level.arcs >= self._blocked_arcs:
            product.multiply(values, self._sums)
        else:
            grid, listed = level.listed()
            arrays = rows.offsets, rows.columns, values, self._sums
            self._module.launch("sum_level", grid, BLOCK, *listed, *arrays)

    def _publish(self, kernel: str, level: Level, *arrays: DeviceArray) -> None:
        count, launch = len(level.vertices), self._module.launch
        launch(kernel, blocks_for(count), BLOCK, level.vertices, count, self._sums, *arrays)
