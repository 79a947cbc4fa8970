"""What the report shows of traverse."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection
from graphmill.tasks.runtime.results import whole_section


def sections(traversed: Output) -> Iterator[ReportSection]:
    yield whole_section(traversed, "Vertices that stand out", position=20)
