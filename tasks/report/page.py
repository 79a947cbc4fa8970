"""The report's HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata, resources

import jinja2

from graphmill.storage.outputs import Output
from graphmill.tasks.context import Request
from graphmill.tasks.findings import Chart, Diagram, Table, cell_text, numeric_columns
from graphmill.tasks.outcome import findings_of
from graphmill.tasks.report import figures

# Findings first, then what they cost.
_HEADINGS = {
    "load": "The graph",
    "traverse": "Vertices that stand out",
    "mine": "Patterns",
    "train": "The classifier",
    "partition": "Partitioning",
    "approximate": "What each part keeps of the others",
    "allreduce": "Network forecast",
    "place": "Where the tables should live",
}


@dataclass(frozen=True)
class Picture:
    title: str
    note: str
    image: str


@dataclass(frozen=True)
class Section:
    stage: str
    heading: str
    warnings: Sequence[str]
    tables: Sequence[Table]
    charts: Sequence[Picture]
    diagrams: Sequence[Picture]


def sections(inputs: Mapping[str, Output]) -> list[Section]:
    return [_section(inputs[stage]) for stage in _HEADINGS if stage in inputs]


def render(title: str, parts: Sequence[Section], request: Request) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": cell_text, "numeric_columns": numeric_columns}
    template = resources.files(__package__).joinpath("report.html.j2").read_text("utf-8")
    return environment.from_string(template).render(
        title=title,
        tiles=_tiles(request.inputs),
        sections=parts,
        skipped=request.skipped,
        times=_times(request.inputs),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=metadata.version("graphmill"),
    )


def _section(output: Output) -> Section:
    found = findings_of(output)

    def pictures(kind: type[Chart] | type[Diagram]) -> list[Picture]:
        return [Picture(f.title, f.note, figures.image(f)) for f in found if isinstance(f, kind)]

    return Section(
        output.stage,
        _HEADINGS[output.stage],
        output.manifest["warnings"],
        [finding for finding in found if isinstance(finding, Table)],
        pictures(Chart),
        pictures(Diagram),
    )


def _tiles(inputs: Mapping[str, Output]) -> dict[str, str]:
    metrics = {stage: output.metrics for stage, output in inputs.items()}
    tiles = {name: cell_text(metrics["load"][name]) for name in ("vertices", "edges")}
    for pattern, count in list(metrics.get("mine", {}).get("counts", {}).items())[:2]:
        tiles[f"{pattern} matches"] = cell_text(count)
    for stage, metric, label in (
        ("train", "test_accuracy", "test accuracy"),
        ("partition", "edge_cut", "of edges cut"),
    ):
        if (share := metrics.get(stage, {}).get(metric)) is not None:
            tiles[label] = f"{share:.1%}"
    return tiles


def _times(inputs: Mapping[str, Output]) -> Table:
    rows = [
        [
            stage,
            output.manifest["device"],
            output.manifest["created"][:16].replace("T", " "),
            output.manifest["seconds"].get("kernel"),
            output.manifest["seconds"]["total"],
        ]
        for stage, output in inputs.items()
    ]
    columns = ["stage", "device", "computed (UTC)", "kernel seconds", "total seconds"]
    return Table("Stages", columns, rows, "Measured when each output was computed.")
