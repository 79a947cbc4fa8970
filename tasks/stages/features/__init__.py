"""The features stage: one table of each vertex's own columns, its edges' and its neighbours'."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan

GPU_PATH = "features"


def _reads(plan: Plan) -> Reads:
    """The labels are not among them, so no column can be made from one."""
    edges = ("bipartite", "weighted", "edge_counts", "events")
    return {
        "load": (*GRAPH, *edges, "features", "feature_columns", "categories"),
        **{name: (offer.table,) for name, offer in plan.table_offers.items()},
    }


def _also_hashed(request: Request) -> dict[str, Any]:
    offers = request.plan.table_offers.items()
    return {name: offer.also_hashed(request.settings.section(name)) for name, offer in offers}


STAGE = Stage(
    name="features",
    summary="Make one table of each vertex's features, and of its neighbours'.",
    settings="graphmill.configs.features:FeatureSettings",
    body="graphmill.tasks.stages.features.body:run",
    version=2,
    reads=_reads,
    required=("load",),
    after=("traverse",),
    also_hashed=_also_hashed,
    also_takes=("load", "mine.patterns"),
    form=("enabled", "hops"),
    report="graphmill.tasks.stages.features.report:sections",
    gpu_paths={GPU_PATH: GpuWork("cupy", "graphmill.tasks.stages.features.gpu:check")},
    exported=("feature_columns",),
    exported_alone=("features",),
)
