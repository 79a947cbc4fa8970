"""The allreduce stage: collectives timed on cluster networks, and training forecast on them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.data.trainers import heaviest, trainers
from graphmill.tasks.runtime.stage import Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan
    from graphmill.tasks.runtime.settings import Settings


def _reads(plan: Plan) -> Reads:
    names = trainers(plan.settings) if plan.graph else []
    return dict.fromkeys(names, ("traffic", "ranks", "parts", "compute_seconds"))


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
    own, trained = request.settings.allreduce, heaviest(request.inputs.values())
    if request.settings.load.graph and not (trained or own.bytes or own.calibrate):
        return "nothing was trained, so there is no traffic to replay; set allreduce.bytes to plan"
    return None


STAGE = Stage(
    name="allreduce",
    summary="Time collectives on a cluster network, and plan its wiring.",
    settings="graphmill.configs.allreduce:AllreduceSettings",
    body="graphmill.tasks.stages.allreduce.body:run",
    version=2,
    reads=_reads,
    required=(),
    after=("predict", "embeddings"),
    opt_in=False,
    sources=_sources,
    also_hashed=_names,
    skip=_skip,
    also_takes=(),
    form=("enabled", "ranks", "aggregators"),
    report="graphmill.tasks.stages.allreduce.report:sections",
    exported=("times", "cables", "trees", "forecast"),
)
