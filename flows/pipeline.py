"""The flow that runs every stage."""

from typing import Annotated, Any

from prefect import flow
from prefect.states import State
from pydantic import Field, WithJsonSchema

from graphmill.configs.settings import Settings
from graphmill.flows.execution import Execution, settings_of
from graphmill.flows.form import takes_settings
from graphmill.tasks import stages

Force = Annotated[
    list[str] | None,
    WithJsonSchema({"type": "array", "items": {"type": "string", "enum": list(stages.NAMES)}}),
    Field(title="Recompute", description="Stages to run even if the store has their output."),
]


@flow(name="graphmill-pipeline", validate_parameters=False, persist_result=False)
@takes_settings(Settings)
def pipeline(*, force: Force = None, **parameters: Any) -> State[Any]:
    """From a graph file to pattern counts, centralities, a classifier, a forecast and a report."""
    with Execution("pipeline", settings_of(Settings, parameters), force or ()).attempt() as run:
        run.reach(run.main, stages.NAMES)
        return run.finish()
