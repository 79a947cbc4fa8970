"""What the report shows of approximate."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, percent
from graphmill.tasks.runtime.results import whole_section


def sections(parts: Output) -> Iterator[ReportSection]:
    name, rows = parts.metrics["approximation"], parts.metrics["rows_ratio"]
    if parts.metrics["parts"] > 1:
        summary = f"The {name} approximation stands in for them with {percent(rows - 1)} more rows."
        if name == "none":
            summary = "The model does not see those edges."
        yield whole_section(parts, "", anchor="partition", summary=summary, position=51)
    elif parts.manifest["warnings"]:
        yield whole_section(parts, "The model's features", shown=(), position=51)
