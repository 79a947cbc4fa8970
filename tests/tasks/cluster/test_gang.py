"""Failures among real worker processes, on a cluster of this file's own."""

import os
import signal
import time

import psutil
import pytest

from graphmill.configs.errors import StageFailed
from graphmill.tasks.cluster.gang import Gang, GangFailed
from tests.engines.gnn.support import planted
from tests.support.launcher import wait_for
from tests.tasks.stages.train.support import write_graph


def gang(client, *parts, **options):
    """Each rank behaves as its argument says, around two allreduces."""

    def work(member, part):
        import torch

        if part == "fail early":
            raise KeyError("before joining")
        with member.communicator() as comm:
            comm.all_reduce(torch.ones(1))
            if part == "fail":
                raise ZeroDivisionError("in mid-run")
            if part == "overreach":
                torch.empty(2**58)
            if part == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            while part == "stall":
                member.report_progress(0)
                time.sleep(0.05)
            held = psutil.Process().net_connections("inet")
            ends = {each.laddr.ip.removeprefix("::ffff:") for each in held}
            return comm.all_reduce(torch.ones(1)).item(), ends

    return Gang(client, work, parts, **options)


def assert_usable(client):
    assert gang(client, "", "", timeout=120).run() == [(2, {"127.0.0.1"})] * 2


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("fail", "ZeroDivisionError: in mid-run"),
        ("fail early", "KeyError"),
        ("overreach", "memory ran out"),
    ],
)
def test_a_ranks_own_error_is_shown_and_its_peer_is_freed(client, part, cause):
    with pytest.raises(GangFailed, match=f"rank 1 on .* failed: {cause}") as raised:
        gang(client, "", part).run()
    assert "Traceback" in raised.value.__notes__[0]
    assert_usable(client)


def test_a_stalled_rank_is_named(client):
    assert_usable(client)
    with pytest.raises(GangFailed, match=r"rank 1 on .* does not answer"):
        gang(client, "", "stall", timeout=3, grace_seconds=0.5).run()
    assert_usable(client)


def test_the_store_waits_as_long_as_the_ranks_do(client):
    """NCCL's ranks meet in the store, and under its timeout."""
    waits = Gang(client, lambda member, _: member.store.timeout.seconds, [0, 1], timeout=77)
    assert waits.run() == [77, 77]


def test_no_rank_enters_nccl_until_all_are_about_to(client):
    def work(member, connects):
        from graphmill.engines.distributed.errors import PeerLost

        member.timeout = 0.1
        try:
            return connects and member.communicator("cuda")
        except PeerLost as error:
            return str(error)

    outcomes = Gang(client, work, [True, False]).run()
    assert outcomes == ["only 1 of 2 ranks opened their GPUs in time", False]


def test_too_few_workers_is_an_error(client):
    with pytest.raises(GangFailed, match="the job needs 3 workers, and 2 are left"):
        gang(client, "", "", "", replacement_seconds=0).run()


def test_restarts_are_limited(client):
    with pytest.raises(StageFailed, match=r"after 0 restarts.*lack of memory"):
        gang(client, "", "die", restarts=0).run()
    wait_for(lambda: len(client.nthreads()) == 2)


def test_training_goes_on_from_the_checkpoint_when_a_worker_is_killed(client, run_stage, tmp_path):
    client.wait_for_workers(2)

    def doom():
        from graphmill.tasks.cluster.rendezvous import Member

        Member.report_progress = lambda _, epoch: (
            epoch == 14 and os.kill(os.getpid(), signal.SIGKILL)
        )

    # The first rank's worker also hosts the rendezvous.
    client.run(doom, workers=[min(client.nthreads())])
    graph = write_graph(tmp_path / "graph", planted())
    train = {"epochs": 18, "hidden": 8, "embedding_dim": 2}
    settings = {"train": train, "cluster": {"scheduler": client.scheduler.address}}
    killed = run_stage("train", graph, **settings)
    assert killed.metrics["restarts"] == 1
    assert killed.metrics["resumed_from_epoch"] == 10
    calm = run_stage("train", graph, force=True, **settings)
    assert killed.table("history")["loss"] == calm.table("history")["loss"]
    assert killed.table("predictions") == calm.table("predictions")
