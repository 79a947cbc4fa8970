import pytest

from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.collectives.forecast import CollectiveCall, TrainingStep, forecast

B, L = 1e9, 1e-6


def test_steps_by_hand():
    step = TrainingStep(
        2, 0.8, [CollectiveCall("allreduce", 1e6, 2), CollectiveCall("all-to-all", 4e6, 3)]
    )
    rows = {(row.algorithm, row.ranks): row for row in forecast(step, DirectConnect(2, 2, 8, B, L))}
    assert {ranks for _, ranks in rows} == {2**power for power in range(1, 11)}
    ring, tree = rows["ring", 8], rows["aggregation-tree", 8]
    assert ring.allreduce_seconds == pytest.approx(2 * 14 * (1e6 / (16 * B) + L))
    # Round a ring of 8, a rank's 1 MB goes 2 hops on average, over its 2 ports.
    assert ring.all_to_all_seconds == pytest.approx(3 * (1e6 / B + 4 * L))
    assert tree.aggregators == 2
    assert tree.allreduce_seconds == pytest.approx(2 * (1e6 / (2 * B) + 2 * L))
    assert tree.all_to_all_seconds == pytest.approx(3 * (7 / 8 * 1e6 / (2 * B) + 2 * L))
    assert tree.step_seconds == pytest.approx(
        0.2 + tree.allreduce_seconds + tree.all_to_all_seconds
    )
    assert tree.efficiency == pytest.approx(0.2 / tree.step_seconds)


def test_one_port_has_no_ring():
    rows = forecast(
        TrainingStep(1, 1, [CollectiveCall("allreduce", 1e6, 1)]), DirectConnect(2, 1, 8, B, L)
    )
    assert [row.ranks for row in rows if row.algorithm == "ring"] == [2]
