"""What a stage's Python function does with its arguments."""

from collections.abc import Mapping
from typing import Any

from graphmill.tasks.runtime.keywords import (
    keyword_values,
    keywords,
    origin_of,
    stage_scope,
    with_graph,
)
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.terminal import Terminal


def call_stage(name: str, arguments: Mapping[str, Any]) -> StageResult:
    """`arguments` are the function's `locals()`."""
    given, scope = dict(arguments), stage_scope(name)
    graph, force, quiet = given.pop("graph", None), given.pop("force"), given.pop("quiet")
    options, declared = given.pop("options"), keywords(scope)
    # A parameter left at its default must not override a section that is given whole.
    chosen = {key: v for key, v in given.items() if not _is_default(v, declared[key][1].default)}
    settings = with_graph(None, graph, keyword_values(options | chosen, scope), {})
    key = None
    if (origin := origin_of(graph)) and origin.settings.model_dump() == settings.load.model_dump():
        key = origin.key
    return run_stage(name, settings, Listener() if quiet else Terminal(), force, key)


def _is_default(value: object, default: object) -> bool:
    default = tuple(default) if isinstance(default, list) else default
    return type(value) is type(default) and value == default
