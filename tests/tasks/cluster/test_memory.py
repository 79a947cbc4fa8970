"""Work that cannot fit is refused, and work that runs out of memory says so."""

import os
import signal

import numpy as np
import pytest
from distributed import LocalCluster

from graphmill.configs import errors
from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.settings import read_settings
from tests.support.jobs import write_job


@pytest.fixture
def graph(tmp_path):
    (file := tmp_path / "g.txt").write_text("".join(f"{v} {v + 1}\n" for v in range(50)))
    return file


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "store.json").write_text("{}")
    return lambda **settings: Cluster(ClusterSettings(**settings), Location.of(str(tmp_path)))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("stage", ["mine", "traverse", "partition", "approximate"])
def test_a_stage_that_holds_the_graph_is_refused_under_a_small_limit(
    run_stage, graph, stage, workers
):
    method = {"method": "metis" if stage == "partition" else "stream"}
    if stage == "approximate":
        run_stage("partition", graph, partition=method)
    cluster = {"memory_limit": "150MB", "workers": workers}
    with pytest.raises(InputError, match=rf"{stage}: .* 170 MB .* 150 MB; raise --memory-limit"):
        run_stage(stage, graph, cluster=cluster, partition=method)
    roomy = cluster | {"memory_limit": "300MB"}
    assert not run_stage(stage, graph, cluster=roomy, partition=method).cached


def test_training_under_300_mb_exits_2(cli, tmp_path):
    write_job(tmp_path)
    graph = "edges.csv", "--nodes", "nodes.parquet"
    message = cli.refusal("train", *graph, "--memory-limit", "300MB", "--workers", 2)
    assert "--memory-limit allows 300 MB" in message


def test_load_shuffles_under_a_limit_that_no_worker_could_start_in(run_stage, graph):
    assert (
        run_stage("load", graph, cluster={"memory_limit": 1, "workers": 2}).metrics["edges"] == 50
    )


def test_workers_that_could_not_start_are_refused(cluster):
    with (
        cluster(memory_limit="20MB", workers=2) as small,
        pytest.raises(InputError, match=r"110 MB .* each of 2 workers.* allows 20 MB"),
    ):
        small.client()


def test_a_malformed_limit_is_refused_with_the_settings():
    with pytest.raises(InputError, match=r"memory.limit.*'plenty'"):
        read_settings(None, {"cluster": {"memory_limit": "plenty"}})


@pytest.mark.parametrize("limit", [None, "0", "9PB"])
def test_workers_share_the_machines_memory(cluster, limit):
    from graphmill.engines.machine import total_memory

    half, local = total_memory() // 2, cluster(memory_limit=limit)
    local.require_memory("work", half, "do less")
    with pytest.raises(InputError, match=r"each of 2 workers.*this machine has .*; do less"):
        local.require_memory("work", half, "do less", processes=2)


def test_a_schedulers_workers_bring_their_own_limits(cluster):
    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(
            n_workers=1,
            host="127.0.0.1",
            memory_limit="1GB",
            **local,
            scheduler_kwargs={"dashboard": False},
        ) as theirs,
        cluster(scheduler=theirs.scheduler_address) as remote,
    ):
        remote.require_memory("work", 800_000_000, "do less")
        with pytest.raises(InputError, match=r"1.07 GB .* memory limit of 1 GB; .* do less"):
            remote.require_memory("work", 900_000_000, "do less")
        remote.require_memory("work", 900_000_000, "do less", driver=True)


def test_a_memory_error_is_one_message(cluster, scheduler):
    with cluster(scheduler=scheduler) as remote:
        for pool in (Pool(1, 1), remote.pool()):
            with pytest.raises(errors.StageFailed, match=r"memory ran out \(Unable to allocate"):
                list(pool.map(np.empty, [2**58]))
    with pytest.raises(errors.StageFailed, match="memory ran out"), cluster():
        bytearray(2**60)


def test_a_worker_that_keeps_being_killed_is_one_message(cluster):
    import dask

    def die(_):
        os.kill(os.getpid(), signal.SIGKILL)

    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), cluster(workers=1) as one:
        pool = Pool(1, 1, one.client())
        with pytest.raises(errors.StageFailed, match=r"lack of memory.*--memory-limit") as raised:
            list(pool.map(die, [0]))
    assert type(raised.value.__cause__).__name__ == "KilledWorker"
