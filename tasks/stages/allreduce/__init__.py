"""Time collectives on cluster networks, plan a direct-connect one, and forecast training on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.runtime.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.runtime.context import Request


def _reads(settings: Settings) -> dict[str, tuple[str, ...]]:
    return (
        {"train": ("traffic", "ranks", "parts", "compute_seconds")} if settings.load.graph else {}
    )


def _sources(settings: Settings) -> dict[str, list[str]]:
    from graphmill.configs.hardware import is_file, platform_file

    own = settings.allreduce
    return {
        "topologies": [name for name in own.topologies if is_file(name)],
        "platform": [platform_file(own.platform)] if own.platform else [],
        "calibrate": [own.calibrate] if own.calibrate else [],
    }


def _names(request: Request) -> dict[str, list[str]]:
    from graphmill.configs.hardware import is_file

    return {"topologies": ["" if is_file(n) else n for n in request.settings.allreduce.topologies]}


def _skip(request: Request) -> str | None:
    own = request.settings.allreduce
    if request.settings.load.graph and not (request.inputs or own.bytes or own.calibrate):
        return "nothing was trained, so there is no traffic to replay; set allreduce.bytes to plan"
    return None


STAGE = Stage(
    name="allreduce",
    summary="Time collectives on a cluster network, and plan its wiring.",
    version=2,
    reads=_reads,
    optional=("train",),
    also_hashed=_names,
    sources=_sources,
    skip=_skip,
    exported=("times", "cables", "trees", "forecast"),
)
