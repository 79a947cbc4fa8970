"""Whole runs and `inspect` as Python functions. The single stages are in `tasks/functions.py`."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, Literal, Protocol, Unpack, cast, overload

from graphmill.configs.errors import InputError
from graphmill.configs.parsing import merged
from graphmill.requests import demo_settings, flow_settings
from graphmill.storage.store import Store
from graphmill.tasks.functions import CommonOptions, RunOptions, Text
from graphmill.tasks.runtime.keywords import COMMON, flow_scope, keyword_values
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import RunResult, StageResult
from graphmill.tasks.runtime.settings import read_settings
from graphmill.tasks.runtime.terminal import Terminal


class _OptionsWithSource(RunOptions, total=False):
    source: Text | None


class _FlowFunction(Protocol):
    @overload
    def __call__(
        self,
        graph: object,
        /,
        *,
        force: Collection[str] = (),
        quiet: bool = False,
        **options: Unpack[_OptionsWithSource],
    ) -> RunResult: ...

    @overload
    def __call__(
        self,
        *,
        source: object,
        force: Collection[str] = (),
        quiet: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunResult: ...


def _also_taking_a_source_vertex(function: Callable[..., RunResult]) -> _FlowFunction:
    """`source` names the first parameter, and also traverse's setting once that is given."""

    @wraps(function)
    def call(*arguments: object, **options: Any) -> RunResult:
        if arguments and "source" in options:
            vertex = {"traverse": {"source": options.pop("source")}}
            traverse = keyword_values({"traverse": options.get("traverse", {})}, ())
            options |= merged(traverse, vertex)
        return function(*arguments, **options)

    return cast(_FlowFunction, call)


@_also_taking_a_source_vertex
def run(
    source: object,
    *,
    force: Collection[str] = (),
    quiet: bool = False,
    **options: Unpack[RunOptions],
) -> RunResult:
    """Run the whole pipeline as a Prefect flow: `run("edges.csv", nodes="nodes.csv", epochs=50)`.

    Args:
        source: A config file, `Settings`, or a graph as `load` takes it.
        force: The stages to recompute even if the store has their output.
        quiet: Show no progress and no warnings.
        **options: The keywords of the stages that take a graph, or whole sections such as
            `train={"epochs": 50}`. They override the config file.

    Returns:
        Each stage's result, and the report's path.

    Raises:
        InputError: A setting is wrong, so the run did not start.
        RunFailed: A stage failed. The message ends with the command that resumes the run.
    """
    return _flow("pipeline", source, force, quiet, options)


@_also_taking_a_source_vertex
def compare(
    source: object,
    *,
    force: Collection[str] = (),
    quiet: bool = False,
    **options: Unpack[RunOptions],
) -> RunResult:
    """Train under each approximation, beside one part: `compare(graph, parts=8).comparison`.

    Args:
        source, force, quiet: As for `run`.
        **options: Those of `run`, and `approximations`, `overlaps` and `seeds`.

    Returns:
        The run, whose `comparison` has a row for each variant.

    Raises:
        InputError, RunFailed: As for `run`.
    """
    return _flow("compare", source, force, quiet, options)


def demo(*, quiet: bool = False, **options: Unpack[_OptionsWithSource]) -> RunResult:
    """Run the pipeline on a generated labelled graph.

    Args:
        quiet, **options: As for `run`.

    Returns:
        Each stage's result, and the report's path.

    Raises:
        InputError, RunFailed: As for `run`.
    """
    from graphmill.flows.launch import launch

    settings = demo_settings(keyword_values(options, flow_scope("pipeline")))
    return _completed(launch("pipeline", settings, _listener(quiet)))


def resume(
    run: str | None = None, *, quiet: bool = False, **options: Unpack[_OptionsWithSource]
) -> RunResult:
    """Finish a failed, cancelled or killed run, with its own settings and input files.

    Args:
        run: Its id, or the start or the end of that. By default the latest unfinished run.
        quiet: Show no progress and no warnings.
        **options: `store`, where the run is recorded, and any settings to change, as for `run`.

    Returns:
        Each stage's result, and the report's path.

    Raises:
        InputError: There is no such run, or it is still running.
        RunFailed: A stage failed again.
    """
    from graphmill.flows import launch

    store = Store.open(options.pop("store", ".graphmill"), create=False)
    changes = keyword_values(options, flow_scope("pipeline"))
    return _completed(launch.resume(store, run, changes, _listener(quiet)))


def inspect(
    id: str | int,
    run: str | RunResult | StageResult | None = None,
    *,
    hops: int = 1,
    side: Literal["src", "dst"] | None = None,
    within: str | None = None,
    html: str | os.PathLike[str] | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[CommonOptions],
) -> StageResult:
    """One account's case in a ranking: `inspect("c042").table("neighbours")`.

    Args:
        id: The account, as the input names it.
        run: A run's id or a ranking's key, or the result of either. By default the ranking that
            the store last made or reused.
        hops: How far from the account to look, up to 3.
        side: For an id on both sides of a bipartite graph. By default the higher ranked.
        within: Only cycles that close in this time, such as "7d".
        html: A file to write the case to, as a page with a drawing.
        force: Work the case out again, even if the store has it.
        quiet: Show no warnings.
        **options: `store`, `output`, `csv` and `threads`, as for a stage.

    Returns:
        The metrics `rank`, `score`, `in_degree`, `out_degree`, `ring` and `cycles`, and the tables
        `neighbours`, and where there are any, `reasons`, `ring` and `cycles`.

    Raises:
        InputError: There is no such ranking, or no such id. Ids that are near it are named.
    """
    from graphmill.tasks.data.cases import inspection

    if isinstance(run, StageResult) and "ranking" not in run.outputs:
        raise InputError(f"inspect: this result of {run.stage} has no ranking")
    if isinstance(run, RunResult | StageResult):
        result = run if isinstance(run, StageResult) else run.stages["load"]
        if result.origin:
            options.setdefault("store", result.origin.store)
        run = run.key if isinstance(run, StageResult) else run.run
    settings = read_settings(None, keyword_values(options, COMMON))
    return inspection.inspect(
        settings,
        _listener(quiet),
        str(id),
        run=run,
        hops=hops,
        side=side,
        within=within,
        html=html,
        force=force,
    )


def _flow(
    flow: str, source: object, force: Collection[str], quiet: bool, options: Mapping[str, Any]
) -> RunResult:
    from graphmill.flows.launch import launch

    settings = flow_settings(flow, source, keyword_values(options, flow_scope(flow)))
    forced = [force] if isinstance(force, str) else force
    return _completed(launch(flow, settings, _listener(quiet), forced))


def _listener(quiet: bool) -> Listener:
    return Listener() if quiet else Terminal()


def _completed(result: RunResult) -> RunResult:
    if result.failure:
        raise result.failure
    return result
