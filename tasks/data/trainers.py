"""Finding the training run whose measurements `allreduce` and `place` simulate."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphmill.tasks.runtime import registry

if TYPE_CHECKING:
    from collections.abc import Iterable

    from graphmill.storage.outputs import Output
    from graphmill.tasks.runtime.settings import Settings


def trainers(settings: Settings | None = None) -> list[str]:
    """The stages that record a training step: those of this pipeline, or without one, all."""
    names = settings.pipeline_stages() if settings else list(registry.stages())
    return [name for name in names if registry.stages()[name].trains]


def heaviest(outputs: Iterable[Output | None]) -> Output | None:
    """Of the outputs that trained, the one with the largest embedding table."""
    trained = [each for each in outputs if each and "compute_seconds" in each.metrics]
    return max(trained, key=lambda each: each.metrics.get("embedding_bytes", 0), default=None)
