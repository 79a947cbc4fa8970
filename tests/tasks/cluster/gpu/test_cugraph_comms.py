"""One worker fails while its peer waits for it, on a cluster of this file's own."""

import ctypes
import os
import signal
import time
from pathlib import Path

import pytest
from distributed import wait

from graphmill.configs.errors import StageFailed
from graphmill.tasks.cluster.gpu import cugraph_comms


def collective(ours, *parts):
    """As `cugraph.dask` builds a graph: a task on each worker, a call to them all, and a wait."""

    def rank(part):
        if isinstance(part, Path):
            # Like pylibcugraph, this holds the GIL, so the worker answers no call.
            ctypes.PyDLL(None).sleep(60)
            part.touch()
        time.sleep(0.2)
        if part == "run out":
            raise MemoryError("std::bad_alloc: out_of_memory")
        if part == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    ours.wait_for_workers(2)
    with cugraph_comms.joined_workers(ours) as client:
        futures = [
            client.submit(rank, part, workers=[address], pure=False)
            for part, address in zip(parts, client.nthreads(), strict=True)
        ]
        time.sleep(0.1)
        client.run(int)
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
    client, rapids, monkeypatch, tmp_path, part, error, message
):
    monkeypatch.setattr(cugraph_comms, "_GRACE_SECONDS", 0.3)
    with pytest.raises(error, match=message):
        collective(client, part, tmp_path / "woke")
    assert not (tmp_path / "woke").exists()
    assert collective(client, 1, 2) == [1, 2]


def test_workers_are_restarted_if_joining_them_fails(client, rapids, monkeypatch):
    """The others would wait in NCCL's set-up for the one that failed."""
    from cugraph.dask.comms import comms

    def initialize(p2p, real=comms.initialize):
        real(p2p=p2p)
        raise RuntimeError("NCCL_ERROR: unhandled system error")

    restarted = []
    monkeypatch.setattr(comms, "initialize", initialize)
    monkeypatch.setattr(cugraph_comms, "_restart", lambda _, workers: restarted.extend(workers))
    with pytest.raises(RuntimeError, match="NCCL_ERROR"):
        collective(client, 1, 2)
    assert (sorted(restarted), rapids.joined) == (sorted(client.nthreads()), False)


def test_no_worker_is_restarted_if_all_of_them_end(client, rapids):
    before = client.nthreads()
    with pytest.raises(MemoryError):
        collective(client, "run out", "run out")
    assert client.nthreads() == before
