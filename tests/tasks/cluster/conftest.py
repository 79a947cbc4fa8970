import pytest


@pytest.fixture(scope="module")
def client():
    """Two real workers for this file alone, since its tests kill or restart them."""
    from distributed import Client, LocalCluster

    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    local |= {"host": "127.0.0.1", "memory_limit": 0, "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
