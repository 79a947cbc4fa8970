"""graphmill: from a graph file to pattern counts, centralities, a trained node classifier, and a
forecast of that training on a cluster's network."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from graphmill.engines.machine import limit_library_threads

if TYPE_CHECKING:
    from graphmill.api import compare, demo, resume, run
    from graphmill.configs.errors import InputError, RunFailed
    from graphmill.tasks.functions import (
        allreduce,
        approximate,
        features,
        load,
        mine,
        partition,
        place,
        predict,
        rank,
        train,
        traverse,
    )
    from graphmill.tasks.runtime.results import RunResult, StageResult
    from graphmill.tasks.runtime.settings import Settings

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
    "features",
    "load",
    "mine",
    "partition",
    "place",
    "predict",
    "rank",
    "resume",
    "run",
    "train",
    "traverse",
]

_HOMES = {
    "InputError": "configs.errors",
    "RunFailed": "configs.errors",
    "RunResult": "tasks.runtime.results",
    "Settings": "tasks.runtime.settings",
    "StageResult": "tasks.runtime.results",
    **dict.fromkeys(["compare", "demo", "resume", "run"], "api"),
}


# Every command and worker imports this package before any array library.
limit_library_threads()


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use: every worker and every command imports this package."""
        if name in __all__:
            return getattr(import_module(f"graphmill.{_HOMES.get(name, 'tasks.functions')}"), name)
        # `from graphmill import flows` asks here first, and must not load the plugins.
        if not name.startswith("_") and not find_spec(f"graphmill.{name}"):
            registry = import_module("graphmill.tasks.runtime.registry")
            if name in registry.stages() and name != "report":
                return import_module("graphmill.tasks.runtime.signatures").compiled_function(name)
        raise AttributeError(f"module 'graphmill' has no attribute {name!r}")
