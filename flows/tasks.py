"""A Prefect task for each stage, with the arguments of its function. See docs/prefect.md.

from graphmill.flows.tasks import load, mine

@flow
def morning(path):
    return mine(load(path), patterns=["triangle"]).metrics["counts"]
"""

from typing import TYPE_CHECKING

from prefect import Task

from graphmill.flows.stage_task import stage_task as stage_task
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.results import StageResult

if TYPE_CHECKING:
    from graphmill.flows.task_types import *  # noqa: F403


def __getattr__(name: str) -> Task[..., StageResult]:
    if name not in __dir__():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return stage_task(name)


def __dir__() -> list[str]:
    return [name for name in registry.stages() if name != "report"]
