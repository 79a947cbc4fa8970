"""Cliques counted a tile at a time, on any CPU, against products of the adjacency matrix."""

import networkx as nx
import numpy as np
import pytest

from graphmill.engines.mining.cpu import bitmap_generator
from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.pattern import parse_pattern
from tests.engines.mining import oracle


def cliques(upper, size):
    if size == 3:
        return int((upper @ upper * upper).sum(dtype=np.float64))
    return sum(cliques(upper[np.ix_(row > 0, row > 0)], size - 1) for row in upper)


# The first graph's roots have from 0 to over 256 higher neighbours, so every width occurs.
@pytest.mark.parametrize(("size", "vertices", "density"), [(4, 320, 0.9), (5, 100, 0.85)])
@pytest.mark.parametrize("tiled", [True, False])
def test_counts_with_and_without_tiles(monkeypatch, size, vertices, density, tiled):
    monkeypatch.setattr(bitmap_generator, "has_vector_popcount", lambda: tiled)
    graph = nx.gnp_random_graph(vertices, density, 0)
    ranked = oracle.ranked(graph)
    assert ranked.stats.max_out_degree > (256 if size == 4 else 64)
    job = plan_job(ranked, {"p": parse_pattern(f"{size}-clique")})
    assert ("edges += count_in_tile" in numba_source(job.terms[0])) == tiled
    expected = cliques(np.triu(nx.to_numpy_array(graph, dtype=np.float32)), size)
    assert oracle.run(job, ranked, threads=2)[0] == {"p": expected}
