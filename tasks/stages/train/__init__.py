"""The train stage: a node classifier, fitted by one rank on each worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.stage import GRAPH, Stage
from graphmill.tasks.stages.approximate import FLAGS, PART_TABLES
from graphmill.tasks.stages.partition import count_parts

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.runtime.context import Request

MODEL_FILE = "model.safetensors"


def count_ranks(request: Request) -> int:
    return min(request.cluster.workers, count_parts(request))


def recipe(settings: Settings) -> dict[str, Any]:
    """How the model's inputs were made, as its file records it."""
    stages = ["partition", "approximate"]
    if settings.train.structural:
        stages += [name for name in ("mine", "traverse") if getattr(settings, name).enabled]
    return {"seed": settings.seed} | {name: getattr(settings, name).identity() for name in stages}


def _requires(settings: Settings, graph: Mapping[str, Any]) -> Settings:
    if settings.predict.is_on:
        return settings
    if settings.train.positive is not None and graph and not graph["labelled"]:
        raise InputError(
            "--positive: the graph has no labels; give a table with --nodes, and name its column "
            "with --label-column, or label a bare list of ids with --default-label"
        )
    if settings.train.embedding_dim and settings.approximate.approximation == "summary":
        raise InputError(
            "the summary approximation cannot train embeddings: it clusters rows once, and "
            "embeddings change every step; use ghost or halo"
        )
    return settings


def _skip(request: Request) -> str | None:
    if request.settings.predict.is_on:
        return "a saved model is applied instead"
    if not request.inputs["load"].metrics.get("labelled"):
        if request.settings.load.nodes:
            return "the node table has no labels to learn from; see --label-column, --default-label"
        return "the graph has no labels to learn from; give a node table with --nodes"
    return request.skipped.get("approximate")


STAGE = Stage(
    name="train",
    summary="Train a GCN or GraphSAGE node classifier on the parts.",
    version=3,
    reads=lambda _: {
        "load": (*GRAPH, "weighted", "columns", "window", "features", "labels", "labelled"),
        "approximate": (*PART_TABLES, "scaling"),
    },
    optional=("approximate",),
    also_hashed=lambda request: {
        "ranks": count_ranks(request),
        "duplicates": request.settings.load.duplicates or "first",
        **recipe(request.settings),
    },
    skip=_skip,
    requires=_requires,
    flags=(*FLAGS, "approximate"),
    per_vertex={"predictions": ()},
    exported=("predictions", "ranking", "classes", "history", MODEL_FILE),
)
