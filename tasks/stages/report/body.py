"""Join the per-vertex tables, draw the figures, and write the page."""

from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.report import FIGURES_FILE, REPORT_FILE, figures, page, sections
from graphmill.tasks.stages.report.degrees import degrees_of
from graphmill.tasks.stages.report.join import write_vertices


def run(context: Context) -> Result:
    columns = write_vertices(context)
    degrees = degrees_of(context)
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
        "columns": columns,
        "degrees": {
            each.kind: {"mean": each.mean, "median": each.median, "largest": each.largest}
            for each in degrees
        },
    }
    return Result(metrics)
