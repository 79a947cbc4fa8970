"""What the report shows of place."""

from collections.abc import Iterator
from dataclasses import replace

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection
from graphmill.tasks.runtime.results import findings_of, whole_section


def sections(placed: Output) -> Iterator[ReportSection]:
    comparison, *detail = findings_of(placed)
    yield whole_section(
        placed,
        "Where the embedding tables should live",
        shown=[replace(comparison, note="")],
        summary=f"Simulated. {comparison.note}",
        folded=detail,
        fold_title="Where the time goes",
        position=80,
    )
