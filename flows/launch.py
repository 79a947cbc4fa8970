"""Starting a flow from this process, on the configured Prefect server, `serve`'s or its own.

Prefect takes seconds to import, so that waits until the embedded server is on its way up.
"""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.flows import shared_server
from graphmill.flows.server import Server, embedded_server
from graphmill.storage.runs import SETTINGS_STAGE, Run, Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import RunResult
from graphmill.tasks.runtime.settings import Settings, read_settings, recorded_values


def launch(
    flow: str,
    settings: Settings,
    listener: Listener,
    force: Collection[str] = (),
    resumed: Run | None = None,
) -> RunResult:
    """Run a flow to its end. A failed stage is reported in the result, not raised."""
    Store.open(settings.store)
    with prefect_server(listener) as server:
        from graphmill.flows import execution, session

        return session.call(flow, settings, force, execution.Caller(listener, resumed, server))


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
        stopped = [run for run in stopped if SETTINGS_STAGE not in run.stages]
        if not stopped:
            raise InputError(f"{store.root}: no unfinished run to resume")
        run = stopped[-1]
    if runs.state(run) == "running":
        raise InputError(f"run {run.id} is still running")
    here = {"store": store.root.url}
    settings = read_settings(None, recorded_values(run.settings), changes, here, flags=flags)
    listener.note(f"resuming run {run.id}")
    return launch(run.flow, settings, listener, force, run)


@contextmanager
def prefect_server(listener: Listener, port: int = 0, *, full: bool = False) -> Iterator[Server]:
    """Make sure of a server, and point Prefect at it."""
    with ExitStack() as held:
        lent = None if full else shared_server.on_offer()
        # Only Prefect can say whether a profile names a server, so this start may be for nothing.
        early = not (full or lent or "prefect" in sys.modules or os.environ.get("PREFECT_API_URL"))
        ready = held.enter_context(embedded_server()) if early else None
        from graphmill.flows import session

        if session.has_server():
            held.close()
            yield Server()
        elif lent:
            listener.note(f"using the Prefect server of `serve`, at {lent.removesuffix('/api')}")
            with shared_server.borrowed(lent, listener) as relay, session.using(relay):
                yield Server(lent=lent)
        else:
            listener.note("starting a Prefect server")
            ready = ready or held.enter_context(embedded_server(port, full=full))
            with session.using(ready()):
                yield Server(embedded=True)
