"""The train stage: a node classifier, fitted by one rank on each worker."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.data import MODEL_FILE, PART_TABLES
from graphmill.tasks.runtime.stage import GRAPH, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan


def count_ranks(request: Request) -> int:
    parts: int = request.inputs["approximate"].metrics["parts"]
    return min(request.cluster.workers, parts)


def _also_hashed(request: Request) -> dict[str, Any]:
    settings = request.settings
    hashed = {
        "ranks": count_ranks(request),
        "duplicates": settings.load.duplicates or "first",
        **request.plan.training_recipe(),
    }
    if settings.approximate.approximation == "refresh":
        hashed["refresh_every"] = settings.train.refresh_every
    return hashed


def _check_plan(plan: Plan) -> None:
    settings = plan.settings
    if settings.train.positive is not None and plan.graph and not plan.graph.labelled:
        raise InputError(
            "--positive: the graph has no labels; give a table with --nodes, and name its column "
            "with --label-column, or label a bare list of ids with --default-label"
        )
    if settings.train.embedding_dim and settings.approximate.approximation == "summary":
        raise InputError(
            "the summary approximation cannot train embeddings: it clusters rows once, and "
            "embeddings change every step; use ghost or halo"
        )
    if settings.train.embedding_dim and settings.approximate.approximation == "refresh":
        raise InputError(
            "the refresh approximation cannot train embeddings: their rows cross the cut in every "
            "step, which refresh exists to avoid; use ghost or halo"
        )


def _skip(request: Request) -> str | None:
    if not request.graph.labelled:
        if request.settings.load.nodes:
            return "the node table has no labels to learn from; see --label-column, --default-label"
        return "the graph has no labels to learn from; give a node table with --nodes"
    return request.skipped.get("approximate")


STAGE = Stage(
    name="train",
    summary="Train a GCN or GraphSAGE node classifier on the parts.",
    settings="graphmill.configs.train:TrainSettings",
    body="graphmill.tasks.stages.train.body:run",
    version=3,
    reads={
        "load": (*GRAPH, "weighted", "columns", "window", "features", "labels", "labelled"),
        "approximate": (*PART_TABLES, "scaling"),
    },
    required=("load",),
    opt_in=False,
    trains=True,
    also_hashed=_also_hashed,
    check_plan=_check_plan,
    skip=_skip,
    also_takes=("load", "partition", "mine.patterns", "traverse.algorithms", "approximate"),
    form=("enabled", "model", "epochs", "structural"),
    report="graphmill.tasks.stages.train.report:sections",
    per_vertex=("predictions",),
    exported=("predictions", "ranking", "classes", "history", MODEL_FILE),
)
