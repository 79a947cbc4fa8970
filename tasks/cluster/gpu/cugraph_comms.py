"""Joining the workers in cuGraph's communicator, and freeing them when one of them fails.

The peers of a failed worker wait in an NCCL collective, and cuGraph waits for them. Neither has a
timeout, so a watchdog cancels the tasks and restarts the workers. Cancelling is not enough:
pylibcugraph holds a worker's GIL, so cuGraph's own `Client.run` would still get no answer.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from distributed import Client, Future

from graphmill.configs.errors import StageFailed

_POLL_SECONDS = 0.2
# How long the other tasks have to end once one has failed.
_GRACE_SECONDS = 15.0


@contextmanager
def joined_workers(ours: Client) -> Iterator[Client]:
    """A client for `cugraph.dask`, which takes Dask's default client. Ours is not that."""
    from cugraph.dask.comms import comms

    assert ours.scheduler is not None
    with (
        Client(ours.scheduler.address, set_as_default=True) as client,
        client.as_current(),
        ThreadPoolExecutor(1) as thread,
    ):
        workers, finished = set(client.nthreads()), threading.Event()
        watchdog = thread.submit(_watch, client, workers, finished)
        is_initialised = False
        try:
            comms.initialize(p2p=True)
            is_initialised = True
            yield client
        finally:
            finished.set()
            failure = watchdog.result()
            if joined := comms.get_comms():
                if not (is_initialised or failure):
                    # The peers of the worker that failed are still in NCCL's set-up.
                    _restart(client, workers)
                # It would wait for workers that are stuck or gone, and could never be set up again.
                is_healthy = is_initialised and not failure
                joined.worker_addresses = _survivors(client, workers) if is_healthy else []
                comms.destroy()
            if failure:
                raise failure


def _survivors(client: Client, workers: set[str]) -> list[str]:
    return sorted(workers.intersection(client.nthreads()))


def _restart(client: Client, workers: set[str]) -> None:
    # A worker that does not come back must not hide the failure's cause.
    client.restart_workers(_survivors(client, workers), raise_for_error=False)


def _watch(client: Client, workers: set[str], finished: threading.Event) -> BaseException | None:
    """Until `finished`, or until a failure has left tasks stuck: then it frees their workers."""
    healthy_at = time.monotonic()
    while True:
        is_last, states = finished.is_set(), client.futures.copy()
        pending = [key for key, state in states.items() if state.status == "pending"]
        errors = (state.exception for state in states.values() if state.status == "error")
        failure: BaseException | None = next(errors, None)
        if lost := workers.difference(client.nthreads()):
            failure = failure or StageFailed(f"worker {min(lost)} was lost while it ran cuGraph")
        if not (failure and pending):
            if is_last:
                return None
            healthy_at = time.monotonic()
            finished.wait(_POLL_SECONDS)
        elif time.monotonic() < healthy_at + _GRACE_SECONDS:
            time.sleep(_POLL_SECONDS)
        else:
            client.cancel([Future(key, client) for key in pending])
            _restart(client, workers)
            return failure
