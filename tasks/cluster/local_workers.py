"""Dask workers on this machine: started quietly, and killed at once on an interrupt."""

from __future__ import annotations

import gc
import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import dask
from distributed import Client, LocalCluster, SpecCluster, Status

from graphmill.tasks.cluster.gpu.workers import gpu_cluster

T = TypeVar("T")

_CONFIG = {
    # Our arrays are "unmanaged" memory: Dask could only pause a worker for ever, never spill them.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    # Dask would kill a worker at 95% of the limit that the stage was checked against.
    "distributed.worker.memory.terminate": 1.0,
    # With Dask's setting, every array over 128 KiB is mapped afresh and faulted in page by page.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    # Dask's watching of itself would take a tenth of a core from the kernels, in each process.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "500ms",
    # A worker inside a compiler sends no heartbeat, and a dead local one is seen at once.
    "distributed.scheduler.worker-ttl": None,
}
# How long an interrupt waits for Dask to tidy up behind its killed workers.
_TIDY_SECONDS = 0.7


@contextmanager
def local_workers(count: int, memory_limit: int | None, gpu: bool) -> Iterator[Client]:
    name = f"graphmill-{secrets.token_hex(8)}"
    options: dict[str, Any] = {
        "name": name,
        "memory_limit": memory_limit or 0,
        "n_workers": count,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        # None would still open an HTTP port, on every interface.
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    opened = ExitStack()

    def start() -> Client:
        cluster = gpu_cluster(options) if gpu else LocalCluster(processes=True, **options)
        opened.enter_context(cluster)
        client = Client(cluster, set_as_default=False)
        opened.callback(client.close)
        # Importing torch or Numba would otherwise spend much of its time collecting garbage.
        client.run(gc.set_threshold, 100_000)
        return client

    def stop() -> None:
        with suppress(Exception):
            started.result()
        opened.close()

    # Starting the tracker unblocks signals, so it must not be left to Dask's threads.
    resource_tracker.ensure_running()
    with _main_hidden(), _quiet(), dask.config.set(_CONFIG):
        started = _in_thread(start)
        try:
            try:
                yield started.result()
            except Exception:
                stop()
                raise
            stop()
        except BaseException as error:
            if not isinstance(error, Exception):
                _kill(name, _in_thread(stop))
            raise


def _in_thread(work: Callable[[], T]) -> Future[T]:
    """Nothing waits for the thread at exit.

    It blocks SIGINT, as do the threads and workers that it starts. Ctrl-C goes to the whole process
    group, and would make each worker that is still importing print a traceback.
    """
    future: Future[T] = Future()

    def run() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="graphmill-cluster", daemon=True).start()
    return future


def _kill(name: str, stopped: Future[None]) -> None:
    """Kill workers until the cluster has stopped, since Dask may still be starting some."""

    def until_stopped() -> None:
        while not stopped.done():
            # Dask's own thread changes these sets and attributes meanwhile.
            with suppress(RuntimeError, AttributeError, ProcessLookupError):
                _kill_workers(name)
            wait([stopped], 0.02)

    wait([_in_thread(until_stopped)], _TIDY_SECONDS)


def _kill_workers(name: str) -> None:
    # Only Dask's private lists know of a cluster and its workers before they have started.
    for cluster in [each for each in SpecCluster._instances if each.name == name]:
        cluster.shutdown_on_close = False
        for nanny in list(cluster._created):
            if nanny.status == Status.running:
                # Else it would restart its worker.
                nanny.close_gracefully()
            if pid := nanny.pid:
                os.kill(pid, signal.SIGKILL)


@contextmanager
def _quiet() -> Iterator[None]:
    """`silence_logs` misses what Dask logs through Prefect's handlers."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again, so it needs no `__main__` guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
