"""The partition stage: which part each vertex trains in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import GRAPH, Stage, model_source

if TYPE_CHECKING:
    from graphmill.configs.train import TrainSettings
    from graphmill.tasks.runtime.context import Request


def no_training(request: Request) -> str | None:
    """Why a stage that serves training has nothing to do, unless something else asks for it."""
    asked = request.settings.predict.is_on or request.command in ("partition", "approximate")
    if asked or request.inputs["load"].metrics["labelled"]:
        return None
    return "the graph has no labels, so nothing is trained"


def count_parts(request: Request) -> int:
    """The default shrinks to fit a tiny graph. Any other number is made, or refused."""
    settings = request.settings.partition
    if settings.parts != type(settings)().parts:
        return settings.parts
    vertices: int = request.inputs["load"].metrics["vertices"]
    return max(1, min(settings.parts, vertices))


def _also_hashed(request: Request) -> dict[str, Any]:
    """The seed, and whatever else decides the training vertices."""
    settings, loaded = request.settings, request.inputs["load"]
    hashed: dict[str, Any] = {"seed": settings.seed}
    uses_labels = "labels" in loaded.tables and not settings.predict.is_on
    if uses_labels and changes_roles(settings.train, loaded.metrics):
        hashed |= settings.train.model_dump(include={"positive", "unlabelled"})
    return hashed


def changes_roles(train: TrainSettings, graph: Mapping[str, Any]) -> bool:
    """Whether `--positive` makes other vertices train than the labels alone would."""
    return train.positive is not None and (train.unlabelled == "negative" or not graph["features"])


def _skip(request: Request) -> str | None:
    """Whoever chose the parts wants them, trained on or not."""
    settings = request.settings.partition
    return no_training(request) if settings.identity() == type(settings)().identity() else None


STAGE = Stage(
    name="partition",
    summary="Split the vertices into balanced parts with few edges between them.",
    version=1,
    reads=lambda settings: {"load": GRAPH if settings.predict.is_on else (*GRAPH, "labels")},
    sources=model_source,
    also_hashed=_also_hashed,
    skip=_skip,
    flags=("load",),
    per_vertex={"parts": ()},
    exported=("parts",),
)
