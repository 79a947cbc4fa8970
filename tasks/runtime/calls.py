"""What a stage's Python function does with its arguments."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime.keywords import (
    keyword_values,
    keywords,
    origin_of,
    stage_scope,
    with_graph,
)
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult
from graphmill.tasks.runtime.runner import OpenCluster, run_stage
from graphmill.tasks.runtime.settings import Settings
from graphmill.tasks.runtime.terminal import Terminal


@dataclass(frozen=True)
class Host:
    """Where a stage's function reports and gets its cluster. A Prefect task sets its own."""

    listener: Listener
    open_cluster: OpenCluster = Cluster
    on_settings: Callable[[Settings], None] = lambda _: None


_host: ContextVar[Host | None] = ContextVar("graphmill_host", default=None)


@contextmanager
def hosted(host: Host) -> Iterator[None]:
    token = _host.set(host)
    try:
        yield
    finally:
        _host.reset(token)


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
    host = _host.get() or Host(Terminal())
    host.on_settings(settings)
    listener = Listener() if quiet else host.listener
    return run_stage(name, settings, listener, force, key, host.open_cluster)


def _is_default(value: object, default: object) -> bool:
    default = tuple(default) if isinstance(default, list) else default
    return type(value) is type(default) and value == default
