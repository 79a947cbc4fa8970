"""The features' CUDA kernels, against dense NumPy."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphmill.engines.cuda.segments import SEGMENT
from graphmill.engines.features.cuda.neighbours import CudaNeighbours, source
from graphmill.engines.features.neighbours import aggregate
from graphmill.engines.graph import Graph
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target

VERTICES = 2 * SEGMENT + 30


def arcs():
    """Rows of no arcs, of a few, and of lengths on either side of one and two segments."""
    rng = np.random.default_rng(0)
    dense = rng.random((VERTICES, VERTICES)) < 0.002
    for row, length in enumerate([0, SEGMENT, SEGMENT + 1, 2 * SEGMENT, 2 * SEGMENT + 1]):
        dense[row] = False
        dense[row, 5 : 5 + length] = True
    np.fill_diagonal(dense, False)
    dense[-1] = False
    return dense, Graph.from_edges(VERTICES, *dense.nonzero(), directed=True)


def check(device, dtype, width):
    (dense, graph), rng = arcs(), np.random.default_rng(1)
    blocks = rng.normal(-2, 1, (2, VERTICES, width)).astype(dtype)
    blocks[rng.random(blocks.shape) < 0.3] = np.nan
    # A hub's whole first segment is missing.
    blocks[:, : SEGMENT + 5, 0] = np.nan
    on_gpu = CudaNeighbours(graph, device)
    means, maxima = map(device.download, on_gpu.aggregate(*map(device.upload, blocks)))
    padded = np.where(dense[None, :, :, None], blocks[:, None], np.nan)
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(means, np.nanmean(padded[0], 1, np.float64), 4 * np.finfo(dtype).resolution)
        assert_array_equal(maxima, np.nanmax(padded[1], 1))
    short = graph.degrees <= SEGMENT
    assert_array_equal(means[short], aggregate(graph, *blocks, 1)[0][short])
    assert_array_equal(on_gpu.mutual(), (dense & dense.T).sum(axis=1))


@each_device
@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 3), (np.float64, 1)])
def test_means_maxima_and_mutual_neighbours(target, dtype, width):
    check(open_target(target), dtype, width)


@pytest.mark.parametrize("target", ["sanitized", "races"])
def test_addresses_and_races(target):
    check(open_target(target), np.float32, 2)


@each_device
def test_a_graph_without_arcs(target):
    device, none = open_target(target), np.empty(0, np.int64)
    on_gpu = CudaNeighbours(Graph.from_edges(3, none, none, directed=True), device)
    block = device.upload(np.ones((3, 2), np.float32))
    assert all(np.isnan(device.download(each)).all() for each in on_gpu.aggregate(block, block))
    assert on_gpu.mutual().tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_spills(dtype):
    assert_compiles_without_spills(source(dtype))
