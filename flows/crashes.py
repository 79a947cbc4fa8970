"""Runs whose process died: mark them crashed, in the store and in Prefect, and tell the webhook.

A watchdog process does this at once. If it died too, the next run or `serve` does.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID

if TYPE_CHECKING:
    from graphmill.storage.runs import Run, Runs

_DYING_SECONDS = 30
_CUT_SHORT = ("crashed", "cancelled")


@contextmanager
def watchdog(store: str, run_id: str, api: str | None) -> Iterator[None]:
    """Keep a process that waits for this one to die. `api` is a server that would outlive it."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, store, run_id, str(os.getpid())],
        env=os.environ | {"PREFECT_API_URL": api or ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        process.kill()
        process.communicate()


def sweep(runs: "Runs") -> None:
    """Settle every abandoned run in the store, and tell the current Prefect server."""
    recorded = runs.all()
    for run in recorded:
        if runs.abandoned(run):
            _settle(runs, run)
    if ended := [run for run in recorded if run.state in _CUT_SHORT and run.flow_run]:
        _tell_prefect(ended)


def _settle(runs: "Runs", run: "Run") -> None:
    from graphmill.flows.notify import notify
    from graphmill.storage.store import now

    run.state, run.ended = "crashed", now()
    # A full disk may be what killed it, and that is when the message matters most.
    with suppress(OSError):
        runs.save(run)
    notify(run, runs.store.root.url)


def _tell_prefect(ended: list["Run"]) -> None:
    """Mark the flow runs and task runs that Prefect still takes for running."""
    import httpx
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
    from prefect.client.schemas.objects import State
    from prefect.states import Cancelled, Crashed

    runs = {run.flow_run: run for run in ended}
    ids: Any = {"id": {"any_": list(runs)}}
    running: Any = {"state": {"type": {"any_": ["RUNNING"]}}}
    unfinished: Any = {"state": {"type": {"any_": ["PENDING", "SCHEDULED", "RUNNING"]}}}

    def state_of(run: "Run") -> State[Any]:
        return Crashed(message="The run's process died.") if run.state == "crashed" else Cancelled()

    # A retry keeps the flow run's id, and must not be taken for the attempt that ended.
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        tasks = client.read_task_runs(
            flow_run_filter=FlowRunFilter(**ids), task_run_filter=TaskRunFilter(**unfinished)
        )
        for flow in client.read_flow_runs(flow_run_filter=FlowRunFilter(**ids, **running)):
            if flow.run_count == (run := runs[str(flow.id)]).attempt:
                client.set_flow_run_state(flow.id, state_of(run))
        for task in tasks:
            run = runs[str(task.flow_run_id)]
            # A task that never started has no attempt of its own.
            attempt = task.flow_run_run_count or client.read_flow_run(UUID(run.flow_run)).run_count
            if attempt == run.attempt:
                client.set_task_run_state(task.id, state_of(run), force=True)


def _watch(store: str, run_id: str, parent: int) -> None:
    sys.stdin.buffer.read()
    # The pipe closes a moment before the parent is gone.
    deadline = time.monotonic() + _DYING_SECONDS
    while os.getppid() == parent and time.monotonic() < deadline:
        time.sleep(0.02)
    from graphmill.storage.runs import Runs
    from graphmill.storage.store import Store

    runs = Runs(Store.open(store, create=False))
    if runs.abandoned(run := runs.get(run_id)):
        _settle(runs, run)
    if run.state in _CUT_SHORT and run.flow_run and os.environ["PREFECT_API_URL"]:
        _tell_prefect([run])


if __name__ == "__main__":
    _watch(sys.argv[1], sys.argv[2], int(sys.argv[3]))
