"""The mine stage: pattern counts, matches and frequent subgraphs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.runtime.stage import GRAPH, Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings


def _reads(settings: Settings) -> dict[str, tuple[str, ...]]:
    return {"load": (*GRAPH, "labels") if settings.mine.uses_labels else GRAPH}


STAGE = Stage(
    name="mine",
    summary="Count or list patterns, take a motif census, or find frequent subgraphs.",
    version=2,
    reads=_reads,
    also_hashed=lambda request: (
        {"seed": request.settings.seed} if request.settings.mine.estimate else {}
    ),
    flags=("load",),
    per_vertex={"per_vertex": ()},
    exported=("counts", "estimates", "per_vertex", "matches", "frequent"),
)
