"""The report's sections for a model of rank's, in training or on a later graph."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import (
    Finding,
    ReportSection,
    Table,
    cell_text,
    counted,
    percent,
)
from graphmill.tasks.runtime.results import findings_of, whole_section

MODELS = {"trees": "boosted trees", "sage": "GraphSAGE", "blend": "a blend of trees and GraphSAGE"}


def sections(ranked: Output) -> Iterator[ReportSection]:
    """What to act on comes first, before the graph's own section."""
    found, by_topic = ranked.metrics, defaultdict[str, list[Finding]](list)
    for finding in findings_of(ranked):
        by_topic[finding.topic].append(finding)
    yield whole_section(
        ranked,
        "New suspects",
        anchor="suspects",
        summary=f"{counted(found['ranked'], 'vertex is', 'vertices are')} ranked for "
        f"“{found['positive']}”. Each id below links to its case.",
        shown=[_brief(each) for each in by_topic["suspects"] if isinstance(each, Table)],
        folded=by_topic["top"],
        fold_title="The top of the list, with the known positives",
        position=-30,
    )
    rings, summary = found["rings"], "No dense group stands out among the high scorers."
    if rings:
        summary = (
            f"The high scorers form {counted(rings, 'ring')}: small groups that deal with each "
            "other, or with the same few counterparties. A member's case shows its ring."
        )
    yield ReportSection(
        "rings",
        "Rings",
        by_topic["rings"],
        summary,
        tiles={"ring" if rings == 1 else "rings": cell_text(rings)},
        position=-20,
    )
    yield _model_section(ranked, by_topic[""])


def _brief(suspects: Table) -> Table:
    """A line each leaves room for the rings below. The cases have the other reasons."""
    columns = ["rank", "id", "score", "ring", "first reason"]
    places = [suspects.columns.index(name) for name in columns]
    return replace(
        suspects, columns=columns, rows=[[row[at] for at in places] for row in suspects.rows]
    )


def _model_section(ranked: Output, shown: list[Finding]) -> ReportSection:
    found, tiles = ranked.metrics, {}
    text = f"The list is ranked by {MODELS[found['model']]}."
    if (precision := found.get("test_average_precision")) is not None:
        tiles["test average precision"] = percent(precision)
        text += f" On the test split the average precision is {percent(precision)}"
        if found["own_columns"]:
            text += f", where your own columns give {percent(found['baseline_average_precision'])}"
        joint = "and" if found["own_columns"] else "where"
        text += f", {joint} chance gives about {percent(found['test_positive_share'])}."
    return ReportSection(ranked.stage, "The ranked list", shown, text, tiles=tiles, position=-10)
