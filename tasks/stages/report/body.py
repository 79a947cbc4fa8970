from collections.abc import Mapping

import pyarrow as pa

from graphmill.storage.outputs import Output
from graphmill.tasks.data.graph import read_ids
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.report import FIGURES_FILE, REPORT_FILE, figures, page, sections
from graphmill.tasks.stages.report.degrees import degrees_of


def run(context: Context) -> Result:
    vertices = _joined(context.inputs)
    context.draft.write("vertices", vertices)
    degrees = degrees_of(context.inputs["load"])
    parts = list(sections.arrange(context.inputs, degrees))
    drawn = [found for part in parts for found in part.findings if not isinstance(found, Table)]
    images = {id(found): figures.image(found) for found in drawn}
    (context.draft.folder / FIGURES_FILE).write_json(
        [{"title": found.title, "note": found.note, "image": images[id(found)]} for found in drawn]
    )
    graph = (context.settings.load.graph or "").rstrip("/").rpartition("/")[2]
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


def _joined(inputs: Mapping[str, Output]) -> pa.Table:
    """Every per-vertex table is in index order, so joining is setting columns side by side."""
    joined = read_ids(inputs["load"])
    for stage, output in inputs.items():
        for table_name, columns in registry.stage(stage).per_vertex.items():
            if table_name not in output.tables:
                continue
            table = output.read(table_name)
            for name in table.column_names:
                if name not in joined.column_names and (name in columns or not columns):
                    joined = joined.append_column(name, table[name])
    return joined
