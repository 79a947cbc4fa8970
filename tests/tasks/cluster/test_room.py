"""A process's room follows what it holds, and a stage's leavings do not outlast it."""

import weakref

import numpy as np
import pytest

from graphmill.configs.cluster import ClusterSettings
from graphmill.storage.files import Location
from graphmill.tasks.cluster import room
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.cluster.room import Process

GB = 10**9


def test_what_a_process_holds_or_will_import_is_no_room(monkeypatch):
    monkeypatch.setattr(room, "torch_has_cuda", lambda: False)
    fresh, trained = Process(GB), Process(GB, 600_000_000, list(room._IMPORT_BYTES))
    assert GB > fresh.room("arrow") > fresh.room("numba") > fresh.room("torch")
    assert trained.room("arrow") == trained.room("torch") == 320_000_000
    assert Process(GB, 600_000_000, ["distributed"]).room("arrow") == 240_000_000
    assert Process(GB, tasks=2).room("arrow") == fresh.room("arrow") // 2


@pytest.mark.parametrize(("limit", "is_kept"), [("100MB", False), (None, True)])
def test_held_arrays_are_dropped_between_stages_if_memory_is_short(
    tmp_path, monkeypatch, limit, is_kept
):
    monkeypatch.setattr(room, "total_memory", lambda: 1000 * GB)
    graph = held(lambda: np.ones(10))
    array = weakref.ref(graph())
    assert array() is graph()
    Cluster(ClusterSettings(memory_limit=limit), Location.of(tmp_path)).begin_stage()
    assert (array() is not None) == is_kept


def test_a_schedulers_worker_has_room_only_below_where_dask_pauses_it(tmp_path, scheduler):
    def set_limit(limit, dask_worker):
        dask_worker.memory_manager.memory_limit = limit

    (tmp_path / "store.json").write_text("{}")
    with Cluster(ClusterSettings(scheduler=scheduler), Location.of(tmp_path)) as cluster:
        cluster.client().run(set_limit, 2 * GB)
        try:
            found = cluster.room("arrow")
            resident = max(cluster.client().run(room.resident_bytes).values())
        finally:
            cluster.client().run(set_limit, None)
    assert 0 < found <= 0.8 * 2 * GB - resident
