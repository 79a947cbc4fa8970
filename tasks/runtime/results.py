"""How a stage or a run ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import RunFailed
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import Finding, decode

if TYPE_CHECKING:
    import pyarrow as pa

    from graphmill.tasks.runtime.compare import Comparison

FINDINGS_FILE = "findings.json"


def findings_of(output: Output) -> list[Finding]:
    return [decode(stored) for stored in (output.folder / FINDINGS_FILE).read_json()]


@dataclass(frozen=True)
class StageResult:
    """A stage's output, newly made or reused."""

    output: Output
    cached: bool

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
        return f"StageResult({self.stage}, metrics={self.metrics}, tables={list(self.outputs)})"


@dataclass(frozen=True)
class Skipped:
    """A stage that had nothing to do."""

    stage: str
    reason: str


Outcome = StageResult | Skipped


@dataclass(frozen=True)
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
