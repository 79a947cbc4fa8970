import networkx as nx
import numpy as np
import pytest

from graphmill.engines import generators
from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.pagerank import PageRankProblem, pagerank
from tests.engines.traversal.graphs import BLOCKINGS, as_array, random_graph, to_networkx


def distance(ranks, graph, **options):
    exact = nx.pagerank(to_networkx(graph), tol=1e-15, max_iter=10_000, **options)
    return np.abs(ranks.values - as_array(exact, graph.vertices)).sum()


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_ranks_are_within_the_tolerance_of_networkx(blocking):
    for seed in range(16):
        graph = random_graph(seed, weights=[1.0, 9.0])
        ranks = pagerank(PageRankProblem.on(graph), BlockingPlan(blocking, block_vertices=8))
        assert ranks.converged
        assert ranks.blocking == blocking
        assert ranks.values.sum() == pytest.approx(1, abs=1e-12)
        assert distance(ranks, graph, weight=None) < 1e-6


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_weighted_and_personalised_ranks_match_networkx(blocking):
    for seed in range(10):
        graph = random_graph(seed, weights=[0.0, 0.25, 1.0, 700.0])
        chosen = [0, graph.vertices - 1, 0][: seed % 4]
        walk = PageRankProblem.on(
            graph, damping=0.9, tolerance=1e-10, weighted=True, personalise=chosen
        )
        ranks = pagerank(walk, BlockingPlan(blocking, block_vertices=8))
        restart = dict.fromkeys(chosen, 1) or None
        assert distance(ranks, graph, alpha=0.9, personalization=restart) < 1e-10


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_a_hub_that_adds_many_equal_terms_stays_accurate(blocking):
    """A star also oscillates, so rounding keeps its change from ever reaching zero."""
    n, damping = 300_001, 0.85
    star = Graph.from_edges(n, np.zeros(n - 1, int), np.arange(1, n))
    ranks = pagerank(PageRankProblem.on(star), BlockingPlan(blocking, threads=2))
    hub = (damping + (1 - damping) / n) / (1 + damping)
    assert ranks.converged
    assert np.abs(ranks.values - np.r_[hub, np.full(n - 1, (1 - hub) / (n - 1))]).sum() < 1e-6


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_threads_do_not_change_a_single_bit(blocking):
    walk = PageRankProblem.on(generators.kronecker(14), iterations=5)
    one, three = (
        pagerank(walk, BlockingPlan(blocking, threads, 1024)).values for threads in (1, 3)
    )
    assert np.array_equal(one, three)


def test_a_damping_near_one_gets_the_precision_that_it_needs():
    graph = random_graph(2)
    ranks = pagerank(PageRankProblem.on(graph, damping=0.99, max_iterations=5000))
    assert distance(ranks, graph, alpha=0.99) < 1e-6


@pytest.mark.parametrize("iterations", [0, 1, 3, 200])
def test_exactly_n_iterations(iterations):
    graph = random_graph(3)
    step, expected = nx.google_matrix(to_networkx(graph)), np.ones(graph.vertices) / graph.vertices
    ranks = pagerank(PageRankProblem.on(graph, iterations=iterations, max_iterations=2))
    assert (ranks.iterations, ranks.converged) == (iterations, True)
    assert ranks.values == pytest.approx(expected @ np.linalg.matrix_power(step, iterations), 1e-6)


def test_the_iteration_limit_still_gives_ranks_and_a_true_bound():
    graph = random_graph(4)
    ranks = pagerank(PageRankProblem.on(graph, max_iterations=3))
    assert (ranks.iterations, ranks.converged) == (3, False)
    assert 1e-6 < distance(ranks, graph) <= ranks.error


def test_graphs_without_edges():
    assert pagerank(PageRankProblem.on(Graph.from_edges(4, [], []))).values == pytest.approx(
        [0.25] * 4
    )
    assert len(pagerank(PageRankProblem.on(Graph.from_edges(0, [], []))).values) == 0


def test_huge_weights_do_not_overflow():
    graph = Graph.from_edges(3, [0, 0, 1], [1, 2, 2], [1.5e308] * 3)
    assert pagerank(PageRankProblem.on(graph, weighted=True)).values == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("weights", "options", "cause"),
    [
        (None, {"damping": 1.0}, "damping"),
        (None, {"damping": 0.0}, "damping"),
        (None, {"personalise": [3]}, "not one of the 3 vertices"),
        (None, {"weighted": True}, "has none"),
        ([1, -2], {"weighted": True}, r"from 1 to 2 has a negative weight \(-2\)"),
        ([1e300, 1e-10], {"weighted": True}, "differ by a factor"),
    ],
)
def test_refusals(weights, options, cause):
    with pytest.raises(Refusal, match=cause):
        PageRankProblem.on(Graph.from_edges(3, [0, 1], [1, 2], weights), **options)


@pytest.mark.parametrize("tolerance", [1e-6, 1e-11])
def test_momentum_keeps_the_tolerance_in_fewer_steps(tolerance, monkeypatch):
    networks = [nx.lollipop_graph(20, 50), nx.star_graph(300), nx.path_graph(200)]
    networks.append(nx.disjoint_union(nx.barbell_graph(20, 30), nx.empty_graph(50)))
    for network in networks:
        graph = Graph.from_edges(len(network), *np.array(network.edges).T)
        problem = PageRankProblem.on(graph, tolerance=tolerance)
        plain = pagerank(problem)
        with monkeypatch.context() as patch:
            patch.setattr("graphmill.engines.traversal.pagerank.MOMENTUM_ARCS", 0)
            ranks = pagerank(problem)
        assert ranks.converged
        assert distance(ranks, graph) < tolerance
        assert ranks.iterations < plain.iterations


def test_momentum_ends_when_rounding_stalls_it(monkeypatch):
    """On this star the float32 ranks come to alternate, so the change neither falls nor rises."""
    monkeypatch.setattr("graphmill.engines.traversal.pagerank.MOMENTUM_ARCS", 0)
    graph = Graph.from_edges(501, [0] * 500, range(1, 501))
    ranks = pagerank(PageRankProblem.on(graph))
    assert ranks.iterations < 50
    assert distance(ranks, graph) < 1e-6


def test_momentum_that_is_cut_short_gives_positive_ranks_within_its_bound(monkeypatch):
    monkeypatch.setattr("graphmill.engines.traversal.pagerank.MOMENTUM_ARCS", 0)
    graph = Graph.from_edges(451, [0] * 50, range(1, 51))
    # In units of an isolated vertex's rank, the hub's and a leaf's follow from two equations.
    hub = (1 + 50 * 0.99) / (1 - 0.99**2)
    exact = np.r_[hub, [1 + 0.99 * hub / 50] * 50, [1] * 400]
    for limit in range(3, 120, 4):
        ranks = pagerank(PageRankProblem.on(graph, damping=0.99, max_iterations=limit))
        assert ranks.values.min() > 0
        assert np.abs(ranks.values - exact / exact.sum()).sum() <= ranks.error <= 2
