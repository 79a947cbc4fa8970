"""Runs of one deployment take turns. Only scheduled runs that would pile up are skipped."""

import os
import signal
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import psutil
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Scheduled

# Prefect's own name for the state, which its UI can filter by.
_QUEUED = "AwaitingConcurrencySlot"
# The process id of a `serve` whose server dies with it.
SERVE_PID = "GRAPHMILL_SERVE_PID"


def tend(client: SyncPrefectClient, deployment: UUID) -> None:
    """While a run of the deployment is going, tell each run that is due what it waits for."""
    active = _runs(client, deployment, ["PENDING", "RUNNING", "CANCELLING"])
    if not active:
        return
    # A killed `serve` may have left older ones that only seem to be going.
    going = max(active, key=lambda run: run.state.timestamp if run.state else run.created or 0)
    for run in _skip_pile(client, deployment, going):
        if run.state_name != _QUEUED:
            message = f"Queued: {going.name} is still going."
            due = run.next_scheduled_start_time
            client.set_flow_run_state(
                run.id, Scheduled(scheduled_time=due, name=_QUEUED, message=message)
            )


def take_turn() -> None:
    """What a run does as it starts, to keep its deployment's queue in order."""
    if serve := os.environ.pop(SERVE_PID, None):
        threading.Thread(target=_die_with, args=[int(serve)], daemon=True).start()
    # On a work pool nothing else tends the queue.
    context = FlowRunContext.get()
    if context and (run := context.flow_run) and run.work_pool_name and run.deployment_id:
        with get_client(sync_client=True) as client:
            _skip_pile(client, run.deployment_id, run)


def _die_with(pid: int) -> None:
    """The next `serve` could neither wait for this run nor cancel it. The watchdog reports it."""
    with suppress(psutil.NoSuchProcess):
        serve = psutil.Process(pid)
        while serve.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)


def _skip_pile(client: SyncPrefectClient, deployment: UUID, going: FlowRun) -> list[FlowRun]:
    """Skip each due run from a schedule that has another such run ahead. Returns the other due."""
    ahead = going if _from_schedule(going) else None
    due = {"before_": datetime.now(UTC)}
    waiting = []
    for run in _runs(client, deployment, ["SCHEDULED"], expected_start_time=due):
        if _from_schedule(run) and ahead:
            doing = "still going" if ahead is going else "already waiting"
            message = (
                f"Skipped, so that runs do not pile up: the scheduled run {ahead.name} is {doing}."
            )
            client.set_flow_run_state(run.id, Cancelled(name="Skipped", message=message))
            continue
        if _from_schedule(run):
            ahead = run
        waiting.append(run)
    return waiting


def _from_schedule(run: FlowRun) -> bool:
    """Retrying a scheduled run, even a skipped one, is a person's wish."""
    return run.auto_scheduled and run.empirical_policy.retry_type != "reschedule"


def _runs(
    client: SyncPrefectClient, deployment: UUID, states: list[str], **more: Any
) -> list[FlowRun]:
    wanted = {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": states}}, **more}
    return client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        sort=FlowRunSort.EXPECTED_START_TIME_ASC,
    )
