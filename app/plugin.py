"""All that a stage in another package needs to import. See docs/writing-a-stage.md."""

from graphmill.configs.base import StageSection, option
from graphmill.configs.errors import InputError
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context, Request
from graphmill.tasks.runtime.findings import Chart, Diagram, ReportSection, Table
from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.results import findings_of, whole_section
from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Result, Stage

__all__ = [
    "GRAPH",
    "Chart",
    "Context",
    "Diagram",
    "FeatureOffer",
    "GpuWork",
    "InputError",
    "ReportSection",
    "Request",
    "Result",
    "Stage",
    "StageSection",
    "StoredGraph",
    "Table",
    "findings_of",
    "option",
    "whole_section",
]
