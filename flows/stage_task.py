"""Makes a stage's function into a Prefect task, and shows its result in the UI."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from graphmill.flows import artifacts, assets
from graphmill.flows.clusters import flow_cluster
from graphmill.storage.faults import is_transient
from graphmill.tasks import functions
from graphmill.tasks.runtime import calls, registry
from graphmill.tasks.runtime.keywords import origin_of
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult
from graphmill.tasks.runtime.settings import Settings
from graphmill.tasks.runtime.signatures import compiled_function

P = ParamSpec("P")

# The wait before each further try.
_RETRY_SECONDS = [2.0, 8.0, 30.0]
# The pipeline has planned its stages and records each, so it puts its own work in the tasks.
_planned: ContextVar[Callable[[], Any] | None] = ContextVar("graphmill_planned", default=None)


@cache
def stage_task(name: str) -> Task[..., StageResult]:
    """The task of any stage, a plugin's included."""
    return task_of(getattr(functions, name, None) or compiled_function(name))


@contextmanager
def planned(work: Callable[[], Any]) -> Iterator[None]:
    """Have the stage task that is called in this block do `work`, whatever its arguments."""
    token = _planned.set(work)
    try:
        yield
    finally:
        _planned.reset(token)


def announce(
    title: str,
    result: StageResult,
    seconds: float,
    inputs: Iterable[str],
    listener: artifacts.PrefectListener,
) -> None:
    """Show a stage's result in the UI, as an artifact, an asset and a line of the log."""
    with artifacts.best_effort(title, listener):
        assets.record(result, inputs)
        artifacts.publish(title, result, listener.worded)
    listener.note(f"{title}: reused" if result.cached else f"{title}: done in {seconds:.1f} s")


def task_of(function: Callable[P, StageResult]) -> Task[P, StageResult]:
    # prefect-dask pickles this closure by value, so it refers to nothing but two functions.
    @wraps(function)
    def stage(*arguments: P.args, **keywords: P.kwargs) -> StageResult:
        result: StageResult = _run(function, arguments, keywords)
        return result

    return Task(
        stage,
        description=registry.stages()[function.__name__].summary,
        # The store decides what is reused.
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_is_worth_a_retry,
    )


def _is_worth_a_retry(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, Exception) and is_transient(state.data)


def _run(function: Callable[..., StageResult], arguments: Any, keywords: Any) -> Any:
    if work := _planned.get():
        return work()
    name, start = function.__name__, time.monotonic()
    listener = artifacts.PrefectListener(Listener())
    # Prefect's own lineage stops at a subflow, and at a Dask worker.
    given = (*arguments, *keywords.values())
    inputs = [assets.folder_of(each) for each in given if isinstance(each, StageResult)]
    origin = origin_of(arguments[0] if arguments else keywords.get("graph"))
    inherited = assets.paths_in(origin.settings) if origin else []

    def note_inputs(settings: Settings) -> None:
        paths = assets.paths_in(settings.load) + assets.paths_in(settings.section(name))
        inputs.extend(path for path in paths if path not in inherited)

    with calls.hosted(calls.Host(listener, flow_cluster, note_inputs)):
        result = function(*arguments, **keywords)
    announce(name, result, time.monotonic() - start, inputs, listener)
    return result
