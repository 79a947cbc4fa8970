"""The report's HTML."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata, resources

import jinja2

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.context import Request
from graphmill.tasks.runtime.findings import (
    Chart,
    Diagram,
    Finding,
    ReportSection,
    Table,
    numeric_columns,
    printable,
    rounded_duration,
    text_rows,
)


def render(
    title: str,
    sections: Sequence[ReportSection],
    image: Callable[[Chart | Diagram], str],
    request: Request,
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "image": image,
        "of_kind": _of_kind,
        "text_rows": text_rows,
        "numeric_columns": numeric_columns,
    }
    template = resources.files(__package__).joinpath("report.html.j2").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        tiles={label: value for each in sections for label, value in each.tiles.items()},
        sections=sections,
        run=[_times(request.inputs), *_left_out(request.skipped)],
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=metadata.version("graphmill"),
    )
    return printable(page)


def _of_kind(findings: Sequence[Finding], kind: str) -> list[Finding]:
    return [found for found in findings if type(found).__name__ == kind]


def _times(inputs: Mapping[str, Output]) -> Table:
    rows = [
        [
            stage,
            rounded_duration(output.manifest["seconds"]["total"]),
            rounded_duration(kernel)
            if (kernel := output.manifest["seconds"].get("kernel"))
            else None,
            output.manifest["device"],
            output.manifest["created"][:16].replace("T", " "),
        ]
        for stage, output in inputs.items()
    ]
    columns = ["stage", "time", "in kernels", "device", "computed (UTC)"]
    note = "Measured when each output was computed, which may have been in an earlier run."
    return Table("The time that each stage took", columns, rows, note)


def _left_out(skipped: Mapping[str, str]) -> list[Table]:
    return [Table("Stages left out", ["stage", "why"], list(skipped.items()))] if skipped else []
