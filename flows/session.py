"""Running a flow in this process, against a Prefect server that is up."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from graphmill.configs.errors import InputError
from graphmill.flows import form
from graphmill.flows.compare import compare
from graphmill.flows.execution import CALLER, Caller
from graphmill.flows.pipeline import pipeline
from graphmill.tasks.runtime.results import RunResult
from graphmill.tasks.runtime.settings import Settings

FLOWS: dict[str, Flow[..., Any]] = {"pipeline": pipeline, "compare": compare}


def call(flow: str, settings: Settings, force: Collection[str], caller: Caller) -> RunResult:
    token = CALLER.set(caller)
    try:
        with _console_silenced():
            parameters = form.to_parameters(settings, FLOWS[flow])
            state = FLOWS[flow](**parameters, recompute=list(force), return_state=True)
    finally:
        CALLER.reset(token)
    if isinstance(caller.ending, BaseException):
        raise caller.ending
    if caller.ending is None:
        state.result(_sync=True)
        raise OSError(f"Prefect ended the run: {state.message}")
    return caller.ending


def has_server() -> bool:
    """Whether Prefect's settings, or a flow around this call, name a server. It must answer."""
    if FlowRunContext.get() is not None:
        return True
    if address := get_current_settings().api.url:
        with get_client(sync_client=True, httpx_settings={"timeout": httpx.Timeout(20)}) as client:
            if problem := client.api_healthcheck():
                raise InputError(f"PREFECT_API_URL: no Prefect server at {address} ({problem})")
            _require_access(client, address)
    return bool(address)


def _require_access(client: SyncPrefectClient, address: str) -> None:
    """The health check needs no password, so ask for something that does."""
    try:
        client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        if error.response.status_code not in (401, 403):
            raise
        raise InputError(
            f"the Prefect server at {address} refused us; set PREFECT_API_AUTH_STRING to its "
            "USER:PASSWORD, or PREFECT_API_KEY for Prefect Cloud"
        ) from None


@contextmanager
def using(api: str) -> Iterator[None]:
    """Talk to a server that will stop afterwards."""
    with temporary_settings({"api.url": api}):
        try:
            yield
        finally:
            # Task states and logs travel in the background, and must arrive first. Under a
            # notebook's event loop, draining would only give something to await.
            with ThreadPoolExecutor(1) as elsewhere:
                for worker in (APILogWorker, EventsWorker):
                    elsewhere.submit(worker.drain_all, timeout=30, at_exit=False).result()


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
