"""graphmill: from a graph file to pattern counts, centralities, a trained node classifier, and a
forecast of that training on a cluster's network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphmill.engines.machine import limit_library_threads

if TYPE_CHECKING:
    from graphmill.api import (
        allreduce,
        approximate,
        compare,
        demo,
        load,
        mine,
        partition,
        place,
        predict,
        resume,
        run,
        train,
        traverse,
    )
    from graphmill.configs.errors import InputError, RunFailed
    from graphmill.configs.settings import Settings
    from graphmill.tasks.runtime.results import RunResult, StageResult

__all__ = [
    "InputError",
    "RunFailed",
    "RunResult",
    "Settings",
    "StageResult",
    "allreduce",
    "approximate",
    "compare",
    "demo",
    "load",
    "mine",
    "partition",
    "place",
    "predict",
    "resume",
    "run",
    "train",
    "traverse",
]

_HOMES = {
    "InputError": "configs.errors",
    "RunFailed": "configs.errors",
    "RunResult": "tasks.runtime.results",
    "Settings": "configs.settings",
    "StageResult": "tasks.runtime.results",
}


# Every command and worker imports this package before any array library.
limit_library_threads()


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use: every worker and every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'graphmill' has no attribute {name!r}")
        return getattr(import_module(f"graphmill.{_HOMES.get(name, 'api')}"), name)
