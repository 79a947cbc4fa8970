"""What the report shows of predict."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.data.ranker import report
from graphmill.tasks.data.recommender import report as recommender_report
from graphmill.tasks.runtime.findings import ReportSection
from graphmill.tasks.runtime.results import whole_section


def sections(predicted: Output) -> Iterator[ReportSection]:
    if "recommendations" in predicted.tables:
        yield from recommender_report.sections(predicted)
    elif "reasons" in predicted.tables:
        yield from report.sections(predicted)
    else:
        yield whole_section(predicted, "Predictions", position=10)
