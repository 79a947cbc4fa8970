"""One worker fails while its peer waits for it, on a cluster of this file's own."""

import os
import signal
import threading

import pytest
from distributed import Client, LocalCluster, wait

from graphmill.configs.errors import StageFailed
from graphmill.tasks.cluster.gpu import cugraph_comms


@pytest.fixture(scope="module")
def ours():
    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    local |= {"host": "127.0.0.1", "memory_limit": 0, "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def collective(ours, *parts):
    """As in `cugraph.dask`: a task pinned to each worker, and a wait for all of them."""

    def rank(part):
        if part == "run out":
            raise MemoryError("std::bad_alloc: out_of_memory")
        if part == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if part == "wait":
            threading.Event().wait()
        return part

    ours.wait_for_workers(2)
    with cugraph_comms.joined_workers(ours) as client:
        futures = [
            client.submit(rank, part, workers=[address], pure=False)
            for part, address in zip(parts, client.nthreads(), strict=True)
        ]
        wait(futures)
        return client.gather(futures)


@pytest.mark.parametrize(
    ("part", "error", "message"),
    [
        ("run out", MemoryError, "out_of_memory"),
        pytest.param("die", StageFailed, "was lost", marks=pytest.mark.exhaustive),
    ],
)
def test_a_failure_is_raised_and_its_stuck_peer_is_freed(
    ours, rapids, monkeypatch, part, error, message
):
    monkeypatch.setattr(cugraph_comms, "_GRACE_SECONDS", 0.3)
    with pytest.raises(error, match=message):
        collective(ours, part, "wait")
    assert collective(ours, 1, 2) == [1, 2]


def test_no_worker_is_restarted_if_all_of_them_end(ours, rapids):
    before = ours.nthreads()
    with pytest.raises(MemoryError):
        collective(ours, "run out", "run out")
    assert ours.nthreads() == before
