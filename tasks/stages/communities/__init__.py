"""The communities stage: groups of vertices that are densely linked, by the Leiden algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan

GPU_PATH = "cugraph communities"
_DESCRIPTIONS = {
    "community_size": "size of the community",
    "community_density": "density of the community",
    "community_share": "share of edges that stay in the community",
    "other_communities": "other communities among the neighbours",
}


def _check_plan(plan: Plan) -> None:
    from graphmill.configs.errors import InputError

    if plan.settings.communities.weighted and plan.graph and not plan.graph.weighted:
        raise InputError(
            "communities: --weighted needs edge weights, and the graph has none; name their "
            "column with --weight"
        )


def _also_hashed(request: Request) -> dict[str, Any]:
    """cuGraph finds other communities than our kernels do."""
    return {"seed": request.settings.seed, "device": request.cluster.device}


STAGE = Stage(
    name="communities",
    summary="Find communities: groups of vertices with many edges among them.",
    settings="graphmill.configs.communities:CommunitySettings",
    body="graphmill.tasks.stages.communities.body:run",
    reads={"load": (*GRAPH, "weighted")},
    after=("traverse",),
    also_hashed=_also_hashed,
    check_plan=_check_plan,
    form=("enabled", "resolution", "weighted"),
    report="graphmill.tasks.stages.communities.findings:sections",
    features=FeatureOffer("community_features", describe=_DESCRIPTIONS.__getitem__),
    gpu_paths={GPU_PATH: GpuWork("cugraph", "graphmill.tasks.stages.communities.gpu:check")},
    per_vertex=("communities",),
    exported=("communities", "community_sizes"),
)
