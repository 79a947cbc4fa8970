import os
import signal
import time

import dask

from graphmill.tasks.cluster.local_workers import local_workers


def test_a_killed_worker_is_replaced_however_long_that_takes(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "1ms")
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"})
    with impatient, local_workers(1, None, gpu=False) as client:
        (first,) = client.run(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        # Dask would close the replacement as soon as it had joined.
        client.submit(time.sleep, 0.5).result(timeout=60)
        (second,) = client.run(os.getpid).values()
    assert second != first
