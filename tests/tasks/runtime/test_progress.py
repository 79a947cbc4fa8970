import threading

import pytest

from graphmill.tasks.runtime.progress import Meter, TickingListener


def estimates(steps, total=None, **options):
    """After each step of so many seconds: the estimate, and the time that was really left."""
    now = 0.0
    meter = Meter("work", total or len(steps), clock=lambda: now, **options)
    for seconds in steps:
        now += seconds
        meter.advance(1)
        yield meter.seconds_left, sum(steps) - now


@pytest.mark.parametrize(
    "steps",
    [[1.0] * 100, [21.0] + [0.04] * 199, [20.0] + [0.5] * 99, [300, 90, 20, 4] + [1.0] * 96],
    ids=["even", "a slow start and a quick end", "a slow start", "hubs first"],
)
def test_an_estimate_is_near_the_truth_or_not_given(steps):
    given = [(left, truth) for left, truth in estimates(steps) if left is not None]
    assert given
    assert all(truth / 2 - 1 <= left <= 2 * truth + 1 for left, truth in given)


def test_work_that_may_end_early_gets_no_estimate():
    assert {left for left, _ in estimates([1.0] * 60, 200, may_end_early=True)} == {None}


def test_silent_work_still_shows_that_it_is_running():
    class Shown(TickingListener):
        def show(self, ticks):
            for meter in ticks:
                lines.append(f"{meter.label}: {meter.status()}")
                ticked.release()

    lines, ticked, listener = [], threading.Semaphore(0), Shown()
    with listener.running("mine"):
        assert ticked.acquire(timeout=60)
        with listener.progress("counting", 8, 2):
            while not lines[-1].startswith("counting"):
                assert ticked.acquire(timeout=60)
    assert lines[0].startswith("mine: 0:00:")
    assert lines[-1].startswith("counting: 25%, 0:00:")
