"""Unweighted betweenness on the device: a thread block per source, or the whole grid on one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import UNREACHED
from graphmill.engines.traversal.blocking import BlockingPlan, csr_bytes
from graphmill.engines.traversal.brandes import ONE_PATH
from graphmill.engines.traversal.checks import check_vertex, without_weights
from graphmill.engines.traversal.cuda.bfs import CudaBfs, Level
from graphmill.engines.traversal.cuda.csr import DeviceCsr
from graphmill.engines.traversal.cuda.source import BLOCK, blocks_for, source
from graphmill.engines.traversal.cuda.spmv import DeviceSpMV, build_spmv, choose_blocking
from graphmill.engines.traversal.level_sync import BLOCKED_LEVEL_SHARE
from graphmill.engines.traversal.spmv import Blocking

BLOCKS_PER_MULTIPROCESSOR = 4
# Past this size the whole grid wins: it finds the large levels by pulling, and the cost of its
# launches is negligible.
MAX_ARCS_FOR_ONE_BLOCK = 1 << 24
_WORKSPACE_BYTES_PER_VERTEX = 20


class CudaDependencies:
    """Like `Dependencies`, without weights. It takes `batch` sources to fill the device."""

    def __init__(self, graph: Graph, sources: int, plan: BlockingPlan, device: Device) -> None:
        self._graph = graph = without_weights(graph)
        self._device = device
        free_bytes = (device.free_memory() - csr_bytes(graph)) // 2
        fitting = free_bytes // max(_WORKSPACE_BYTES_PER_VERTEX * graph.vertices, 1)
        blocks = min(sources, fitting, BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
        by_block = blocks >= device.multiprocessors and graph.arcs <= MAX_ARCS_FOR_ONE_BLOCK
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
        count, uploaded = len(sources), self._device.upload(sources.astype(np.int64))
        arguments = uploaded, count, *self._graph, ONE_PATH, *self._workspace, scores
        self._module.launch("block_per_source", min(self._blocks, count), BLOCK, *arguments)


class _GridPerSource:
    """The method of `LevelSyncBrandes`: a BFS, then an SpMV per level, forward and backward."""

    def __init__(
        self, graph: Graph, blocking: Blocking, plan: BlockingPlan, device: Device
    ) -> None:
        self._module = device.compile(source("betweenness"))
        self._search = CudaBfs(graph, replace(plan, blocking="none"), device)
        self._blocked_arcs = BLOCKED_LEVEL_SHARE * graph.arcs
        self._forward: DeviceSpMV | None = None
        self._backward: DeviceSpMV | None = None
        if blocking != "none":
            self._forward = self._backward = build_spmv(graph, blocking, np.float64, plan, device)
            if graph.directed:
                self._backward = build_spmv(graph.transpose(), blocking, np.float64, plan, device)
        self._paths, self._coefficients, self._sums = (
            device.empty(graph.vertices, np.float64) for _ in range(3)
        )

    def add(self, sources: NDArray[np.int64], scores: DeviceArray) -> None:
        paths, coefficients, search = self._paths, self._coefficients, self._search
        for vertex in sources.tolist():
            _, *levels = search.levels(vertex)
            paths.fill(0)
            paths[vertex : vertex + 1].fill(ONE_PATH)
            coefficients.fill(0)
            for level in levels:
                self._sum(level, search.inward, self._forward, paths)
                self._store("set_paths", level, paths)
            for level in reversed(levels):
                self._sum(level, search.outward, self._backward, coefficients)
                self._store("set_coefficients", level, paths, coefficients, scores)

    def _sum(
        self, level: Level, rows: DeviceCsr, spmv: DeviceSpMV | None, values: DeviceArray
    ) -> None:
        if spmv and level.arcs >= self._blocked_arcs:
            spmv.multiply(values, self._sums)
        else:
            grid, listed = level.launch_arguments()
            arrays = rows.offsets, rows.columns, values, self._sums
            self._module.launch("sum_level", grid, BLOCK, *listed, *arrays)

    def _store(self, kernel: str, level: Level, *arrays: DeviceArray) -> None:
        count, launch = len(level.vertices), self._module.launch
        launch(kernel, blocks_for(count), BLOCK, level.vertices, count, self._sums, *arrays)
