"""Dask workers on this machine, started by a child process that also holds their scheduler.

Starting them here would change Dask's global config under the caller's other threads, and each
worker would run the caller's script again. The child leads a process group, so one signal ends
every worker, even in native code.
"""

from __future__ import annotations

import gc
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import StageFailed

if TYPE_CHECKING:
    from distributed import Client

_CONFIG = {
    # Our arrays are "unmanaged" memory: Dask could only pause a worker for ever, never spill them.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    # Dask would kill a worker at 95% of the limit that the stage was checked against.
    "distributed.worker.memory.terminate": 1.0,
    # Dask's watching of itself would take a tenth of a core from the kernels, in each process.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "500ms",
    # A worker inside a compiler sends no heartbeat, and a dead local one is seen at once.
    "distributed.scheduler.worker-ttl": None,
    # The cluster would close the nanny of a worker that is not back 15 seconds after its death.
    "distributed.deploy.lost-worker-timeout": "365d",
}
_OPTIONS = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    # None would still open an HTTP port, on every interface.
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}
_KEPT_FREE = 256 << 20
# Python's resource tracker outlives the workers, and would warn as it frees their semaphores.
_QUIET_TRACKER = "ignore:resource_tracker:UserWarning"


def cluster_options(count: int, memory_limit: int | None, scratch: str) -> dict[str, Any]:
    """The arguments of LocalCluster, or of LocalCUDACluster."""
    sizes = {"n_workers": count, "memory_limit": memory_limit or 0}
    return {**_OPTIONS, **sizes, "local_directory": scratch}


@contextmanager
def local_workers(count: int, memory_limit: int | None, gpu: bool) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="graphmill-", ignore_cleanup_errors=True) as scratch:
        arguments = json.dumps([cluster_options(count, memory_limit, scratch), gpu])
        # Workers must find the modules that this process finds.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        if dask := sys.modules.get("dask"):
            environment["DASK_INTERNAL_INHERIT_CONFIG"] = dask.config.serialize(dask.config.config)
        with subprocess.Popen(
            [sys.executable, "-P", "-W", _QUIET_TRACKER, "-m", __name__, arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as child:
            try:
                with _connected(child) as client:
                    yield client
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGTERM)


@contextmanager
def _connected(child: subprocess.Popen[bytes]) -> Iterator[Client]:
    # The child is importing this too, at the same time.
    from distributed import Client

    assert child.stdout
    reply = json.loads(child.stdout.readline() or '{"error": "their process died"}')
    if "error" in reply:
        raise StageFailed(f"the Dask workers did not start: {reply['error']}")
    client = Client(reply["address"], set_as_default=False)
    try:
        # Importing torch or Numba would otherwise spend much of its time collecting garbage.
        client.run(gc.set_threshold, 100_000)
        yield client
    finally:
        client.close()


def _heap_config(limit: int) -> dict[str, object]:
    # With Dask's setting, every array over 128 KiB is mapped afresh and faulted in page by page.
    variables: dict[str, object] = {
        "MALLOC_TRIM_THRESHOLD_": _KEPT_FREE,
        "MALLOC_MMAP_THRESHOLD_": 32 << 20,
    }
    if limit:
        # Arrow and NumPy then share one heap, so that each can use what the other has freed.
        variables["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        variables["MALLOC_TRIM_THRESHOLD_"] = min(_KEPT_FREE, limit // 16)
    return {f"distributed.nanny.pre-spawn-environ.{name}": v for name, v in variables.items()}


def _serve(options: dict[str, Any], gpu: bool) -> None:
    """Start the cluster, say where it is, and hold it until the parent closes our input."""

    def end_with_parent() -> None:
        sys.stdin.buffer.read()
        shutil.rmtree(options["local_directory"], ignore_errors=True)
        os.killpg(0, signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent).start()
    # Whatever the workers print must not get into the reply, or into a command's JSON.
    reply = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    gc.set_threshold(100_000)
    try:
        import dask
        from distributed import LocalCluster

        from graphmill.tasks.cluster.gpu.workers import gpu_cluster

        dask.config.set(_CONFIG | _heap_config(options["memory_limit"]))
        cluster = gpu_cluster(options) if gpu else LocalCluster(processes=True, **options)
        print(json.dumps({"address": cluster.scheduler_address}), file=reply)
    except Exception as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=reply)
    threading.Event().wait()


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
