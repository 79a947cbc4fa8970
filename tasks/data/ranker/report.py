"""The report's section for a model of rank's, in training or on a later graph."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, counted, percent
from graphmill.tasks.runtime.results import whole_section

MODELS = {"trees": "boosted trees", "sage": "GraphSAGE", "blend": "a blend of trees and GraphSAGE"}


def sections(ranked: Output) -> Iterator[ReportSection]:
    found, tiles = ranked.metrics, {}
    text = (
        f"{counted(found['ranked'], 'vertex is', 'vertices are')} ranked for "
        f"“{found['positive']}” by {MODELS[found['model']]}."
    )
    if (precision := found.get("test_average_precision")) is not None:
        tiles["test average precision"] = percent(precision)
        text += f" On the test split the average precision is {percent(precision)}"
        if found["own_columns"]:
            text += f", where your own columns give {percent(found['baseline_average_precision'])}"
        joint = "and" if found["own_columns"] else "where"
        text += f", {joint} chance gives about {percent(found['test_positive_share'])}."
    # The list is what the reader came for, so it goes before the graph's own section.
    yield whole_section(ranked, "The ranked list", summary=text, tiles=tiles, position=-10)
