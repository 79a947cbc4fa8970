import itertools
from dataclasses import replace

import numpy as np
import pytest

from graphmill.engines.collectives.direct_connect import export
from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.collectives.direct_connect.planner import Planner
from graphmill.engines.collectives.direct_connect.verify import InvalidPlan
from graphmill.engines.collectives.simulate.routing import Router
from graphmill.engines.collectives.simulate.simulator import Simulation
from graphmill.engines.errors import Refusal
from tests.engines.collectives.executor import as_schedule, execute

SLACK = 1 + 1e-8
SIZES = [1 << power for power in range(10, 31, 4)]


def checked(planner, devices):
    plan = planner.plan(devices)
    export.check(planner.network, devices, planner.size, plan)
    return plan


@pytest.mark.parametrize(
    ("n", "d", "p"),
    [
        (16, 4, 4),
        pytest.param(64, 4, 8, marks=pytest.mark.exhaustive),
        pytest.param(64, 4, 16, marks=pytest.mark.exhaustive),
    ],
)
def test_every_count_is_near_the_bound_and_beats_the_baselines(n, d, p):
    planner = Planner(DirectConnect(n, d, p, 1), [1])
    each, before = -(-(n - 2) // (p - 2)), 2 * (n - 1) / (n * d)
    for m in range(d * each + 2):
        seconds = checked(planner, m).seconds
        bound = max(1 / d, 2 * (n - 1) / (n * d + m * (p - 2)))
        assert bound / SLACK <= seconds <= bound * (1.02 if 2 * m <= d * each else 1.08), m
        assert seconds <= min(before, planner.network.conventional(1, m)) * SLACK, m
        before = seconds


@pytest.mark.parametrize(("m", "ratio"), [(4, 1), (10, 0.821), (24, 0.696), (28, 0.533)])
def test_conventional_times_worked_out_by_hand(m, ratio):
    network = DirectConnect(16, 4, 4, 1)
    assert network.conventional(1, m) / network.ring(1) == pytest.approx(ratio, abs=1e-3)


@pytest.mark.parametrize("latency", [0, 1e-6])
def test_a_plan_does_not_depend_on_what_was_asked_before(latency):
    network = DirectConnect(12, 3, 4, 12.5e9, latency)
    sweep = Planner(network, [1 << 20])
    swept = []
    for m in range(9):
        swept.append(sweep.plan(m).seconds)
        sweep.plans_for_sizes(m, [1 << 12])
    assert swept == sorted(swept, reverse=True)
    assert [Planner(network, [1 << 20]).plan(m).seconds for m in (8, 4, 7)] == [
        swept[m] for m in (8, 4, 7)
    ]


@pytest.mark.parametrize("m", [0, 5, 10, 21, 28])
def test_with_latency_one_wiring_loses_at_no_size(m):
    network = DirectConnect(16, 4, 4, 12.5e9, 1e-6)
    timed = Planner(network, SIZES).plans_for_sizes(m, SIZES)
    for size, plan in zip(SIZES, timed, strict=True):
        export.check(network, m, size, plan)
        assert plan.wiring is timed[0].wiring
        assert plan.seconds <= min(network.ring(size), network.conventional(size, m)) * SLACK
    assert timed[0].packing.hops <= min(8, timed[-1].packing.hops)


def test_an_odd_port_out_is_left_on_a_device():
    network = DirectConnect(13, 3, 5, 12.5e9, 1e-6)
    planner = Planner(network, [1 << 10, 1 << 30])
    assert planner.plan(8).wiring.degrees[:13].min() == 3
    assert planner.plan(8).seconds < network.conventional(1 << 30, 8)


@pytest.mark.parametrize(("n", "d"), list(itertools.product([2, 3, 6, 7], [1, 2, 3, 5])))
def test_odd_shapes(n, d):
    network = DirectConnect(n, d, 4, 1, 1e-3)
    planner = Planner(network, [1])
    for m in filter(network.connects, {0, 1, network.conventional_devices - 1}):
        plan = checked(planner, m)
        assert plan.seconds <= network.conventional(1, m) * SLACK
        assert plan.packing.rate <= network.max_rate(m) * SLACK
        assert plan.packing.hops >= network.min_hops(m)


@pytest.mark.parametrize(("n", "d"), [(4, 3), (10, 3), (12, 5), (9, 4)])
def test_the_ring_formula_is_reached_on_all_ports(n, d):
    plan = checked(Planner(DirectConnect(n, d, 4, 1), [1]), 0)
    assert plan.seconds == pytest.approx(2 * (n - 1) / (n * d))


@pytest.mark.parametrize("m", [48, 86])
def test_a_network_too_large_for_the_linear_program(m):
    network = DirectConnect(200, 4, 8, 1)
    plan = checked(Planner(network, [1]), m)
    assert plan.seconds < min(network.conventional(1, m), 1.04 * network.lower_bound(1, m))


def test_a_plan_sums_real_arrays_in_the_time_that_it_claims():
    network, size, chunks = DirectConnect(8, 3, 4, 1e9, 1e-6), 1 << 20, 64
    plan = Planner(network, [size]).plan(2)
    inputs = np.random.default_rng(0).integers(1 << 40, size=(8, 2000))
    assert (execute(as_schedule(plan, 2), inputs) == inputs.sum(axis=0)).all()
    router = Router(export.as_topology(network, plan.wiring))
    simulated = Simulation(as_schedule(plan, chunks), router).seconds(size)
    assert (
        network.lower_bound(size, 2) < simulated < plan.seconds * (1 + plan.packing.hops / chunks)
    )


def test_an_overstated_time_is_caught():
    network = DirectConnect(8, 2, 4, 1)
    plan = Planner(network, [1]).plan(0)
    with pytest.raises(InvalidPlan, match="claims"):
        export.check(network, 0, 1, replace(plan, seconds=plan.seconds * 0.99))


def test_fewest_devices_for_a_target():
    planner = Planner(DirectConnect(16, 4, 4, 1), [1])
    fewest = planner.min_devices(0.4, range(29))
    assert planner.plan(fewest).seconds <= 0.4 < planner.plan(fewest - 1).seconds
    assert planner.min_devices(0.24, range(29)) is None


def test_one_port_needs_a_full_tree():
    planner = Planner(DirectConnect(8, 1, 4, 1), [1])
    with pytest.raises(Refusal, match=r"one port each.*at least 3 devices"):
        planner.plan(2)
    assert checked(planner, 3).seconds == 1
