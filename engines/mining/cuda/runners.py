"""The graph on a device, and the launches that count, list and measure support on it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, DeviceArray, Module
from graphmill.engines.errors import Refusal
from graphmill.engines.mining.cpu.intrinsics import join_words
from graphmill.engines.mining.cpu.runners import Roots, Runner, cpu_runner
from graphmill.engines.mining.cuda.source import BLOCK_THREADS, cuda_source, fixed_source
from graphmill.engines.mining.directions import Direction
from graphmill.engines.mining.frequent import PatternArrays
from graphmill.engines.mining.hubs import WHOLE, Piece
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import Squares, Term

_WARPS = BLOCK_THREADS // 32
_BLOCKS_PER_MULTIPROCESSOR = 16
_MEMORY_SHARE = 0.5
_FILTER_PASSES = 3


class DeviceGraph:
    def __init__(self, device: Device, graph: RankedGraph) -> None:
        self.device, self.graph = device, graph
        *self._rows, self._labels = self._upload((*graph.rows(), graph.labels))
        self._directed_rows: dict[Direction, list[DeviceArray]] = {}
        self._modules: dict[str, Module] = {}

    def _upload(self, arrays: Iterable[NDArray[Any]]) -> list[DeviceArray]:
        try:
            return [self.device.upload(array) for array in arrays]
        except MemoryError:
            name = self.device.name
            raise Refusal(f"the graph does not fit on {name}; use --device cpu") from None

    def directed_rows(self, direction: Direction) -> list[DeviceArray]:
        if direction not in self._directed_rows:
            self._directed_rows[direction] = self._upload(self.graph.rows(direction))
        return self._directed_rows[direction]

    def runner(self, term: Term) -> Runner:
        """Stars need only degrees, and pivoting is too irregular for a warp: the host does both."""
        if not isinstance(term, SearchPlan | Squares):
            return cpu_runner(term, self.graph)

        def run(roots: Roots, counts: NDArray[np.int64], piece: Piece = WHOLE) -> int:
            on_device = self.device.zeros(len(counts), np.uint64) if len(counts) else None
            if isinstance(term, Squares):
                value = self._squares(roots, on_device) * (8 if term.per_vertex else 1)
            else:
                weight = sum(term.pattern.weights) or 1
                value = weight * _Search(self, term, roots, piece).count(on_device)
            if on_device is not None:
                counts += self.device.download(on_device).view(np.int64)
            return value

        return run

    def list(
        self, plan: SearchPlan, roots: Roots, rows: int, sink: Callable[[NDArray[np.uint32]], bool]
    ) -> None:
        """Take as many edges at once as fill the buffer; an edge with too many goes in windows."""
        search, out = _Search(self, plan, roots), self.device.empty(rows * plan.depth, np.uint32)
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
        module, vertices = self.module(fixed_source("support.cu")), self.graph.vertices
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

    @property
    def arrays(self) -> tuple[DeviceArray, ...]:
        return (*self._rows, self._labels)

    def module(self, source: str) -> Module:
        if source not in self._modules:
            self._modules[source] = self.device.compile(source)
        return self._modules[source]

    def blocks(self, wanted: int, bytes_each: int) -> int:
        """As many blocks as there is work for, the device can run and free memory can buffer."""
        fitting = int(self.device.free_memory() * _MEMORY_SHARE) // max(bytes_each, 1)
        if not fitting:
            raise Refusal(
                f"{self.device.name} has no room for {bytes_each:,} bytes of search buffers "
                "beside the graph; use --device cpu"
            )
        return min(wanted, fitting, self.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR)

    def _squares(self, roots: Roots, counts: DeviceArray | None) -> int:
        device, vertices = self.device, self.graph.vertices
        blocks, total = self.blocks(len(roots), 4 * vertices), device.zeros(1, np.uint64)
        self.module(fixed_source("squares.cu")).launch(
            "squares",
            blocks,
            BLOCK_THREADS,
            device.upload(roots[::-1].copy()),
            len(roots),
            *self._rows,
            vertices,
            device.zeros(blocks * vertices, np.uint32),
            total,
            counts,
        )
        return int(device.download(total)[0])


class _Search:
    """A plan's kernel and buffers, and the edges that leave some roots, numbered as tasks."""

    def __init__(
        self, device_graph: DeviceGraph, plan: SearchPlan, roots: Roots, piece: Piece = WHOLE
    ) -> None:
        device, graph, second = device_graph.device, device_graph.graph, plan.loops[1]
        # Hubs first, so that the launch does not end on its longest tasks.
        roots = roots[::-1].copy()
        csr = graph.rows(second.direction)
        self._directed = [a for way in plan.directions for a in device_graph.directed_rows(way)]
        starts = (csr.split if 0 in second.above else csr.offsets)[roots]
        ends = np.cumsum((csr.split if 0 in second.below else csr.offsets[1:])[roots] - starts)
        self.tasks = int(ends[-1]) if len(ends) else 0
        # In a clique, every kept list lies within the first vertex's higher neighbours.
        oriented = plan.root_is_lowest and plan.pattern.is_clique
        buffer_size = graph.stats.max_out_degree if oriented else graph.stats.max_degree
        items = _WARPS * len(plan.gpu_buffers) * buffer_size
        self._blocks = device_graph.blocks(-(-self.tasks // _WARPS), 4 * items + 16 * _WARPS)
        self._device, self._depth = device, plan.depth
        self._module = device_graph.module(cuda_source(plan))
        self._roots = (device.upload(roots), device.upload(ends), len(roots))
        self._counters = device.empty(2, np.uint64)
        self._totals = device.zeros(2 * _WARPS * self._blocks, np.uint64)
        self._shared: tuple[DeviceArray | int, ...] = (
            *device_graph.arrays,
            device.upload(np.array(plan.pattern.labels, np.int32)),
            device.empty(self._blocks * items, np.uint32),
            buffer_size,
            self._counters,
            self._totals,
            graph.vertices,
            *piece,
        )

    def count(self, counts: DeviceArray | None) -> int:
        self._launch(0, self.tasks, counts, None, 0, 0)
        totals = self._device.download(self._totals).reshape(-1, 2)
        return sum(join_words(low, high) for low, high in totals.tolist())

    def write(self, first: int, last: int, out: DeviceArray, skipped: int) -> int:
        """List these tasks' matches. The number found is exact unless they overflow `out`."""
        self._launch(first, last, None, out, skipped, len(out) // self._depth)
        return int(self._device.download(self._counters)[1])

    def _launch(self, first: int, last: int, *results: DeviceArray | int | None) -> None:
        self._counters.fill(0)
        blocks = min(self._blocks, -(-(last - first) // _WARPS))
        arguments = (*self._roots, first, last, *self._shared, *results, *self._directed)
        self._module.launch("search", blocks, BLOCK_THREADS, *arguments)
