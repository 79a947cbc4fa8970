"""The report's HTML."""

from collections.abc import Callable, Mapping, Sequence

from graphmill.storage.outputs import Output
from graphmill.tasks.data.pages import render_page
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Chart, Diagram, ReportSection, Table, rounded_duration
from graphmill.tasks.stages.report import changes
from graphmill.tasks.stages.report.cases import linked_cases


def render(
    title: str,
    sections: Sequence[ReportSection],
    image: Callable[[Chart | Diagram], str],
    context: Context,
) -> str:
    ranked = changes.ranker_output(context)
    cases, links = linked_cases(context, ranked) if ranked else ({}, {})
    if ranked and (previous := changes.replaced_list(context)) is not None:
        sections = changes.with_changes(sections, ranked.table("ranking"), previous)
    return render_page(
        "report.html.j2",
        "graphmill.tasks.stages.report",
        image=image,
        links=links,
        title=title,
        tiles={label: value for each in sections for label, value in each.tiles.items()},
        sections=sections,
        run=[_times(context.inputs), *_left_out(context.skipped)],
        cases=cases,
    )


def _times(inputs: Mapping[str, Output]) -> Table:
    rows = []
    for stage, output in inputs.items():
        seconds, device = output.manifest["seconds"], output.manifest["device"]
        kernel = rounded_duration(seconds["kernel"]) if seconds.get("kernel") else None
        created = output.manifest["created"][:16].replace("T", " ")
        rows.append([stage, rounded_duration(seconds["total"]), kernel, device, created])
    columns = ["stage", "time", "in kernels", "device", "computed (UTC)"]
    note = "Measured when each output was computed, which may have been in an earlier run."
    return Table("The time that each stage took", columns, rows, note)


def _left_out(skipped: Mapping[str, str]) -> list[Table]:
    return [Table("Stages left out", ["stage", "why"], list(skipped.items()))] if skipped else []
