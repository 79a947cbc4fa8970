import numpy as np
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.generators import kronecker, uniform


@pytest.mark.parametrize("generate", [kronecker, uniform])
def test_the_seed_alone_decides_the_graph(generate):
    one, same = generate(11, seed=4, threads=1), generate(11, seed=4, threads=3)
    assert np.array_equal(one.offsets, same.offsets)
    assert np.array_equal(one.targets, same.targets)
    assert not np.array_equal(one.offsets, generate(11, seed=5).offsets)


@pytest.mark.parametrize("generate", [kronecker, uniform])
def test_graphs_are_simple_and_undirected(generate):
    graph = generate(13)
    src, dst = graph.sources().astype(np.int64), graph.targets.astype(np.int64)
    assert graph.vertices == 1 << 13
    assert 13 < graph.arcs / graph.vertices <= 16
    assert (src != dst).all()
    assert (np.diff(src << 32 | dst) > 0).all()
    assert np.array_equal(np.sort(dst << 32 | src), src << 32 | dst)


def test_uniform_degrees_are_poisson():
    degrees = uniform(14).degrees
    assert (degrees.mean(), degrees.var()) == pytest.approx((16, 16), rel=0.05)


def test_kronecker_has_graph500s_skew_and_shuffled_ids():
    scale, draws = 14, 8 << 14
    degrees = kronecker(scale).degrees
    # A vertex with k one-bits is an end of a drawn edge with the chance 0.76^(scale-k) * 0.24^k.
    ones = np.bitwise_count(np.arange(1 << scale))
    isolated = np.exp(-2 * draws * 0.76 ** (scale - ones) * 0.24**ones).mean()
    assert (degrees == 0).mean() == pytest.approx(isolated, abs=0.01)
    hubs = np.argsort(degrees)[-100:]
    assert np.bitwise_count(hubs).mean() == pytest.approx(scale / 2, abs=1)


def test_an_impossible_size_is_refused():
    with pytest.raises(Refusal, match="scale"):
        kronecker(40)
