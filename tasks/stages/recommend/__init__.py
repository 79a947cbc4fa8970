"""The recommend stage: each user's top items, from the interactions alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.data import MODEL_FILE, recommender
from graphmill.tasks.runtime.stage import GpuWork, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request


def _also_hashed(request: Request) -> dict[str, Any]:
    trains = request.options.model != "filter"
    return {
        "seed": request.settings.seed,
        "ranks": trains and recommender.count_ranks(request),
        **recommender.test_identity(request.settings),
    }


STAGE = Stage(
    name="recommend",
    summary="Give each user the items that they are most likely to take next.",
    settings="graphmill.configs.recommend:RecommendSettings",
    body="graphmill.tasks.stages.recommend.body:run",
    reads={"load": recommender.INTERACTIONS},
    after=("train",),
    asks_of_load=lambda _: recommender.AS_BIPARTITE,
    trains=True,
    sources=recommender.test_sources,
    also_hashed=_also_hashed,
    skip=lambda request: None if request.graph.edges else "the graph has no interactions",
    form=("enabled", "top", "model"),
    report="graphmill.tasks.data.recommender.report:sections",
    gpu_paths={
        recommender.SCORING_GPU_PATH: GpuWork("cupy", "graphmill.tasks.stages.recommend.gpu:check")
    },
    exported=(*recommender.SERVED_TABLES, "embeddings", MODEL_FILE),
)
