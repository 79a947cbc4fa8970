"""What the report shows of embeddings."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.data.recommender.report import training_sections
from graphmill.tasks.runtime.findings import ReportSection
from graphmill.tasks.runtime.results import findings_of, whole_section


def sections(learnt: Output) -> Iterator[ReportSection]:
    summary = "The table “embeddings” has a vector for every vertex. Compare two by their product."
    yield whole_section(learnt, "Embeddings", shown=findings_of(learnt)[:1], summary=summary)
    yield from training_sections(learnt)
