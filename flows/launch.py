"""Starting a flow from this process, on the configured Prefect server or an embedded one."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from graphmill.configs.errors import InputError
from graphmill.configs.parsing import read_settings
from graphmill.configs.settings import Settings
from graphmill.flows import form
from graphmill.flows.compare import compare
from graphmill.flows.execution import CALLER, Caller
from graphmill.flows.pipeline import pipeline
from graphmill.flows.server import embedded_server
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store
from graphmill.tasks.outcome import RunResult
from graphmill.tasks.progress import Listener

FLOWS: dict[str, Flow[..., Any]] = {"pipeline": pipeline, "compare": compare}


def launch(
    flow: str,
    settings: Settings,
    listener: Listener,
    force: Collection[str] = (),
    resumed: Run | None = None,
) -> RunResult:
    """Run a flow to its end. A failed stage is reported in the result, not raised."""
    if settings.load.graph is None:
        raise InputError("load.graph: no graph is given")
    Store.open(settings.store)
    with prefect_server() as embedded, _console_silenced():
        caller = Caller(listener, resumed, embedded)
        token = CALLER.set(caller)
        try:
            parameters = form.to_parameters(settings, FLOWS[flow])
            state = FLOWS[flow](**parameters, recompute=list(force), return_state=True)
        finally:
            CALLER.reset(token)
        if caller.result is None:
            state.result()
            raise OSError(f"Prefect ended the run: {state.message}")
    return caller.result


def resume(
    store: Store,
    name: str | None,
    changes: Mapping[str, Any],
    listener: Listener,
    force: Collection[str] = (),
    flags: Mapping[str, str] = {},
) -> RunResult:
    """Run a recorded run again, under its own settings and input files but for `changes`."""
    runs = Runs(store)
    if name is not None:
        run = runs.get(name)
    else:
        stopped = [run for run in runs.all() if runs.state(run) not in ("completed", "running")]
        if not stopped:
            raise InputError(f"{store.root}: no unfinished run to resume")
        run = stopped[-1]
    if runs.state(run) == "running":
        raise InputError(f"run {run.id} is still running")
    here = {"store": store.root.url}
    settings = read_settings(None, run.settings, changes, here, flags=flags)
    listener.note(f"resuming run {run.id}")
    return launch(run.flow, settings, listener, force, run)


@contextmanager
def prefect_server(port: int = 0, *, full: bool = False) -> Iterator[bool]:
    """Make sure of a server, and yield whether it is an embedded one."""
    if FlowRunContext.get() is not None:
        yield False
    elif address := get_current_settings().api.url:
        with get_client(sync_client=True, httpx_settings={"timeout": httpx.Timeout(20)}) as client:
            if problem := client.api_healthcheck():
                raise InputError(f"PREFECT_API_URL: no Prefect server at {address} ({problem})")
        yield False
    else:
        with ExitStack() as held:
            api = held.enter_context(embedded_server(port, full=full))
            held.enter_context(temporary_settings({"api.url": api}))  # type: ignore[dict-item]
            held.callback(flush)
            yield True


def flush() -> None:
    """Task states and logs travel in the background, and must arrive before the server stops."""
    APILogWorker.drain_all(timeout=30, at_exit=False)
    EventsWorker.drain_all(timeout=30, at_exit=False)


@contextmanager
def _console_silenced() -> Iterator[None]:
    """The caller's listener tells the story; Prefect's own lines still go to its server."""
    handlers = [each for each in logging.root.handlers if isinstance(each, PrefectConsoleHandler)]
    levels = {} if FlowRunContext.get() else {handler: handler.level for handler in handlers}
    for handler in levels:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)
