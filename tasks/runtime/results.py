"""How a stage or a run ended."""

from __future__ import annotations

import reprlib
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import RunFailed
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import Finding, ReportSection, Table, decode, to_html

if TYPE_CHECKING:
    import pyarrow as pa

    from graphmill.configs.load import LoadSettings
    from graphmill.tasks.runtime.compare import Comparison

FINDINGS_FILE = "findings.json"


def findings_of(output: Output) -> list[Finding]:
    return [decode(stored) for stored in (output.folder / FINDINGS_FILE).read_json()]


def whole_section(output: Output, heading: str, **fields: Any) -> ReportSection:
    """A section of the report with all of a stage's findings and warnings; `fields` override."""
    whole = ReportSection(
        output.stage, heading, findings_of(output), "", output.manifest["warnings"]
    )
    return replace(whole, **fields)


@dataclass(frozen=True)
class Origin:
    """The graph that a result is about: where it is stored, and how it was loaded."""

    store: str
    key: str
    settings: LoadSettings


@dataclass(frozen=True, repr=False)
class StageResult:
    """A stage's output. Given as the graph of another call, it stands for the graph it is about."""

    output: Output
    # Whether the output was in the store already.
    cached: bool
    origin: Origin | None = field(default=None, compare=False)

    @property
    def stage(self) -> str:
        return self.output.stage

    @property
    def key(self) -> str:
        return self.output.key

    @property
    def metrics(self) -> dict[str, Any]:
        return self.output.metrics

    @property
    def seconds(self) -> dict[str, float]:
        return dict(self.output.manifest["seconds"])

    @property
    def warnings(self) -> list[str]:
        return list(self.output.manifest["warnings"])

    @property
    def outputs(self) -> dict[str, str]:
        """Each table's path."""
        return {name: place.url for name, place in self.output.tables.items()}

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Read one of `outputs`. Raises a KeyError that lists them if there is no such table."""
        return self.output.read(name, columns)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "stage": self.stage,
            "key": self.key,
            "cached": self.cached,
            "device": self.output.manifest["device"],
            "seconds": self.seconds,
            "metrics": self.metrics,
            "outputs": self.outputs,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name}={reprlib.repr(v)}" for name, v in self.metrics.items())
        shown = textwrap.shorten(metrics, 100, placeholder=" …")
        return f"<StageResult {self.stage} {self.key}: {shown}; tables: {', '.join(self.outputs)}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        tables = [each for each in findings_of(self.output) if isinstance(each, Table)]
        files = Table(f"Tables of {self.stage}", ["name", "path"], list(self.outputs.items()))
        return "".join(map(to_html, [*(table for table in tables if table.headline), files]))


@dataclass(frozen=True)
class Skipped:
    """A stage that had nothing to do."""

    stage: str
    reason: str


Outcome = StageResult | Skipped


@dataclass(frozen=True, repr=False)
class RunResult:
    """How a whole run ended."""

    run: str
    stages: dict[str, StageResult]
    # Why each stage that had nothing to do was left out.
    skipped: dict[str, str]
    # The compare flow's table.
    comparison: Comparison | None = None
    failure: RunFailed | None = None

    @property
    def state(self) -> str:
        return "failed" if self.failure else "completed"

    @property
    def report(self) -> str | None:
        """The path of the HTML report."""
        return str(self.stages["report"].metrics["report"]) if "report" in self.stages else None

    @property
    def vertices(self) -> str | None:
        """The path of the table that joins every per-vertex result."""
        return self.stages["report"].outputs["vertices"] if "report" in self.stages else None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        summary: dict[str, Any] = {
            "run": self.run,
            "state": self.state,
            "report": self.report,
            "vertices": self.vertices,
            "stages": {name: result.summary() for name, result in self.stages.items()},
            "skipped": self.skipped,
        }
        if self.comparison:
            summary["comparison"] = self.comparison.rows
        return summary | ({"message": str(self.failure)} if self.failure else {})

    def __repr__(self) -> str:
        return f"<RunResult {self.run}: {self.state}; stages: {', '.join(self.stages)}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        rows = [(name, "reused" if s.cached else "computed") for name, s in self.stages.items()]
        rows += [(name, f"skipped: {reason}") for name, reason in self.skipped.items()]
        note = f"The report is {self.report}" if self.report else ""
        stages = Table(f"Run {self.run}: {self.state}", ["stage", "outcome"], rows, note)
        return to_html(stages) + (to_html(self.comparison.summary()) if self.comparison else "")
