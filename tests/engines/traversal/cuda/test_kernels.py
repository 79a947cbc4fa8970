"""The CUDA traversals against the CPU's, and against igraph."""

from functools import cache

import igraph
import numpy as np
import pytest

from graphmill.engines.cuda import Emulator
from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.bfs import bfs
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.cuda import csr
from graphmill.engines.traversal.cuda.betweenness import CudaDependencies
from graphmill.engines.traversal.cuda.bfs import CudaBfs
from graphmill.engines.traversal.cuda.pagerank import CudaStepper
from graphmill.engines.traversal.cuda.source import BLOCK_ROW, WARP_ROW, source
from graphmill.engines.traversal.cuda.spmv import MIN_SPMVS_TO_BLOCK
from graphmill.engines.traversal.pagerank import PageRankProblem, converge, pagerank
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target
from tests.support.platforms import needs_emulator

VERTICES = 2500
HUBS = (3, 40, 41, 2400)
SOURCES = np.array([HUBS[0], 700, 1500, VERTICES - 1, VERTICES - 5])
each_direction = pytest.mark.parametrize("directed", [False, True], ids=["undirected", "directed"])
each_blocking = pytest.mark.parametrize("blocking", ["none", "tocab-pull", "tocab-push"])


@cache
def mixed_graph(directed):
    """Rows for a thread, a warp and a block; a tail, dangling vertices and an isolated one."""
    random, core = np.random.default_rng(1), VERTICES - 10
    edges = [
        random.integers(core, size=(2, 4000)),
        [range(core - 1, core + 8), range(core, core + 9)],
    ]
    sizes = dict.fromkeys(HUBS, 1400) | {v: 40 + v % 300 for v in range(100, core, 190)}
    for vertex, size in sizes.items():
        out, into = (random.choice(core, size, replace=False) for _ in range(2))
        edges += [[[vertex] * size, out], [into, [vertex] * size]]
    src, dst = np.hstack(edges)
    return Graph.from_edges(VERTICES, src, dst, random.random(len(src)), directed=directed)


def as_igraph(graph):
    arcs = np.c_[graph.sources(), graph.targets].astype(np.int64)
    return igraph.Graph(graph.vertices, arcs, directed=True)


def small_blocks(blocking, block_vertices=256):
    return BlockingPlan(blocking, block_vertices=block_vertices)


def check_pagerank(device, graph, plan, **options):
    walk = PageRankProblem.on(graph, iterations=3, **options)
    ours = converge(walk, CudaStepper(walk, plan, device))
    expected = pagerank(walk, BlockingPlan("none"))
    tolerance = 20 * np.finfo(walk.out_weights.dtype).eps
    np.testing.assert_allclose(ours.values, expected.values, rtol=max(tolerance, 1e-12))
    assert ours.error == pytest.approx(expected.error, rel=1e-4)
    assert ours.blocking == plan.blocking


def check_search(device, graph, plan, sources=SOURCES):
    search, pulled = CudaBfs(graph, plan, device), 0
    for vertex in sources.tolist():
        levels, expected = search.run(vertex), bfs(graph, vertex)
        np.testing.assert_array_equal(levels.depths, expected)
        np.testing.assert_array_equal(np.sort(levels.order), np.flatnonzero(expected >= 0))
        assert (np.diff(expected[levels.order]) >= 0).all()
        pulled += levels.pulled
    return pulled


def check_dependencies(dependencies, graph, sources=SOURCES):
    expected = as_igraph(graph).betweenness(sources=sources.tolist())
    ours = dependencies.of(sources[:1]) + dependencies.of(sources[1:])
    np.testing.assert_allclose(ours, expected, rtol=1e-9)


@each_direction
def test_the_graph_has_rows_of_every_kind(directed):
    graph = mixed_graph(directed)
    for degrees in graph.degrees, graph.transpose().degrees:
        assert set(np.digitize(degrees, [1, WARP_ROW, BLOCK_ROW])) == {0, 1, 2, 3}


@each_device
@each_direction
@each_blocking
def test_pagerank(target, directed, blocking):
    device, graph = open_target(target), mixed_graph(directed)
    check_pagerank(device, graph, small_blocks(blocking))
    # Blocks this wide keep the hubs' rows long.
    wide = small_blocks(blocking, 2048)
    check_pagerank(device, graph, wide, weighted=True, personalise=[3, 900, VERTICES - 1])


@needs_emulator
def test_pagerank_converges_to_igraphs():
    graph = mixed_graph(True)
    walk = PageRankProblem.on(graph, weighted=True, tolerance=1e-8)
    ranks = converge(walk, CudaStepper(walk, small_blocks("tocab-pull"), Emulator()))
    expected = as_igraph(graph).pagerank(weights=graph.weights.tolist())
    assert ranks.converged
    assert np.abs(ranks.values - expected).sum() < 1e-8


@each_device
@each_direction
@pytest.mark.parametrize("blocking", ["none", "tocab-pull"])
def test_search(target, directed, blocking):
    assert check_search(open_target(target), mixed_graph(directed), small_blocks(blocking)) > 0


