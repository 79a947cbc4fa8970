"""Direction-optimising breadth-first search on the device. A level returns only two counts."""

from typing import NamedTuple

import numpy as np

from graphmill.engines.cuda import Device, DeviceArray
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import ALPHA, BETA, UNREACHED, BfsResult
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import check_vertex, without_weights
from graphmill.engines.traversal.cuda.csr import DeviceCsr, rows_per_block
from graphmill.engines.traversal.cuda.source import BLOCK, blocks_for, source
from graphmill.engines.traversal.cuda.spmv import blocked_in_arcs
from graphmill.engines.traversal.spmv import Blocking


class Level(NamedTuple):
    """The vertices at one depth, the arcs out of them, and whether they pulled to find the next."""

    vertices: DeviceArray
    arcs: int
    pulled: bool

    def launch_arguments(self) -> tuple[int, tuple[DeviceArray, int, int]]:
        """The grid and the first arguments of a kernel that walks these vertices' rows."""
        count = len(self.vertices)
        per_block = rows_per_block(count, self.arcs)
        return blocks_for(count, per_block), (self.vertices, count, per_block)


class CudaBfs:
    """Like `Bfs`. Any blocking asked for becomes TOCAB pull.

    `auto` takes none: a pull level reads one bit per vertex, and that fits a GPU's cache.
    """

    def __init__(self, graph: Graph, plan: BlockingPlan, device: Device) -> None:
        self._graph = graph = without_weights(graph)
        self._device, self._module = device, device.compile(source("bfs"))
        self.blocking: Blocking = "none" if plan.blocking in ("auto", "none") else "tocab-pull"
        self.outward = self.inward = DeviceCsr.plain(graph, device)
        self._row_vertices: DeviceArray | None = None
        if self.blocking != "none":
            layout = blocked_in_arcs(graph, 1, plan, device)
            self.inward = DeviceCsr.blocked(layout, device)
            self._row_vertices = device.upload(layout.row_vertices())
        elif graph.directed:
            self.inward = DeviceCsr.plain(graph.transpose(), device)
        self._depths = device.empty(graph.vertices, np.int32)
        self._queue = device.empty(graph.vertices, np.uint32)
        self._bits = device.empty(blocks_for(graph.vertices) * BLOCK // 32, np.uint32)
        self._counts = device.empty(2, np.uint64)
        self._state = self.outward.offsets, self._depths, self._queue, self._counts

    def run(self, source: int) -> BfsResult:
        levels = self.levels(source)
        order = self._queue[: sum(len(level.vertices) for level in levels)]
        depths = self._device.download(self._depths)
        pulled = sum(level.pulled for level in levels)
        return BfsResult(depths, self._device.download(order), pulled)

    def levels(self, source: int) -> list[Level]:
        """The levels stay on the device, and are valid until the next search."""
        graph = self._graph
        check_vertex(graph, source)
        self._depths.fill(UNREACHED)
        self._module.launch("start_search", 1, 1, source, *self._state)
        levels: list[Level] = []
        head = done = 0
        while True:
            tail, seen = self._device.download(self._counts).tolist()
            size, arcs = tail - head, seen - done
            if not size:
                return levels
            pull = ALPHA * arcs > graph.arcs + graph.vertices - done
            if levels and levels[-1].pulled:
                pull |= size > len(levels[-1].vertices) or BETA * size > graph.vertices
            levels.append(Level(self._queue[head:tail], arcs, pull))
            if pull:
                self._pull(len(levels))
            else:
                self._push(levels[-1], len(levels))
            head, done = tail, seen

    def _push(self, frontier: Level, depth: int) -> None:
        grid, listed = frontier.launch_arguments()
        targets = self.outward.columns
        self._module.launch("push_level", grid, BLOCK, *listed, targets, depth, *self._state)

    def _pull(self, depth: int) -> None:
        launch, rows, vertices = self._module.launch, self.inward, self._graph.vertices
        marking = self._depths, vertices, depth - 1, self._bits
        launch("mark_level", blocks_for(vertices), BLOCK, *marking)
        pulling = self._row_vertices, self._bits, depth
        launch("pull_level", rows.grid, BLOCK, *rows.arrays, *pulling, *self._state)
