"""The deployments of `serve`: made or updated at each start, keeping what was done in the UI."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.objects import (
    ConcurrencyLimitConfig,
    ConcurrencyLimitStrategy,
    ConcurrencyOptions,
    DeploymentSchedule,
)
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from graphmill.configs.parsing import dotted
from graphmill.flows import form
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.settings import Settings

# The slug of the schedule that --cron made. Any other schedule is the user's.
_CRON = "from-cron-option"
# The tag of a deployment that is paused only because nothing serves it.
_NOT_SERVED = "not-served"


def deploy(
    client: SyncPrefectClient,
    runner: Runner,
    flow: Flow[..., Any],
    name: str,
    settings: Settings,
    cron: CronSchedule | None,
    embedded: bool,
    listener: Listener,
) -> UUID:
    """Give the runner a deployment of the flow, and say what became of the earlier one's edits."""
    earlier = None
    with suppress(ObjectNotFound):
        earlier = client.read_deployment_by_name(f"{flow.name}/{name}")
    tags = earlier.tags if earlier else []
    parameters = form.to_parameters(settings, flow)
    deployment = RunnerDeployment.from_flow(
        flow,
        name,
        parameters=parameters,
        tags=[tag for tag in tags if tag != _NOT_SERVED],
        paused=bool(
            earlier and earlier.paused and _NOT_SERVED not in tags and not _is_old(earlier)
        ),
        # The runner takes one run at a time. On a separate server a second `serve` may have one
        # too. The embedded server forgets its leases when it stops, so a slot would stay taken.
        concurrency_limit=None if embedded else ConcurrencyLimitConfig(limit=1),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment.concurrency_options = ConcurrencyOptions(
        collision_strategy=ConcurrencyLimitStrategy.ENQUEUE
    )
    # An update that names no schedules leaves them alone; an empty list would delete them.
    deployment.model_fields_set.discard("schedules")
    if not embedded and settings.output:
        form.require_output(deployment._parameter_openapi_schema)
    deployment_id: UUID = runner.add_deployment(deployment)  # type: ignore[assignment]

    listener.note(f"serving {deployment.full_name}")
    if deployment.paused:
        listener.warn(f"{deployment.full_name} was paused in the UI, and stays paused")
    for line in _set_schedules(client, deployment_id, earlier, cron):
        listener.note(f"  {line}")
    if earlier and (replaced := _replaced(earlier.parameters, parameters)):
        listener.warn(f"{deployment.full_name}: the config replaced {'; '.join(replaced)}")
    return deployment_id


def pause(client: SyncPrefectClient, deployment_id: UUID) -> None:
    """Runs that fell due while nothing served them would all be waiting at the next start."""
    with suppress(ObjectNotFound):
        deployment = client.read_deployment(deployment_id)
        if not deployment.paused:
            tagged = DeploymentUpdate(tags=[*deployment.tags, _NOT_SERVED])
            client.update_deployment(deployment_id, tagged)
            client.pause_deployment(deployment_id)


def _is_old(deployment: DeploymentResponse) -> bool:
    """Whether 0.1.0 made it, which paused with no tag and gave --cron's schedule no slug."""
    options = deployment.concurrency_options
    return bool(options and options.collision_strategy == ConcurrencyLimitStrategy.CANCEL_NEW)


def _set_schedules(
    client: SyncPrefectClient,
    deployment_id: UUID,
    earlier: DeploymentResponse | None,
    cron: CronSchedule | None,
) -> list[str]:
    """Bring --cron's schedule in line. Returns a line about each schedule."""
    schedules = earlier.schedules if earlier else []
    own = next((each for each in schedules if each.slug == _CRON), None)
    if own is None and earlier and _is_old(earlier):
        own = next((each for each in schedules if not each.slug and each.schedule == cron), None)
    lines = [f"kept the schedule {_described(each)}" for each in schedules if each is not own]
    if own and own.id and cron:
        client.update_deployment_schedule(deployment_id, own.id, schedule=cron, slug=_CRON)
        now, was = _described(own.model_copy(update={"schedule": cron})), _described(own)
        # It may have been edited in the UI.
        lines.append(f"--cron's schedule is {now}{'' if now == was else f', in place of {was}'}")
    elif own and own.id:
        client.delete_deployment_schedule(deployment_id, own.id)
        lines.append(f"removed the schedule {_described(own)}, since there is no --cron now")
    elif cron:
        wanted = [DeploymentScheduleCreate(schedule=cron, slug=_CRON)]
        (made,) = client.create_deployment_schedules(deployment_id, wanted)
        lines.append(f"--cron's schedule is {_described(made)}")
    return lines


def _described(schedule: DeploymentSchedule) -> str:
    when = schedule.schedule
    rule = getattr(when, "cron", None) or getattr(when, "rrule", None)
    rule = repr(rule) if rule else f"every {getattr(when, 'interval', '')}"
    zone = getattr(when, "timezone", None) or "UTC"
    return f"{rule} ({zone}{'' if schedule.active else ', paused'})"


def _replaced(saved: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Each setting that the saved parameters had otherwise, with the value that is lost."""
    defaults = dotted(Settings().model_dump(mode="json"))
    defaults |= {"changes": [], "recompute": []}
    old, new = (dotted(form.from_parameters(Settings, each, {})) for each in (saved, given))
    lines = []
    for name in dict.fromkeys([*old, *new]):
        was, now = (values.get(name, defaults.get(name)) for values in (old, new))
        if was != now:
            # An address may hold a password or a token.
            hidden = "://" in str(was)
            lines.append(name if hidden else f"{name} (was {'empty' if was is None else was})")
    return lines
