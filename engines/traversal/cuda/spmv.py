"""SpMV on the device: each vertex gets the sum over its in-arcs, in float64."""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from graphmill.engines.cuda import Device, DeviceArray, Module
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.blocking import BlockingPlan, csr_bytes
from graphmill.engines.traversal.cuda.csr import DeviceCsr
from graphmill.engines.traversal.cuda.source import BLOCK, RANGE, source
from graphmill.engines.traversal.layouts import TocabLayout, pull_layout, push_layout
from graphmill.engines.traversal.spmv import Blocking

# The share of the cache that a block's values take. The rest is for the arcs that stream past.
CACHE_SHARE = 0.5
# The host builds a layout, which takes as long as many SpMVs on the device.
MIN_SPMVS_TO_BLOCK = 500


class DeviceSpMV(Protocol):
    module: Module

    def multiply(self, values: DeviceArray, sums: DeviceArray) -> None: ...


def choose_blocking(
    graph: Graph, spmvs: int, value_bits: int, plan: BlockingPlan, device: Device
) -> Blocking:
    """`bins` has no CUDA form, and becomes TOCAB pull."""
    if plan.blocking == "auto":
        spills = graph.vertices * value_bits > 8 * device.cache_bytes
        return "tocab-pull" if spills and spmvs >= MIN_SPMVS_TO_BLOCK else "none"
    return "tocab-pull" if plan.blocking == "bins" else plan.blocking


def _block_vertices(value_bits: int, plan: BlockingPlan, device: Device) -> int:
    return plan.block_vertices or int(8 * device.cache_bytes * CACHE_SHARE) // value_bits


def blocked_in_arcs(
    graph: Graph, value_bits: int, plan: BlockingPlan, device: Device
) -> TocabLayout:
    # With its offset, its vertex and its partial sum, the rows take no more than the CSR again.
    max_rows = None if plan.block_vertices else csr_bytes(graph) // (12 + value_bits // 8)
    size = _block_vertices(value_bits, plan, device)
    return pull_layout(graph, size, range_vertices=RANGE, max_rows=max_rows, threads=plan.threads)


def build_spmv(
    graph: Graph, blocking: Blocking, dtype: DTypeLike, plan: BlockingPlan, device: Device
) -> DeviceSpMV:
    """For values of `dtype`. The graph's weights count, if it has any."""
    module = device.compile(source("spmv", dtype))
    if blocking == "none":
        return _PlainPull(graph, device, module)
    if blocking == "tocab-push":
        layout = push_layout(graph, _block_vertices(64, plan, device), threads=plan.threads)
        return _TocabPush(layout, device, module)
    layout = blocked_in_arcs(graph, 8 * np.dtype(dtype).itemsize, plan, device)
    return _TocabPull(layout, dtype, device, module)


class _PlainPull:
    def __init__(self, graph: Graph, device: Device, module: Module) -> None:
        self.module = module
        self._rows = DeviceCsr.plain(graph.transpose(), device)

    def multiply(self, values: DeviceArray, sums: DeviceArray) -> None:
        rows = self._rows
        self.module.launch("pull", rows.grid, BLOCK, *rows.arrays, rows.weights, values, sums)


class _TocabPull:
    def __init__(
        self, layout: TocabLayout, dtype: DTypeLike, device: Device, module: Module
    ) -> None:
        self.module = module
        self._rows, self._ranges = DeviceCsr.blocked(layout, device), layout.ranges
        tiles = len(layout.tile_rows) - 1
        self._tiles = device.upload(layout.tile_rows), tiles, device.upload(layout.rows)
        self._partials = device.empty(len(layout.rows), dtype)

    def multiply(self, values: DeviceArray, sums: DeviceArray) -> None:
        rows, partials, launch = self._rows, self._partials, self.module.launch
        launch("pull_partials", rows.grid, BLOCK, *rows.arrays, rows.weights, values, partials)
        launch("merge", self._ranges, BLOCK, *self._tiles, partials, len(sums), sums)


class _TocabPush:
    def __init__(self, layout: TocabLayout, device: Device, module: Module) -> None:
        self.module = module
        self._rows = DeviceCsr.blocked(layout, device)
        self._sources = device.upload(layout.row_vertices())

    def multiply(self, values: DeviceArray, sums: DeviceArray) -> None:
        rows = self._rows
        sums.fill(0)
        arcs = *rows.arrays, rows.weights, self._sources
        self.module.launch("push", rows.grid, BLOCK, *arcs, values, sums)
