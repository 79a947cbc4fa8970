"""Launching a plan's kernels: over sorted lists, and over local bitmaps where they fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda import DeviceArray
from graphmill.engines.mining.costs import MAX_GPU_LOCAL
from graphmill.engines.mining.cpu.runners import Roots
from graphmill.engines.mining.cuda.bitmap_generator import MAX_THREADS, shared_bytes
from graphmill.engines.mining.cuda.buffers import allocate, read_sum, resident_blocks, zero_sum
from graphmill.engines.mining.cuda.list_generator import BLOCK_THREADS
from graphmill.engines.mining.cuda.source import cuda_source
from graphmill.engines.mining.cuda.uploaded import UploadedGraph
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph

# A row for each root: the number of its piece, and of its pieces. None if all roots are whole.
Pieces = NDArray[np.uint32] | None

_WARPS = BLOCK_THREADS // 32
_MAX_SLICE_BITS = 5
# The widest neighbourhood of each launch, and its block's threads. Small ones take little shared
# memory, so more of their blocks run at once.
_BINS = ((64, 32), (224, 128), (MAX_GPU_LOCAL, MAX_THREADS))
# Every part of a root builds the matrix anew, so it gets at least this many second vertices.
_SECONDS_PER_PART = 16


def compile_plan(resident: UploadedGraph, plan: SearchPlan) -> None:
    """Every kernel that `count_plan` can need on this graph."""
    resident.device.compile(cuda_source(plan))
    if plan.local_graph and resident.graph.stats.widest(plan.root_is_lowest) > _BINS[-1][0]:
        resident.device.compile(cuda_source(replace(plan, local_graph=False)))


def count_plan(
    resident: UploadedGraph,
    plan: SearchPlan,
    roots: Roots,
    pieces: Pieces,
    counts: DeviceArray | None,
) -> int:
    """The plan's sum over these roots. One too wide for shared memory is searched by lists."""
    graph, total = resident.graph, zero_sum(resident.device)
    widths = graph.csr.offsets[1:][roots] - graph.first_arcs(plan.root_is_lowest)[roots]
    waiting = (widths >= plan.min_root_degree) & (_second_vertices(graph, plan, roots) > 0)
    if plan.pattern.labels:
        waiting &= graph.labels[roots] == plan.pattern.labels[0]

    def take(chosen: NDArray[np.bool_]) -> tuple[Roots, Pieces]:
        # Hubs first, so that a launch does not end on its longest tasks.
        return roots[chosen][::-1], None if pieces is None else pieces[chosen][::-1]

    for width, threads in _BINS if plan.local_graph else ():
        if (fitting := waiting & (widths <= width)).any():
            some = (*take(fitting), widths[fitting][::-1])
            _count_locally(resident, plan, *some, threads, total, counts)
            waiting &= ~fitting
    if waiting.any():
        ListSearch(resident, replace(plan, local_graph=False), *take(waiting)).count(total, counts)
    return read_sum(resident.device, total)


def _second_vertices(graph: RankedGraph, plan: SearchPlan, roots: Roots) -> NDArray[np.int64]:
    """The length of each root's second loop, labels aside."""
    second = plan.loops[1]
    rows = graph.rows(second.direction)
    starts = (rows.split if 0 in second.above else rows.offsets)[roots]
    return (rows.split if 0 in second.below else rows.offsets[1:])[roots] - starts


def _count_locally(
    resident: UploadedGraph,
    plan: SearchPlan,
    roots: Roots,
    pieces: Pieces,
    widths: NDArray[np.int64],
    threads: int,
    total: DeviceArray,
    counts: DeviceArray | None,
) -> None:
    device, most = resident.device, resident_blocks(resident.device, threads)
    parts = np.ones(len(roots), np.int64)
    if plan.depth > 2:
        # A root with more than one block's share of the work goes to several.
        shares = 1 if pieces is None else pieces[:, 1]
        work = widths.astype(np.float64) ** plan.depth / shares
        wanted = (most * work / work.sum()).astype(np.int64)
        parts = np.maximum(np.minimum(wanted, widths // shares // _SECONDS_PER_PART), 1)
    # The matrix must start on a whole word, after lists of 16-bit places.
    ends, width = np.cumsum(parts), int(widths.max() + 1) & ~1
    device.compile(cuda_source(plan)).launch(
        "search",
        min(int(ends[-1]), most),
        threads,
        device.upload(roots),
        None if pieces is None else device.upload(pieces),
        device.upload(ends),
        len(roots),
        *resident.arrays,
        device.upload(np.array(plan.pattern.labels, np.int32)),
        width,
        device.zeros(1, np.uint64),
        resident.graph.vertices,
        total,
        counts,
        shared_bytes=shared_bytes(plan, width, threads),
    )


class ListSearch:
    """A plan's kernel and buffers, and the edges that leave some roots, numbered as tasks."""

    def __init__(
        self, resident: UploadedGraph, plan: SearchPlan, roots: Roots, pieces: Pieces = None
    ) -> None:
        device, graph = resident.device, resident.graph
        edges, most = _second_vertices(graph, plan, roots), resident_blocks(device, BLOCK_THREADS)
        self._directed = [a for way in plan.directions for a in resident.directed_rows(way)]
        self._slice_bits = 0
        if plan.depth > 2 and not plan.listing:
            # With fewer edges than warps, several warps share an edge.
            own = int((edges if pieces is None else edges // pieces[:, 1]).sum())
            warps_each = max(most * _WARPS // max(own, 1), 1)
            self._slice_bits = min(warps_each.bit_length() - 1, _MAX_SLICE_BITS)
        self.tasks = int(edges.sum()) << self._slice_bits
        self._device, self._depth = device, plan.depth
        self._module = device.compile(cuda_source(plan))
        self._roots = (
            device.upload(roots),
            None if pieces is None else device.upload(pieces),
            device.upload(np.cumsum(edges)),
            len(roots),
        )
        self._counters = device.empty(2, np.uint64)
        wanted = device.upload(np.array(plan.pattern.labels, np.int32))
        # In a clique, every kept list lies within the first vertex's higher neighbours.
        buffer_size = graph.stats.widest(plan.root_is_lowest and plan.pattern.is_clique)
        blocks = min(max(-(-self.tasks // _WARPS), 1), most)
        items = _WARPS * len(plan.gpu_buffers) * buffer_size
        self._blocks, lists = allocate(device, blocks, items, device.empty)
        buffers = (wanted, lists, buffer_size, self._counters, graph.vertices)
        self._shared: tuple[DeviceArray | int, ...] = (*resident.arrays, *buffers)

    def count(self, total: DeviceArray, counts: DeviceArray | None) -> None:
        self._launch(0, self.tasks, total, counts, None, 0, 0)

    def write(self, first: int, last: int, out: DeviceArray, skipped: int) -> int:
        """List these tasks' matches. The number found is exact unless they overflow `out`."""
        self._launch(first, last, None, None, out, skipped, len(out) // self._depth)
        return int(self._device.download(self._counters)[1])

    def _launch(self, first: int, last: int, *results: DeviceArray | int | None) -> None:
        self._counters.fill(0)
        blocks = min(self._blocks, -(-(last - first) // _WARPS))
        tasks = (*self._roots, first, last, self._slice_bits)
        self._module.launch(
            "search", blocks, BLOCK_THREADS, *tasks, *self._shared, *results, *self._directed
        )
