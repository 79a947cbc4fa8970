import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphmill.engines.features.amounts import AmountStatistics
from graphmill.engines.features.neighbours import aggregate
from graphmill.engines.features.timing import Timelines
from graphmill.engines.graph import Graph

VERTICES, EDGES = 9000, 220_000


@pytest.fixture(scope="module")
def ends():
    """Enough arcs for three threads, with hubs, and vertices that have none."""
    random = np.random.default_rng(0)
    src = (random.uniform(size=EDGES) ** 2 * (VERTICES - 50)).astype(np.int32)
    return src, random.integers(VERTICES - 50, size=EDGES, dtype=np.int32)


def test_aggregates_are_pandas_on_any_number_of_threads(ends):
    graph, random = Graph.from_edges(VERTICES, *ends, directed=True), np.random.default_rng(1)
    block = random.normal(size=(VERTICES, 5)).astype(np.float32)
    block[random.uniform(size=block.shape) < [0, 0.1, 0.5, 0.99, 1]] = np.nan
    means, maxima = aggregate(graph, block, -block, 1)
    grouped = pd.DataFrame(block[graph.targets], dtype=float).groupby(graph.sources())
    assert_allclose(means, grouped.mean().reindex(range(VERTICES)), atol=1e-6)
    assert_array_equal(maxima, -grouped.min().reindex(range(VERTICES)))
    assert_array_equal(aggregate(graph, block, -block, 3), (means, maxima))


def test_timing_ignores_threads_and_the_order_of_tied_events(ends):
    times = np.random.default_rng(2).integers(20, size=EDGES)
    counts, found = np.bincount(np.concatenate(ends), minlength=VERTICES), []
    for step, threads in [(1, 1), (-1, 3)]:
        timelines = Timelines(0, counts, 0, 19)
        timelines.add(*(column[::step].copy() for column in (*ends, times)))
        found.append(list(timelines.columns(True, threads).values()))
    assert_array_equal(*found)


def test_a_small_spread_of_large_amounts_is_not_lost():
    statistics, amounts = AmountStatistics(1), 1e12 + np.array([1.0, 2.0, 6.0])
    statistics.add(np.zeros(3, np.int32), amounts)
    assert statistics.columns()["std"] == pytest.approx(amounts.std())
