"""The partition stage: which part each vertex trains in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.stage import GRAPH, Stage, model_source

if TYPE_CHECKING:
    from graphmill.tasks.context import Request


def no_training(request: Request) -> str | None:
    """Why a stage that serves training has nothing to do, unless something else asks for it."""
    asked = request.settings.predict.is_on or request.command in ("partition", "approximate")
    if asked or request.inputs["load"].metrics["labelled"]:
        return None
    return "the graph has no labels, so nothing is trained"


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
    also_hashed=lambda request: {"seed": request.settings.seed},
    skip=_skip,
    flags=("load",),
    per_vertex={"parts": ()},
    exported=("parts",),
)
