from fractions import Fraction

import networkx as nx

from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.estimate import Interval, StratifiedSample
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.pattern import parse_pattern
from tests.engines.mining import oracle


def test_intervals_cover_the_exact_count_of_a_skewed_graph():
    graph = oracle.ranked(nx.powerlaw_cluster_graph(4000, 5, 0.5, seed=1))
    job = plan_job(graph, {"p": parse_pattern("4-cycle")}, chunks=2048)
    tally = PatternCounter(job, graph).run(range(job.chunks))
    values = {chunk: job.partial_count(job.queries[0], sums) for chunk, sums in tally.sums.items()}
    exact, samples = (
        job.totals(tally)["p"],
        [StratifiedSample.draw(2048, 0.05, seed) for seed in range(200)],
    )
    intervals = [sample.interval({c: values[c] for c in sample.chunks}) for sample in samples]
    assert sum(found.low <= exact <= found.high for found in intervals) >= 180
    assert max(found.high - found.low for found in intervals) < exact / 5
    assert len(samples[0].chunks) < 160


def test_sampling_everything_is_exact_however_large():
    values = {chunk: Fraction(10**400 + chunk) for chunk in range(20)}
    exact = 20 * 10**400 + 190
    assert StratifiedSample.draw(20, 1.0, 0).interval(values) == Interval(exact, exact, exact)
