"""The report stage: one HTML file, and one table that joins every per-vertex result."""

from graphmill.tasks.runtime.registry import NAMES, in_pipeline
from graphmill.tasks.runtime.stage import EVERYTHING, Stage

REPORT_FILE = "report.html"
FIGURES_FILE = "figures.json"

_EARLIER = NAMES[: NAMES.index("report")]

STAGE = Stage(
    name="report",
    summary="Write the report and the joined per-vertex table.",
    version=2,
    reads=lambda settings: dict.fromkeys(in_pipeline(settings)[:-1], EVERYTHING),
    optional=_EARLIER[1:],
    also_hashed=lambda request: {"graph": request.settings.load.graph, "skipped": request.skipped},
    exported=("vertices", REPORT_FILE),
)
