"""The flow that runs every stage."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from graphmill.flows.execution import Execution, execute
from graphmill.flows.form import Changes, Recompute, takes_settings


@flow(name="graphmill-pipeline", validate_parameters=False, persist_result=False)
@takes_settings(but=["compare"])
def pipeline(*, changes: Changes = (), recompute: Recompute = (), **parameters: Any) -> State[Any]:
    """From a graph file to pattern counts, centralities, a classifier, a forecast and a report."""
    return execute("pipeline", parameters, changes, recompute, _every_stage)


def _every_stage(run: Execution) -> None:
    run.reach(run.main, run.settings.pipeline_stages())
