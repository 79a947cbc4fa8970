"""The train stage: a node classifier, fitted by one rank on each worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.approximate import FLAGS, PART_TABLES
from graphmill.tasks.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.context import Request


def count_ranks(request: Request) -> int:
    return min(request.cluster.workers, request.settings.partition.parts)


def recipe(settings: Settings) -> dict[str, Any]:
    """How the model's inputs were made, as its file records it."""
    stages = ["partition", "approximate"]
    if settings.train.structural:
        stages += [name for name in ("mine", "traverse") if getattr(settings, name).enabled]
    return {"seed": settings.seed} | {name: getattr(settings, name).identity() for name in stages}


def _requires(settings: Settings, _: Mapping[str, Any]) -> Settings:
    if settings.train.embedding_dim and settings.approximate.approximation == "summary":
        raise InputError(
            "the summary approximation cannot train embeddings: it clusters rows once, and "
            "embeddings change every step; use ghost or halo"
        )
    return settings


def _skip(request: Request) -> str | None:
    if not request.inputs["load"].metrics.get("labelled"):
        return "the graph has no labels to learn from; give a node table with --nodes"
    return request.skipped.get("approximate")


STAGE = Stage(
    name="train",
    summary="Train a GCN or GraphSAGE node classifier on the parts.",
    version=1,
    reads=lambda _: {
        "load": ("vertices", "labels", "labelled"),
        "approximate": (*PART_TABLES, "scaling"),
    },
    optional=("approximate",),
    also_hashed=lambda request: {"ranks": count_ranks(request), **recipe(request.settings)},
    skip=_skip,
    requires=_requires,
    flags=(*FLAGS, "approximate"),
    per_vertex={"predictions": ()},
    exported=("predictions", "classes", "history"),
)
