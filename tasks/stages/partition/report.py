"""What the report shows of partition."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, percent
from graphmill.tasks.runtime.results import whole_section


def sections(partition: Output) -> Iterator[ReportSection]:
    parts, cut = partition.metrics["parts"], percent(partition.metrics["edge_cut"])
    if parts > 1:
        summary = f"Splitting the graph into {parts:,} parts cuts {cut} of the edges."
        tiles = {"of edges cut": cut}
        yield whole_section(
            partition, "What partitioning cost", summary=summary, tiles=tiles, position=50
        )
