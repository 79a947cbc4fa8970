"""Join the per-vertex tables, draw the figures, and write the page."""

import pyarrow as pa

from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.report import FIGURES_FILE, REPORT_FILE, figures, page, sections
from graphmill.tasks.stages.report.degrees import degrees_of


def run(context: Context) -> Result:
    vertices = _joined(context)
    context.draft.write("vertices", vertices)
    degrees = degrees_of(context.graph)
    parts = sections.arrange(context.inputs, degrees)
    findings = [found for part in parts for found in (*part.shown, *part.folded)]
    drawn = [found for found in findings if not isinstance(found, Table)]
    images = {id(found): figures.image(found) for found in drawn}
    (context.draft.folder / FIGURES_FILE).write_json(
        [{"title": found.title, "note": found.note, "image": images[id(found)]} for found in drawn]
    )
    graph = context.settings.load.graph_name.rstrip("/").rpartition("/")[2]
    title = context.settings.report.title or graph
    html = page.render(title, parts, lambda found: images[id(found)], context)
    metrics = {
        "report": context.draft.attach(REPORT_FILE, html.encode()),
        "columns": vertices.column_names,
        "degrees": {
            each.kind: {"mean": each.mean, "median": each.median, "largest": each.largest}
            for each in degrees
        },
    }
    return Result(metrics)


def _joined(context: Context) -> pa.Table:
    """Every per-vertex table is in index order, so joining is setting columns side by side."""
    joined = context.graph.ids()
    for stage, output in context.inputs.items():
        for name in registry.stages()[stage].per_vertex:
            table = output.read(name) if name in output.tables else pa.table({})
            for column in table.column_names:
                if column not in ("id", "side"):
                    # A name that an earlier stage has taken gets this stage's before it.
                    title = f"{stage}_{column}" if column in joined.column_names else column
                    joined = joined.append_column(title, table[column])
    return joined
