import numpy as np
import pytest

from benchmarks.layouts import layout_bytes
from graphmill.engines import generators
from graphmill.engines.graph import Graph
from graphmill.engines.traversal import costs
from graphmill.engines.traversal.blocking import BlockingPlan, csr_bytes
from graphmill.engines.traversal.caches import CacheSizes, read_caches
from graphmill.engines.traversal.layouts import LOCAL_MASK, pull_layout, push_layout
from graphmill.engines.traversal.tiles import MAX_BLOCKS
from tests.engines.traversal.graphs import BLOCKINGS, grid, random_graph, to_scipy

# Scaled down with the graphs, so that they are many times too large for these caches.
SMALL_CACHES = CacheSizes(private=16 << 10, shared=64 << 10)


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_every_product_equals_scipys(blocking):
    graphs = [random_graph(seed) for seed in range(12)]
    graphs += [Graph.from_edges(n, [], []) for n in (0, 1, 5)]
    graphs += [random_graph(1, vertices=70_001, edges=300_000)]
    for graph in graphs:
        # Whole numbers, so that the sums are exact in any order.
        values = np.random.default_rng(0).integers(100, size=graph.vertices).astype(np.float32)
        for size in (4, 32, 1 << 20, None) if graph.vertices < 100 else (2048, None):
            product = BlockingPlan(blocking, 3, size).build_spmv(graph, 1, np.float32)
            for shift in (0, 1):  # Buffers are reused.
                out = np.full_like(values, np.nan)
                product.multiply(values + shift, out)
                assert np.array_equal(out, to_scipy(graph).T @ (values + shift))


@pytest.mark.parametrize("build", [pull_layout, push_layout])
def test_a_layout_holds_every_arc_once_in_its_own_tile(build):
    graph = random_graph(1, vertices=75, edges=600, weights=np.arange(1.0, 50))
    layout = build(graph, 16, range_vertices=8)
    lengths = np.diff(layout.row_offsets())
    rows = np.repeat(layout.row_vertices(), lengths)
    assert (layout.blocks, layout.ranges) == (5, 10)
    tiles = np.repeat(np.arange(50), np.diff(layout.tile_arcs))
    columns = tiles // 10 * 16 + (layout.columns & LOCAL_MASK)
    assert np.array_equal(tiles, columns // 16 * 10 + rows // 8)
    src, dst = (columns, rows) if build is pull_layout else (rows, columns)
    order = np.lexsort((dst, src))
    assert np.array_equal(src[order], graph.sources())
    assert np.array_equal(dst[order], graph.targets)
    assert np.array_equal(layout.weights[order], graph.weights)


def test_tiny_blocks_on_a_large_graph_are_widened():
    assert push_layout(grid(100, 100), 1).blocks in range(MAX_BLOCKS // 2, MAX_BLOCKS + 1)


@pytest.mark.parametrize("blocking", BLOCKINGS[1:])
@pytest.mark.parametrize("generate", [generators.kronecker, generators.uniform])
def test_a_blocked_graph_takes_at_most_twice_the_csr(blocking, generate):
    graph = generate(16)
    caches = CacheSizes(private=32 << 10, shared=32 << 10)
    product = BlockingPlan(blocking, caches=caches).build_spmv(graph, 20, np.float32)
    assert product.block_vertices < graph.vertices / 4
    assert graph.arcs * 2 < layout_bytes(product) <= 2 * csr_bytes(graph)


def test_auto_blocks_only_where_that_pays(monkeypatch):
    def choice(graph, products, caches=SMALL_CACHES):
        return BlockingPlan(caches=caches).resolve(graph, products, np.float32)

    scattered = generators.uniform(16)
    assert choice(scattered, 20) == "none", "too little work"
    monkeypatch.setattr(costs, "WORTH_BLOCKING", 0)
    assert choice(scattered, 20) != "none"
    assert choice(scattered, 1) == "none", "building would not be repaid"
    assert choice(scattered, 20, CacheSizes(1 << 20, 32 << 20)) == "none", "it fits the cache"
    assert choice(grid(256, 256), 20) == "none", "neighbours are close already"


def test_block_sizes_follow_the_caches(tmp_path):
    for index, (level, size) in enumerate([(1, "32K"), (2, "256K"), (3, "16M"), (4, "")]):
        (tmp_path / f"index{index}").mkdir()
        (tmp_path / f"index{index}/level").write_text(f"{level}\n")
        (tmp_path / f"index{index}/size").write_text(f"{size}\n")
    caches = read_caches(tmp_path)
    assert caches == CacheSizes(256 << 10, 16 << 20)
    assert read_caches(tmp_path / "absent") == CacheSizes()
    doubled = CacheSizes(2 * caches.private, 2 * caches.shared)
    for blocking in BLOCKINGS[1:]:
        sizes = [costs.block_vertices(blocking, 1 << 26, 4, 2, c) for c in (caches, doubled)]
        assert sizes[1] == 2 * sizes[0]
