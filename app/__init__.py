"""graphmill: from a table of edges to a ranked list with reasons, recommendations, pattern counts,
communities and centralities, and a forecast of the training on a cluster's network."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from graphmill.engines.machine import limit_library_threads

if TYPE_CHECKING:
    from graphmill.api import compare as compare
    from graphmill.api import demo as demo
    from graphmill.api import inspect as inspect
    from graphmill.api import resume as resume
    from graphmill.api import run as run
    from graphmill.configs.errors import InputError as InputError
    from graphmill.configs.errors import RunFailed as RunFailed
    from graphmill.tasks.functions import *  # noqa: F403
    from graphmill.tasks.runtime.results import RunResult as RunResult
    from graphmill.tasks.runtime.results import StageResult as StageResult
    from graphmill.tasks.runtime.settings import Settings as Settings

_HOMES = {
    "InputError": "configs.errors",
    "RunFailed": "configs.errors",
    "RunResult": "tasks.runtime.results",
    "Settings": "tasks.runtime.settings",
    "StageResult": "tasks.runtime.results",
    **dict.fromkeys(["compare", "demo", "inspect", "resume", "run"], "api"),
}


# Every command and worker imports this package before any array library.
limit_library_threads()


def __dir__() -> list[str]:
    return sorted([*_HOMES, *import_module("graphmill.tasks.functions").__all__])


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use: every worker and every command imports this package."""
        if name == "__all__":
            return __dir__()
        if name in _HOMES:
            return getattr(import_module(f"graphmill.{_HOMES[name]}"), name)
        # `from graphmill import flows` asks here first, and must not load the plugins.
        if not name.startswith("_") and name != "report" and not find_spec(f"graphmill.{name}"):
            registry = import_module("graphmill.tasks.runtime.registry")
            if name in registry.built_in():
                return getattr(import_module("graphmill.tasks.functions"), name)
            if name in registry.stages():
                return import_module("graphmill.tasks.runtime.signatures").compiled_function(name)
        raise AttributeError(f"module 'graphmill' has no attribute {name!r}")
