"""The report stage: one HTML file, and one table that joins every per-vertex result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import EVERYTHING, Reads, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan

REPORT_FILE = "report.html"
FIGURES_FILE = "figures.json"


def _reads(plan: Plan) -> Reads:
    names = plan.settings.pipeline_stages()
    return dict.fromkeys(names[: names.index("report")], EVERYTHING)


def _also_hashed(request: Request) -> dict[str, Any]:
    hashed: dict[str, Any] = {"graph": request.settings.load.graph_name, "skipped": request.skipped}
    if request.settings.output:
        from graphmill.tasks.runtime.previous import fingerprint
        from graphmill.tasks.stages.report.changes import replaced_list

        if (previous := replaced_list(request)) is not None:
            hashed["previous"] = fingerprint(previous)
    return hashed


STAGE = Stage(
    name="report",
    summary="Write the report and the joined per-vertex table.",
    settings="graphmill.configs.report:ReportSettings",
    body="graphmill.tasks.stages.report.body:run",
    version=5,
    reads=_reads,
    required=("load",),
    after=("place",),
    opt_in=False,
    also_hashed=_also_hashed,
    form=("title",),
    exported=("vertices", REPORT_FILE),
)
