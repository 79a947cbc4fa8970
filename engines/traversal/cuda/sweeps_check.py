"""The divided traversals' kernels against NumPy, on a graph in two ranges."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

from graphmill.engines.cuda import Device, open_device
from graphmill.engines.edge_blocks import Arcs, cut_sections
from graphmill.engines.ranges import VertexRanges
from graphmill.engines.traversal.cuda.sweeps import CudaMinima, CudaSums, CudaSweeps

# A section then takes several thread blocks, and the last range is not full.
_VERTICES, _EDGES = 1100, 12_000
_UNIT = 8.0


def check(device: Device | None = None) -> None:
    """Raises AssertionError if a kernel's result is wrong."""
    sweeps, rng = CudaSweeps(device or open_device()), np.random.default_rng(0)
    ranges = VertexRanges.split(_VERTICES, 2)
    src, dst = (_VERTICES * rng.random((2, _EDGES)) ** 2).astype(np.int32)
    src, weights = np.sort(src), _UNIT * rng.random(_EDGES).round(2)
    sections = {
        (tail, head): sweeps.upload_section(section)
        for tail, head, section in cut_sections(ranges, src, dst, weights)
    }
    # One range receives from the other along the edges, and the other from the first against them.
    for forward in (True, False):
        arcs = [Arcs(sections[0, 1], forward, ranges.block_bits, 1)]
        between = (src < ranges.width) & (dst >= ranges.width)
        ends = src[between], dst[between] - ranges.width
        senders, receivers = ends if forward else ends[::-1]
        sending, receiving = len(ranges[not forward]), len(ranges[forward])
        for dtype, unit in ((np.float32, None), (np.float64, _UNIT)):
            values, sums = rng.random(sending).astype(dtype), CudaSums(sweeps, receiving)
            sums.add(arcs, values, unit)
            terms = values[senders] * (1.0 if unit is None else weights[between] / unit)
            assert_allclose(sums.values(), np.bincount(receivers, terms, receiving), 1e-12)
        for length, values in _values_to_relax(rng):
            given, changed = values[-receiving:], rng.random(ranges.blocks) < 0.7
            minima = CudaMinima(sweeps, given, ranges, length)
            minima.relax(arcs, values[:sending], changed)
            offers = values[senders] + (weights[between] if length is None else np.float64(length))
            expected, follows = given.astype(np.float64), changed[senders >> ranges.block_bits]
            np.minimum.at(expected, receivers[follows], offers[follows])
            assert_array_equal(minima.values(), expected)

    own = (src < ranges.width) & (dst < ranges.width)
    arcs = [Arcs(sections[0, 0], True, ranges.block_bits, 1)]
    for length, values in _values_to_relax(rng):
        minima = CudaMinima(sweeps, values[: ranges.width], ranges, length)
        moving = np.ones(ranges.blocks, np.bool_)
        while moving.any():
            before, moving = minima.values(), minima.relax_own(arcs, moving)
            assert_array_equal(moving, ranges.blocks_with(minima.values() < before))
        lengths = weights[own] if length is None else length
        assert_array_equal(
            minima.values(), _settled(values, src[own], dst[own], lengths)[: ranges.width]
        )


def _values_to_relax(rng: np.random.Generator) -> Iterator[tuple[int | None, NDArray[Any]]]:
    """Distances, hops and labels, each with its length. Some vertices are unreached."""
    unreached = rng.random(_VERTICES) < 0.5
    yield None, np.where(unreached, np.inf, 50 * rng.random(_VERTICES))
    yield 1, np.where(unreached, 2**32 - 1, rng.integers(50, size=_VERTICES)).astype(np.uint32)
    yield 0, rng.permutation(_VERTICES).astype(np.uint32)


def _settled(
    values: NDArray[Any], src: NDArray[np.int32], dst: NDArray[np.int32], lengths: Any
) -> NDArray[np.float64]:
    lowest = values.astype(np.float64)
    while ((offers := lowest[src] + lengths) < lowest[dst]).any():
        np.minimum.at(lowest, dst, offers)
    return lowest
