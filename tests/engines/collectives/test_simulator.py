"""The simulator against closed forms, and against sharing worked out by hand."""

import numpy as np
import pytest

from graphmill.engines.collectives import forecast
from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.collectives.simulate import algorithms
from graphmill.engines.collectives.simulate.fixed import FixedNetwork, chunks_for
from graphmill.engines.collectives.simulate.routing import Router
from graphmill.engines.collectives.simulate.schedule import ScheduleBuilder
from graphmill.engines.collectives.simulate.simulator import Simulation
from graphmill.engines.collectives.simulate.topology import Link, Topology, named
from tests.engines.collectives.executor import execute

B, L, S = 12.5e9, 2e-6, 3 << 20


def simulated(name, ranks, algorithm, collective="allreduce"):
    network = FixedNetwork(named(name, ranks, B, L))
    return pytest.approx(network.seconds(collective, algorithm, S), rel=1e-7)


@pytest.mark.parametrize("n", [2, 5, 40])
def test_on_a_switch(n):
    assert simulated("switch", n, "ring") == 2 * (n - 1) * (S / (n * B) + 2 * L)
    assert simulated("switch", n, "direct", "all-to-all") == (n - 1) * S / (n * B) + 2 * L
    assert simulated("switch", n, "pairwise", "all-to-all") == (n - 1) * (S / (n * B) + 2 * L)
    chunks = chunks_for(S)
    pipelined = (chunks + 1) / chunks * S / B + 2 * L
    assert simulated("aggregating-switch", n, "aggregation-tree") == pipelined


@pytest.mark.parametrize(
    ("name", "n", "ports"), [("ring", 7, 2), ("hybrid-cube-mesh", 8, 4), ("torus", 16, 4)]
)
def test_rings_use_every_port(name, n, ports):
    expected = 2 * (n - 1) * (S / (n * ports * B) + L)
    assert simulated(name, n, "ring") == expected
    assert DirectConnect(n, ports, 4, B, L).ring(S) == pytest.approx(expected)


def test_halving_doubling():
    transfer = 2 * 15 / 16 * S / B
    assert simulated("hypercube", 16, "halving-doubling") == transfer + 8 * L
    assert simulated("switch", 16, "halving-doubling") == transfer + 16 * L
    network = DirectConnect(16, 1, 4, B, L)
    assert simulated("switch", 16, "halving-doubling") == forecast.halving_doubling(network, S)


def test_hierarchical_shares_each_nic():
    inside = 2 * 3 * (S / (4 * 8 * B) + 2 * L)
    across = 2 * 2 * (S / (3 * B) + 4 * L)
    assert simulated("nodes:4", 12, "hierarchical") == inside + across


@pytest.mark.parametrize("chunks", [1, 4, 32])
def test_chunks_pipeline_along_a_chain(chunks):
    chain = Topology("chain", 4, "abcd", [Link(i, i + 1, B, L) for i in range(3)])
    schedule = algorithms.trees([np.array([-1, 0, 1, 2])], [1.0], chunks)
    expected = (chunks + 5) * S / (chunks * B) + 6 * L
    simulation = Simulation(schedule, Router(chain))
    assert simulation.seconds(S) == pytest.approx(expected)
    assert simulation.seconds_in_rounds(S) == pytest.approx(expected)


def test_links_are_shared_max_min_fairly():
    # Flows 0→2 and 1→2 share a link of 1; so 0→1 gets the other 2.5 of its link of 3.
    router = Router(Topology("line", 3, "abc", [Link(0, 1, 3, 0), Link(1, 2, 1, 0)]))
    builder = ScheduleBuilder()
    builder.send([0, 1, 0], [2, 2, 1], 0, [1, 2, 8], add=False)
    finishes = Simulation(builder.schedule(np.arange(9.0)), router).finish_times(1)
    assert finishes == pytest.approx([2, 3, 3])


def test_a_circular_wait_is_reported():
    builder = ScheduleBuilder()
    both = builder.send([0, 1], [1, 0], 0, 1, add=True)
    builder.needs(both, both[::-1])
    schedule = builder.schedule(np.arange(2.0))
    with pytest.raises(ValueError, match="deadlock"):
        Simulation(schedule, Router(named("ring", 2, 1, 0))).seconds(1)
    with pytest.raises(ValueError, match="deadlock"):
        execute(schedule, np.ones((2, 4)))


@pytest.mark.parametrize("name", ["ring", "torus", "twisted-hypercube", "nodes:4", "full-mesh"])
def test_nothing_beats_the_bound(name):
    network = FixedNetwork(named(name, 8, B, 0))
    times = network.times("allreduce", 300_000)
    assert times.pop("lower-bound") <= min(times.values()) * (1 + 1e-9)
    exchanges = network.times("all-to-all", S)
    assert exchanges.pop("paced") <= min(exchanges.values()) * (1 + 1e-9)
