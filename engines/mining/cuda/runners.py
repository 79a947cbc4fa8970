"""The launches that count, list and measure support on a graph that is on a device."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import DeviceArray
from graphmill.engines.mining.cpu.runners import Roots, Runner
from graphmill.engines.mining.cuda.buffers import allocate
from graphmill.engines.mining.cuda.list_generator import BLOCK_THREADS
from graphmill.engines.mining.cuda.searches import ListSearch, Pieces, compile_plan, count_plan
from graphmill.engines.mining.cuda.source import fixed_source
from graphmill.engines.mining.cuda.squares import DeviceRows, SquareSearch
from graphmill.engines.mining.cuda.uploaded import UploadedGraph
from graphmill.engines.mining.frequent import PatternArrays
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.terms import Squares, Term

_FILTER_PASSES = 3


class DeviceGraph(UploadedGraph):
    @staticmethod
    def runs(term: Term) -> bool:
        """Stars need only degrees, and pivoting is too irregular for a warp: the host does both."""
        return isinstance(term, SearchPlan | Squares)

    def runner(self, term: Term) -> Runner:
        """As on the CPU, but the vertex counts are on the device, and a plan takes `Pieces`."""
        if not isinstance(term, SearchPlan):
            return self._square_runner(term.per_vertex)
        compile_plan(self, term)
        weight = sum(term.pattern.weights) or 1

        def run(roots: Roots, counts: DeviceArray, pieces: Pieces = None) -> int:
            return weight * count_plan(self, term, roots, pieces, counts if len(counts) else None)

        return run

    def _square_runner(self, per_vertex: bool) -> Runner:
        search, csr = SquareSearch(self.device, self.graph.vertices), self.graph.csr
        offsets, split, targets = self._rows
        rows = DeviceRows(offsets, split, targets), DeviceRows(offsets, offsets[1:], targets)

        def run(roots: Roots, counts: DeviceArray) -> int:
            widths = csr.split[roots] - csr.offsets[roots]
            cycles = search.count(roots, widths, *rows, [counts if per_vertex else None] * 3)
            return 8 * cycles if per_vertex else cycles

        return run

    def list(
        self, plan: SearchPlan, roots: Roots, rows: int, sink: Callable[[NDArray[np.uint32]], bool]
    ) -> None:
        """Take as many edges at once as fill the buffer; an edge with too many goes in windows."""
        rows, out = allocate(self.device, rows, plan.depth, self.device.empty)
        # Hubs first, so that a launch does not end on its longest tasks.
        search = ListSearch(self, plan, roots[::-1])
        first, step, skipped = 0, search.tasks, 0
        while first < search.tasks:
            step = min(step, search.tasks - first)
            found = search.write(first, first + step, out, skipped) - skipped
            if found > rows and step > 1:
                step = max(step // 4, 1)
                continue
            written = out[: min(found, rows) * plan.depth]
            block = self.device.download(written).reshape(-1, plan.depth)
            # Warps finish in any order, and a limit must cut at the same place every time.
            if sink(block[np.lexsort(block.T[::-1])]):
                return
            if found > rows:
                skipped += rows
            else:
                first, skipped, step = first + step, 0, step * (2 if 2 * found <= rows else 1)

    def support(self, pattern: Pattern, min_support: int) -> int:
        """The pattern's minimum-image support, or 0 if it is under `min_support`."""
        device, arrays, size = self.device, PatternArrays.of(pattern), pattern.size
        module, vertices = device.compile(fixed_source("support.cu")), self.graph.vertices
        (offsets, _, targets), (possible, proven) = self._rows, self._roles
        wanted, neighbours, orbits = map(
            device.upload, (arrays.labels, arrays.neighbours, arrays.orbits)
        )

        def launch(name: str, *arguments: DeviceArray | int) -> None:
            module.launch(name, -(-vertices // BLOCK_THREADS), BLOCK_THREADS, vertices, *arguments)

        def domain_sizes() -> NDArray[np.uint32]:
            counts = device.zeros(size, np.uint32)
            launch("count_domains", size, possible, counts)
            return device.download(counts)

        launch("init_domains", offsets, self._labels, size, wanted, neighbours, possible, proven)
        for _ in range(_FILTER_PASSES):
            launch("filter_domains", offsets, targets, size, neighbours, possible)
        counts, settled = domain_sizes(), 0
        for role in np.argsort(counts, kind="stable").tolist():
            if counts.min() >= min_support and not settled >> role & 1:
                settled |= int(arrays.orbits[role])
                shape = (size, neighbours, orbits, device.upload(arrays.orders[role]))
                launch("find_witnesses", offsets, targets, *shape, possible, proven)
                counts = domain_sizes()
        return int(counts.min()) if counts.min() >= min_support else 0

    @cached_property
    def _roles(self) -> tuple[DeviceArray, ...]:
        return tuple(self.device.empty(self.graph.vertices, np.uint32) for _ in range(2))
