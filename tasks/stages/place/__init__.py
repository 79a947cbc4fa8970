"""The place stage: where a model's embedding tables belong on a platform."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.data.trainers import heaviest, trainers
from graphmill.tasks.runtime.stage import Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan
    from graphmill.tasks.runtime.settings import Settings

_SIZES = ("dense_bytes", "embedding_bytes", "embedding_heat", "embedding_read_bytes")
# Only training in mini-batches records these.
_BATCH = ("batch", "sample_flops")


def _reads(plan: Plan) -> Reads:
    if not plan.graph or plan.settings.place.run:
        return {}
    return {"load": ("vertices",), **dict.fromkeys(trainers(plan.settings), _SIZES)}


def trained_sizes(request: Request) -> dict[str, Any]:
    """What training recorded, in the run named or in this one; nothing if there is neither."""
    from graphmill.storage.runs import Runs
    from graphmill.tasks.data.graph import StoredGraph

    loaded, trained = request.inputs.get("load"), heaviest(request.inputs.values())
    if name := request.settings.place.run:
        run = Runs(request.store).get(name)
        loaded = run.output(request.store, "load")
        trained = heaviest(run.output(request.store, stage) for stage in trainers())
        if trained is None:
            raise InputError(f"run {run.id} has no finished training to take sizes from")
    if trained is None:
        return {}
    sizes = {name: trained.metrics.get(name) for name in _SIZES}
    sizes |= {name: trained.metrics[name] for name in _BATCH if name in trained.metrics}
    return sizes | {"vertices": StoredGraph.of(loaded).vertices if loaded else None}


def _sources(settings: Settings) -> dict[str, list[str]]:
    from graphmill.configs.hardware import platform_file

    names = {"platform": settings.place.platform, "accelerator": settings.place.accelerator}
    return {role: [] if name is None else [platform_file(name)] for role, name in names.items()}


def _skip(request: Request) -> str | None:
    own = request.settings.place
    if own.run or own.embedding_bytes or own.dense_bytes:
        return None
    if trained := heaviest(request.inputs.values()):
        wanted = request.plan.command == "place" or trained.metrics["embedding_bytes"]
        return None if wanted else "the model has no embedding tables to place"
    if request.settings.load.graph:
        return "nothing was trained, so there is no model to place; set place.embedding_bytes"
    return "there is no model to place: give --run, or --embedding-bytes and --dense-bytes"


STAGE = Stage(
    name="place",
    summary="Compare embedding tables in accelerator memory, in host memory, and split by heat.",
    settings="graphmill.configs.place:PlaceSettings",
    body="graphmill.tasks.stages.place.body:run",
    version=2,
    reads=_reads,
    required=("load",),
    after=("allreduce",),
    opt_in=False,
    sources=_sources,
    also_hashed=trained_sizes,
    skip=_skip,
    also_takes=(),
    form=("enabled", "platform"),
    report="graphmill.tasks.stages.place.report:sections",
    exported=("placements",),
)
