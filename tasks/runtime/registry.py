"""The table of stages, which drives the command line, the Python API and the flow alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings

# In the order in which they run: each comes after everything that it may read.
NAMES = (
    "load",
    "mine",
    "traverse",
    "partition",
    "approximate",
    "train",
    "predict",
    "allreduce",
    "place",
    "report",
)


def stage(name: str) -> Stage:
    declared: Stage = import_module(f"graphmill.tasks.stages.{name}").STAGE
    return declared


def in_pipeline(settings: Settings) -> list[str]:
    """The stages of a whole run. predict joins them once it has a model."""
    return [name for name in NAMES if name != "predict" or settings.predict.is_on]


def plan(
    settings: Settings, targets: Iterable[str], graph: Mapping[str, Any]
) -> tuple[Settings, list[str]]:
    """The settings under which the targets must run, and the stages needed after load, in order."""
    needed = set(targets)
    for name in reversed(NAMES):
        if name in needed and getattr(settings, name).enabled:
            settings = stage(name).requires(settings, graph)
            needed.update(stage(name).reads(settings))
    return settings, [name for name in NAMES[1:] if name in needed]
