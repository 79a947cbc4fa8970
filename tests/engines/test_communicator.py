"""What the communicator asks of NCCL, with a stand-in for its process group."""

from types import SimpleNamespace

import torch

from graphmill.engines.distributed import communicator

CUDA = torch.device("cuda", 0)


def test_nccl_connects_at_once_and_a_short_collective_never_sleeps(monkeypatch):
    calls, polls = [], iter([False, False, True])
    work = SimpleNamespace(
        is_completed=lambda: next(polls),
        # NCCL's wait sleeps unless the collective has completed.
        wait=lambda: calls.append(("wait", list(polls))),
    )
    nccl = SimpleNamespace(
        rank=lambda: 0,
        size=lambda: 2,
        allreduce=lambda tensors: work,
        eager_connect_single_device=lambda device: calls.append(("connect", device)),
    )
    monkeypatch.setattr(communicator, "dist", SimpleNamespace(ProcessGroupNCCL=lambda *_: nccl))
    monkeypatch.setattr(communicator, "_SPIN_SECONDS", 60)
    monkeypatch.setattr(communicator.os, "environ", {})
    for name in ("set_device", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda device: None)

    group = communicator.new_group(None, 0, 2, "127.0.0.1", CUDA, 5)
    communicator.Communicator(group, CUDA).all_reduce(torch.ones(1))
    assert calls == [("connect", CUDA), ("wait", [])]
