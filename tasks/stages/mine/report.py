"""What the report shows of mine."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import (
    ReportSection,
    cell_text,
)
from graphmill.tasks.runtime.results import whole_section

_TILES = 2


def sections(mined: Output) -> Iterator[ReportSection]:
    counts = list(mined.metrics.get("counts", {}).items())[:_TILES]
    tiles = {f"{pattern} matches": cell_text(count) for pattern, count in counts}
    yield whole_section(mined, "Patterns", tiles=tiles, position=30)
