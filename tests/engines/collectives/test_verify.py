import pytest

from graphmill.engines.collectives.direct_connect.verify import (
    InvalidPlan,
    Limits,
    PlanCost,
    verify,
)

LIMITS = Limits(workers=3, ports=2, devices=1, device_ports=3)
CABLES = [(0, "w0", "a0"), (1, "w1", "a0"), (2, "w2", "a0"), (3, "w0", "w1")]
STAR = [(0, 0.75, 0), (0, 0.75, 1), (0, 0.75, 2)]
CHAIN = [(1, 0.25, 3), (1, 0.25, 1), (1, 0.25, 2)]


def whole(*cables):
    return [(0, 1.0, cable) for cable in cables]


def test_a_sound_plan_gives_its_load_and_depth():
    assert verify(LIMITS, CABLES, STAR + CHAIN) == PlanCost(load=1.0, hops=4)


@pytest.mark.parametrize(
    ("extra", "trees", "words"),
    [
        ([(4, "w0", "w2")], STAR + CHAIN, "w0 uses 3 ports, and has 2"),
        ([(4, "w2", "a0")], STAR + CHAIN, "a0 uses 4 ports, and has 3"),
        ([(4, "w2", "a1")], STAR + CHAIN, "a1, which does not exist"),
        ([(4, "w2", "w2")], STAR + CHAIN, "to itself"),
        ([(3, "w2", "w1")], STAR + CHAIN, "listed twice"),
        ([], whole(0, 1, 2, 3), "has a cycle"),
        ([], whole(0, 1, 2, 2), "has a cycle"),
        ([], whole(0, 1), "misses w2"),
        ([], whole(3, 2), "misses w2"),
        ([], whole(0, 1, 9), "not in the wiring"),
        ([], STAR, "sum to 0.75"),
        ([], [*STAR[:2], (0, 1.0, 2)], "one positive share"),
    ],
)
def test_faults_are_rejected(extra, trees, words):
    with pytest.raises(InvalidPlan, match=words):
        verify(LIMITS, CABLES + extra, trees)
