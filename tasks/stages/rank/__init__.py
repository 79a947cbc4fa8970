"""The rank stage: the best ranked list that trees and GraphSAGE give, with its reasons."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.data import MODEL_FILE
from graphmill.tasks.data.ranker import RANKER_TABLES
from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan

SAGE_GPU_PATH = "sampled sage"


def _check_plan(plan: Plan) -> None:
    if plan.settings.rank.positive is None:
        raise InputError(
            "rank: name the label to look for with --positive, or in a config with rank.positive"
        )
    if plan.graph:
        from graphmill.tasks.stages.rank.targets import read_targets

        read_targets(plan.graph, plan.settings)


def _also_hashed(request: Request) -> dict[str, Any]:
    from graphmill.tasks.data.features.table import FeatureTable
    from graphmill.tasks.data.ranker.memory import why_sage_is_left_out

    settings = request.settings
    hashed = {
        "seed": settings.seed,
        # They decide how many ranks train.
        "workers": [settings.cluster.workers, request.cluster.workers, request.cluster.is_local],
        "duplicates": settings.load.duplicates or "first",
        "recipe": FeatureTable.of(request.inputs["features"]).recipe(request.plan),
    }
    return hashed | ({"left_out": "sage"} if why_sage_is_left_out(request) else {})


STAGE = Stage(
    name="rank",
    summary="Rank the vertices by their chance of having one label, and give the reasons.",
    settings="graphmill.configs.rank:RankSettings",
    body="graphmill.tasks.stages.rank.body:run",
    version=2,
    reads={
        "load": (*GRAPH, "weighted", "columns", "window", "feature_columns", "labels", "events"),
        "features": ("features", "feature_columns"),
    },
    also_hashed=_also_hashed,
    check_plan=_check_plan,
    also_takes=("load", "mine.patterns", "traverse.algorithms", "features.hops"),
    form=("enabled", "positive", "unlabelled"),
    report="graphmill.tasks.data.ranker.report:sections",
    gpu_paths={SAGE_GPU_PATH: GpuWork("torch", "graphmill.tasks.stages.rank.gpu:check")},
    per_vertex=("predictions",),
    exported=(*RANKER_TABLES, MODEL_FILE),
)
