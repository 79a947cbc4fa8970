"""Every schedule, performed on real arrays, leaves the right result on every rank."""

from dataclasses import replace

import numpy as np
import pytest

from graphmill.engines.collectives.simulate import algorithms
from graphmill.engines.collectives.simulate.fixed import FixedNetwork
from graphmill.engines.collectives.simulate.schedule import Dependencies
from graphmill.engines.collectives.simulate.topology import Link, Topology, named
from tests.engines.collectives.executor import execute


def numbers(ranks, length):
    return np.random.default_rng(ranks).integers(1, 1 << 40, (ranks, length))


def sums_everywhere(schedule, ranks, seeds=range(3)):
    inputs = numbers(ranks, 997)
    return all((execute(schedule, inputs, seed) == inputs.sum(axis=0)).all() for seed in seeds)


@pytest.mark.parametrize("ranks", range(2, 14))
def test_flat_allreduces_at_any_count(ranks):
    shuffled = np.random.default_rng(0).permutation(ranks)
    assert sums_everywhere(algorithms.ring(np.array([np.arange(ranks), shuffled])), ranks)
    assert sums_everywhere(algorithms.halving_doubling(ranks), ranks)
    assert sums_everywhere(algorithms.double_binary_tree(ranks, 3), ranks)


@pytest.mark.parametrize(("size", "hosts"), [(2, 2), (3, 4), (4, 3), (2, 5), (3, 8)])
def test_hierarchical(size, hosts):
    local = np.array([np.arange(size), np.arange(size)[::-1]])
    assert sums_everywhere(algorithms.hierarchical(local, hosts), size * hosts, range(10))


@pytest.mark.parametrize(
    "name", ["aggregating-switch", "torus", "twisted-hypercube", "hybrid-cube-mesh", "nodes:2"]
)
def test_everything_that_a_topology_offers(name):
    makers = FixedNetwork(named(name, 8, 1, 0)).schedules("allreduce", 300_000)
    assert len(makers) >= 3
    for algorithm, make in makers.items():
        assert sums_everywhere(make(), 8), algorithm


def test_aggregation_skips_switches_that_cannot_add():
    pairs = [(0, 4), (1, 4), (2, 5), (3, 5), (4, 6), (5, 6)]
    topology = Topology("two tiers", 4, list("abcdxyz"), [Link(*p, 1, 0) for p in pairs], [4, 6])
    schedule = FixedNetwork(topology).schedules("allreduce", 1)["aggregation-tree"]()
    assert sums_everywhere(schedule, 4)
    assert 5 not in {*schedule.transfers["source"], *schedule.transfers["target"]}


def test_no_rank_is_inside_both_binary_trees():
    transfers = algorithms.double_binary_tree(14, 1).transfers
    inner = [set(transfers["target"][transfers["add"] & (transfers["first"] == t)]) for t in (0, 1)]
    assert len(inner[0]) == len(inner[1]) == 7
    assert not inner[0] & inner[1]


@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("ranks", [2, 5, 8])
def test_all_to_all_transposes(ranks, pairwise):
    inputs = numbers(ranks, ranks * 3)
    expected = inputs.reshape(ranks, ranks, 3).swapaxes(0, 1).reshape(ranks, -1)
    assert (execute(algorithms.all_to_all(ranks, pairwise), inputs) == expected).all()


def test_executor_exposes_a_missing_wait():
    schedule = algorithms.halving_doubling(8)
    hasty = replace(schedule, needs=Dependencies.of([], len(schedule.transfers)))
    assert not sums_everywhere(hasty, 8)
