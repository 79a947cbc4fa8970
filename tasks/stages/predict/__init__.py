"""The predict stage: a saved model's scores for every vertex of a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.data import PART_TABLES
from graphmill.tasks.data.ranker import RANKER_TABLES
from graphmill.tasks.data.recommender import (
    SERVED_TABLES,
    load_for_saved_model,
    test_identity,
    test_sources,
)
from graphmill.tasks.runtime.stage import GRAPH, Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan


def _reads(plan: Plan) -> Reads:
    if plan.recommender:
        return {"load": (*GRAPH, "events", "columns")}
    graph = {"load": (*GRAPH, "labels", "columns", "window")}
    if plan.ranker:
        events = (*graph["load"], "weighted", "events")
        return {"load": events, "features": ("features", "feature_columns")}
    return {**graph, "approximate": PART_TABLES}


def _also_hashed(request: Request) -> dict[str, Any]:
    if request.plan.recommender:
        return {"top": request.settings.recommend.top, **test_identity(request.settings)}
    reasons = {"reasons": request.settings.rank.reasons} if request.plan.ranker else {}
    return {"top_k": request.settings.train.top_k, **reasons}


STAGE = Stage(
    name="predict",
    summary="Score a graph with a saved model.",
    settings="graphmill.configs.predict:PredictSettings",
    body="graphmill.tasks.stages.predict.body:run",
    version=3,
    reads=_reads,
    sources=test_sources,
    asks_of_load=load_for_saved_model,
    after=("train", "features"),
    uses_model=True,
    also_hashed=_also_hashed,
    also_takes=(
        "load",
        "train.top_k",
        "train.spill_dir",
        "rank.reasons",
        "recommend.top",
        "recommend.test",
    ),
    form=("model_file",),
    report="graphmill.tasks.stages.predict.report:sections",
    per_vertex=("predictions",),
    exported=(*RANKER_TABLES, *SERVED_TABLES),
)
