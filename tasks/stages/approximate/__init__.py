"""The approximate stage: each part's rows and operator, ready for a training rank to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import GRAPH, Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan


def _reads(plan: Plan) -> Reads:
    counted = ("edge_counts", "weighted") if plan.features.structural else ()
    return {
        "load": (*GRAPH, "features", "feature_columns", *counted),
        "partition": ("parts",),
        **{name: (offer.table,) for name, offer in plan.features.offers.items()},
    }


def _also_hashed(request: Request) -> dict[str, Any]:
    features, settings = request.plan.features, request.settings
    hashed = {name: getattr(features, name) for name in ("model", "structural", "scaling")}
    for name, offer in features.offers.items():
        hashed |= offer.also_hashed(settings.section(name))
    return hashed | ({"seed": settings.seed} if request.options.uses_overlap else {})


STAGE = Stage(
    name="approximate",
    summary="Build each part's training data, with stand-ins for the rest of the graph.",
    settings="graphmill.configs.approximate:ApproximateSettings",
    body="graphmill.tasks.stages.approximate.body:run",
    version=3,
    reads=_reads,
    required=("load", "partition"),
    after=("partition",),
    opt_in=False,
    uses_model=True,
    also_hashed=_also_hashed,
    also_takes=(
        *("load", "partition", "mine.patterns", "traverse.algorithms"),
        *("train.model", "train.structural", "train.scaling"),
    ),
    form=("approximation",),
    report="graphmill.tasks.stages.approximate.report:sections",
)
