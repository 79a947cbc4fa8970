"""The flow that trains one graph under each approximation, beside a single part."""

from typing import Any

import pyarrow.parquet as pq
from prefect import flow
from prefect.client.schemas.objects import State

from graphmill.configs.errors import InputError
from graphmill.flows import artifacts
from graphmill.flows.execution import Execution, settings_of
from graphmill.flows.form import Changes, Recompute, takes_settings
from graphmill.storage.files import Location
from graphmill.storage.spreadsheets import write_csv
from graphmill.tasks.compare import tabulate, variants
from graphmill.tasks.outcome import Skipped


@flow(name="graphmill-compare", validate_parameters=False, persist_result=False)
@takes_settings(but=["predict", "allreduce", "place", "report"])
def compare(*, changes: Changes = (), recompute: Recompute = (), **parameters: Any) -> State[Any]:
    """Tabulate what each approximation costs and gives: accuracy, epochs, rows and bytes."""
    settings = settings_of(parameters, changes).changed("predict", model_file=None)
    with Execution("compare", settings, recompute).attempt() as run:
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
                return run.finish()
            trained[variant] = outcome.output
        comparison = tabulate(trained)
        artifacts.publish_findings("comparison", comparison.findings())
        if settings.output:
            folder, table = Location.of(settings.output), comparison.table()
            with (folder / "comparison.parquet").replacing() as file:
                pq.write_table(table, file)
            if settings.csv:
                with (folder / "comparison.csv").replacing() as file:
                    write_csv(file, table.schema, [table])
        return run.finish(comparison)
