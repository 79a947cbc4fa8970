"""Serving the flows as deployments, with Prefect's server and UI."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import PrefectException
from prefect.runner import Runner
from prefect.settings import get_current_settings

from graphmill.configs.errors import InputError
from graphmill.flows import crashes, deployments, queueing, reports, shared_server
from graphmill.flows.launch import prefect_server
from graphmill.flows.session import FLOWS
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.settings import Settings

_POLL_SECONDS = 3
_SWEEP_SECONDS = 60
# A store or a server that fails now may answer next time.
_PASSING = (OSError, httpx.HTTPError, PrefectException)


def serve(
    settings: Settings,
    name: str,
    cron: str | None,
    timezone: str | None,
    port: int,
    listener: Listener,
) -> None:
    """Serve until interrupted. Only the pipeline gets the schedule."""
    schedule = _schedule(cron, timezone, settings)
    runs = Runs(Store.open(settings.store))
    # Prefect logs at every poll that a queued run was "skipped (at capacity)".
    logging.getLogger("prefect.runner").addFilter(lambda line: "at capacity" not in str(line.msg))
    logging.getLogger("asyncio").addFilter(_is_not_a_cancellation)
    with prefect_server(listener, port, full=True) as server, ExitStack() as held:
        client = held.enter_context(get_client(sync_client=True))
        current, embedded, runners = get_current_settings(), server.embedded, {}
        # Another run may not know the password.
        if embedded and not current.server.api.auth_string:
            held.enter_context(shared_server.offered(current.api.url or ""))
        for key, flow in FLOWS.items():
            # A runner each, so that a comparison does not hold the pipeline back.
            runner = Runner(
                f"graphmill-{name}", query_seconds=_POLL_SECONDS, limit=1, pause_on_shutdown=False
            )
            its = schedule if key == "pipeline" else None
            made = deployments.deploy(client, runner, flow, name, settings, its, embedded, listener)
            held.callback(deployments.pause, client, made)
            runners[made] = runner
        if embedded:
            os.environ[queueing.SERVE_PID] = str(os.getpid())
            held.callback(os.environ.pop, queueing.SERVE_PID)
            ui = (current.api.url or "").removesuffix("/api")
        else:
            ui = current.ui_url or ""
            listener.note(
                f"reports are served at {held.enter_context(reports.report_server(port))}"
            )
        with suppress(KeyboardInterrupt, asyncio.CancelledError):
            ready = partial(listener.note, f"Prefect's UI is at {ui}; Ctrl-C stops serving")
            asyncio.run(_run(client, runners, runs, ready))


def _is_not_a_cancellation(line: logging.LogRecord) -> bool:
    """Ctrl-C cancels a runner's connection to its run, which some Pythons log as a crash."""
    return not (line.exc_info and isinstance(line.exc_info[1], asyncio.CancelledError))


async def _run(
    client: SyncPrefectClient, runners: Mapping[UUID, Runner], runs: Runs, ready: Callable[[], None]
) -> None:
    def tend_queues() -> None:
        for deployment, runner in runners.items():
            if not runner.has_slots_available():
                queueing.tend(client, deployment)

    def stop(*_: object) -> None:
        for runner in runners.values():
            if not runner.stopping:
                runner.handle_sigterm()

    serving = [asyncio.create_task(runner.start()) for runner in runners.values()]
    # Each runner first claims SIGTERM for itself alone.
    await asyncio.sleep(0)
    signal.signal(signal.SIGTERM, stop)
    chores = [
        asyncio.create_task(_repeat(partial(crashes.sweep, runs), _SWEEP_SECONDS)),
        asyncio.create_task(_repeat(tend_queues, _POLL_SECONDS)),
    ]
    ready()
    try:
        await asyncio.gather(*serving)
    finally:
        for chore in chores:
            chore.cancel()


async def _repeat(chore: Callable[[], None], seconds: float) -> None:
    while True:
        with suppress(*_PASSING):
            await asyncio.to_thread(chore)
        await asyncio.sleep(seconds)


def _schedule(cron: str | None, timezone: str | None, settings: Settings) -> CronSchedule | None:
    if cron is None:
        if timezone:
            raise InputError("--timezone is the zone of a schedule, and there is no --cron")
        return None
    if settings.load.graph is None:
        raise InputError("--cron: a scheduled run needs a config file that gives load.graph")
    try:
        ZoneInfo(timezone or "UTC")
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(
            f"--timezone {timezone}: unknown zone; try one like Europe/Paris"
        ) from None
    try:
        return CronSchedule(cron=cron, timezone=timezone or "UTC")
    except ValueError:
        raise InputError(f"--cron {cron!r}: expected five fields, such as '30 5 * * *'") from None