@each_device
@pytest.mark.parametrize("arcs", [3 * WARP_ROW, 2 * BLOCK_ROW])
def test_a_pull_finds_the_last_arc_of_a_long_row(target, arcs):
    # The source is the last vertex. It reaches all but 0 … arcs, and of those only `arcs` itself,
    # which is the last of the many that point to 0.
    last = 3 * arcs
    src = np.r_[np.arange(1, arcs + 1), np.full(last - arcs, last), np.arange(arcs + 1, last)]
    dst = np.r_[np.zeros(arcs, int), np.arange(arcs, last), np.full(last - arcs - 1, last)]
    graph = Graph.from_edges(last + 1, src, dst, directed=True)
    levels = CudaBfs(graph, BlockingPlan(), open_target(target)).levels(last)
    assert [(len(level.vertices), level.pulled) for level in levels[1:2]] == [(2 * arcs, True)]
    assert len(levels[2].vertices) == 1


@each_device
@each_direction
@each_blocking
def test_betweenness_with_the_grid_on_each_source(target, directed, blocking):
    graph = mixed_graph(directed)
    dependencies = CudaDependencies(graph, 1, small_blocks(blocking), open_target(target))
    assert (dependencies.batch, dependencies.blocking) == (1, blocking)
    check_dependencies(dependencies, graph)


@each_device
@each_direction
def test_betweenness_with_a_block_to_each_source(target, directed):
    graph, device = mixed_graph(directed), open_target(target)
    dependencies = CudaDependencies(graph, device.multiprocessors, BlockingPlan(), device)
    assert dependencies.batch > 1
    check_dependencies(dependencies, graph)


@pytest.mark.parametrize("sources", [1, 2])
@needs_emulator
def test_path_counts_may_pass_the_largest_float(sources):
    # A chain of layers, 8 wide and fully joined, has 8^350 shortest paths from end to end.
    layers = np.arange(8 * 352).reshape(-1, 8)
    src, dst = np.repeat(layers[:-1], 8, axis=1), np.tile(layers[1:], 8)
    graph = Graph.from_edges(layers.size, src.ravel(), dst.ravel(), directed=True)
    total = CudaDependencies(graph, sources, BlockingPlan(), Emulator()).of(np.array([0]))
    beyond = np.r_[0, np.arange(350, -1, -1)]
    np.testing.assert_allclose(total, np.repeat(beyond, 8))


@needs_emulator
def test_little_memory_leaves_the_grid_on_each_source():
    graph = mixed_graph(False)
    roomy, tight = Emulator(), Emulator(memory=4 * graph.arcs + 80 * VERTICES)
    assert CudaDependencies(graph, VERTICES, BlockingPlan(), roomy).batch > 1
    dependencies = CudaDependencies(graph, VERTICES, BlockingPlan(), tight)
    assert dependencies.batch == 1
    check_dependencies(dependencies, graph, SOURCES[:2])


@pytest.mark.parametrize(
    ("asked", "cache_bytes", "iterations", "used"),
    [
        ("auto", 4096, MIN_SPMVS_TO_BLOCK, "tocab-pull"),
        ("auto", 4096, 20, "none"),
        ("auto", 1 << 20, MIN_SPMVS_TO_BLOCK, "none"),
        ("bins", 1 << 20, 20, "tocab-pull"),
    ],
)
@needs_emulator
def test_the_blocking_used_is_reported(asked, cache_bytes, iterations, used):
    walk = PageRankProblem.on(mixed_graph(False), iterations=iterations)
    assert (
        CudaStepper(walk, BlockingPlan(asked), Emulator(cache_bytes=cache_bytes)).blocking == used
    )


@each_blocking
@pytest.mark.parametrize("vertices", [1, 3])
@needs_emulator
def test_a_graph_without_edges(blocking, vertices):
    graph, device = Graph.from_edges(vertices, [], []), Emulator()
    check_pagerank(device, graph, BlockingPlan(blocking))
    check_search(device, graph, BlockingPlan(blocking), np.array([0]))
    assert (
        not CudaDependencies(graph, vertices, BlockingPlan(blocking), device)
        .of(np.array([0]))
        .any()
    )


@needs_emulator
def test_an_unknown_source_is_refused():
    graph = mixed_graph(False)
    with pytest.raises(Refusal, match="source 2500"):
        CudaBfs(graph, BlockingPlan(), Emulator()).run(VERTICES)
    with pytest.raises(Refusal, match="source -1"):
        CudaDependencies(graph, 9, BlockingPlan(), Emulator()).of(np.array([0, -1]))


@pytest.mark.parametrize("target", ["sanitized", "races"])
def test_every_kernel_passes_the_checks(target, monkeypatch):
    monkeypatch.setattr(csr, "CHUNK_ARCS", 2048)
    device, graph = open_target(target), mixed_graph(True)
    for blocking in ("none", "tocab-pull", "tocab-push"):
        check_pagerank(device, graph, small_blocks(blocking), weighted=True, personalise=[5])
    for blocking in ("none", "tocab-pull"):
        assert check_search(device, graph, small_blocks(blocking), SOURCES[1:2]) > 0
    check_dependencies(CudaDependencies(graph, 2, BlockingPlan(), device), graph)
    check_dependencies(CudaDependencies(graph, 1, BlockingPlan(), device), graph, SOURCES[2:4])


@pytest.mark.parametrize(
    ("unit", "dtype"),
    [("spmv", "f4"), ("spmv", "f8"), ("bfs", "f8"), ("betweenness", "f8")],
)
def test_nvrtc_compiles_without_spills(unit, dtype):
    assert_compiles_without_spills(source(unit, dtype))
