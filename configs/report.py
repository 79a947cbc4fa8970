"""Settings of the report stage."""

from graphmill.configs.base import StageSection, option


class ReportSettings(StageSection):
    title: str | None = option(None, "The report's heading. Default: the graph's file name.")
