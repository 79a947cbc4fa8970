from collections.abc import Mapping

import pyarrow as pa

from graphmill.storage.outputs import Output
from graphmill.tasks import stages
from graphmill.tasks.context import Context
from graphmill.tasks.report import FIGURES_FILE, REPORT_FILE, page
from graphmill.tasks.stage import Result
from graphmill.tasks.tables import read_ids


def run(context: Context) -> Result:
    vertices = _joined(context.inputs)
    context.draft.write("vertices", vertices)
    sections = page.sections(context.inputs)
    graph = (context.settings.load.graph or "").rstrip("/").rpartition("/")[2]
    html = page.render(context.settings.report.title or graph, sections, context)
    figures = [
        {"title": figure.title, "note": figure.note, "image": figure.image}
        for section in sections
        for figure in (*section.charts, *section.diagrams)
    ]
    (context.draft.folder / FIGURES_FILE).write_json(figures)
    report = context.draft.attach(REPORT_FILE, html.encode())
    return Result({"report": report, "columns": vertices.column_names})


def _joined(inputs: Mapping[str, Output]) -> pa.Table:
    """Every per-vertex table is in index order, so joining is setting columns side by side."""
    joined = read_ids(inputs["load"])
    names = set(joined.column_names)
    for stage, output in inputs.items():
        for table_name, columns in stages.stage(stage).per_vertex.items():
            if table_name not in output.tables:
                continue
            table = output.read(table_name)
            for name in table.column_names:
                if name in names or (columns and name not in columns):
                    continue
                if name not in joined.column_names:
                    joined = joined.append_column(name, table[name])
    return joined
