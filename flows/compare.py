"""The flow that trains one graph under each approximation, beside a single part."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from graphmill.configs.errors import InputError
from graphmill.flows import artifacts
from graphmill.flows.execution import Execution, execute
from graphmill.flows.form import Changes, Recompute, takes_settings
from graphmill.tasks.runtime.compare import Comparison, tabulate, variants
from graphmill.tasks.runtime.results import Skipped


@flow(name="graphmill-compare", validate_parameters=False, persist_result=False)
@takes_settings(but=["predict", "allreduce", "place", "report"])
def compare(*, changes: Changes = (), recompute: Recompute = (), **parameters: Any) -> State[Any]:
    """Tabulate what each approximation costs and gives: accuracy, epochs, rows and bytes."""
    return execute("compare", parameters, changes, recompute, _train_variants)


def _train_variants(run: Execution) -> Comparison | None:
    settings = run.settings
    run.reach(run.main, [])
    trained = {}
    for variant, its_settings in variants(settings, settings.compare).items():
        seed = f", seed {variant.seed}" if settings.compare.seeds > 1 else ""
        branch = run.branch(variant.label + seed, its_settings)
        run.reach(branch, ["train"])
        outcome = branch.runner.outcomes.get("train")
        if isinstance(outcome, Skipped):
            run.fail("compare", InputError(outcome.reason))
        if outcome is None or isinstance(outcome, Skipped):
            return None
        trained[variant] = outcome.output
    comparison = tabulate(trained)
    with artifacts.best_effort("comparison", run.listener()):
        artifacts.publish_findings("comparison", comparison.findings())
    return comparison
