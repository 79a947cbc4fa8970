"""Serving the flows as deployments, with Prefect's server and UI."""

import asyncio
from contextlib import suppress
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from graphmill.configs.errors import InputError
from graphmill.flows import crashes, form
from graphmill.flows.launch import prefect_server
from graphmill.flows.session import FLOWS
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.settings import Settings

_POLL_SECONDS = 3
_SWEEP_SECONDS = 60
# A run that finds the one before it still going is cancelled, so that runs never pile up.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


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
    with prefect_server(listener, port, full=True) as embedded:
        api = get_current_settings().api.url or ""
        runner = Runner(f"graphmill-{name}", query_seconds=_POLL_SECONDS, limit=None)
        for flow in FLOWS:
            deployment = _deployment(flow, name, settings, schedule if flow == "pipeline" else None)
            runner.add_deployment(deployment)
            listener.note(f"serving {deployment.full_name}")
        ui = api.removesuffix("/api") if embedded else get_current_settings().ui_url
        listener.note(f"Prefect's UI is at {ui}; Ctrl-C stops serving")
        with suppress(KeyboardInterrupt):
            asyncio.run(_run(runner, runs))


async def _run(runner: Runner, runs: Runs) -> None:
    async def sweep() -> None:
        while True:
            with suppress(OSError):
                await asyncio.to_thread(crashes.sweep, runs)
            await asyncio.sleep(_SWEEP_SECONDS)

    sweeping = asyncio.create_task(sweep())
    try:
        await runner.start()
    finally:
        sweeping.cancel()


def _deployment(
    flow: str, name: str, settings: Settings, schedule: Schedule | None
) -> RunnerDeployment:
    return RunnerDeployment.from_flow(
        FLOWS[flow],
        name,
        schedules=[schedule] if schedule else [],
        parameters=form.to_parameters(settings, FLOWS[flow]),
        concurrency_limit=_ONE_AT_A_TIME,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _schedule(cron: str | None, timezone: str | None, settings: Settings) -> Schedule | None:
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
        return Cron(cron, timezone=timezone or "UTC")
    except ValueError:
        raise InputError(f"--cron {cron!r}: expected five fields, such as '30 5 * * *'") from None
