"""The Dask cluster that the stages of a user's flow share."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from graphmill.configs.cluster import ClusterSettings
from graphmill.storage.files import Location
from graphmill.tasks.cluster.cluster import Cluster

# Clusters between stages, by flow run. A stage takes its cluster out while it uses it.
_idle: dict[tuple[UUID, ClusterSettings, Location], Cluster] = {}
# A stage uses every core, and keeps its graph in module-level caches, so stages take turns.
_turn = threading.RLock()


@contextmanager
def flow_cluster(settings: ClusterSettings, store: Location) -> Iterator[Cluster]:
    """The cluster for one task. Local workers stay up until the flow ends."""
    context = FlowRunContext.get()
    with ExitStack() as held:
        if worker := _dask_worker():
            held.enter_context(_seceded(worker))
        if address := worker.scheduler.address if worker else _task_runners_scheduler(context):
            settings = settings.model_copy(update={"scheduler": settings.scheduler or address})
        held.enter_context(_turn)
        if worker or not (context and context.flow and context.flow_run):
            yield held.enter_context(Cluster(settings, store))
            return
        flow = context.flow
        # Prefect tells a task nothing of its flow's end, except through the flow's hooks.
        for hooks in (flow.on_completion_hooks, flow.on_failure_hooks, flow.on_crashed_hooks):
            if _close_clusters not in hooks:
                hooks.append(_close_clusters)
        key = (context.flow_run.id, settings, store)
        cluster = _idle.pop(key, None) or Cluster(settings, store)
        # After an error its workers may be gone or busy, so it is closed, and starts afresh.
        with ExitStack() as on_error:
            yield on_error.enter_context(cluster)
            on_error.pop_all()
        _idle[key] = cluster
        # A submitted stage may outlast its flow, whose hooks have then run already.
        if (state := context.flow_run.state) and state.is_final():
            _close_clusters(flow, context.flow_run, state)


def _close_clusters(flow: object, flow_run: FlowRun, state: object) -> None:
    for key in list(_idle):
        if key[0] == flow_run.id and (cluster := _idle.pop(key, None)):
            cluster.close()


def _task_runners_scheduler(context: FlowRunContext | None) -> str | None:
    """The address of the flow's own cluster, if it runs under prefect-dask."""
    prefect_dask = sys.modules.get("prefect_dask")
    runner: Any = context and context.task_runner
    if prefect_dask and isinstance(runner, prefect_dask.DaskTaskRunner):
        return str(runner.client.scheduler.address)
    return None


def _dask_worker() -> Any:
    """The worker that is running this task, if prefect-dask submitted it to one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


@contextmanager
def _seceded(worker: object) -> Iterator[None]:
    """Give the worker's thread back while we wait for the stage's own Dask tasks."""
    from distributed import rejoin, secede

    # The task that gets the thread would inherit our context, and so our Prefect client.
    # `secede` needs only the variable that holds the worker.
    bare = Context()
    for variable, value in copy_context().items():
        if value is worker:
            bare.run(variable.set, value)
    bare.run(secede)
    try:
        yield
    finally:
        rejoin()
