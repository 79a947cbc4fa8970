"""How a stage ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from graphmill.storage.outputs import Output
from graphmill.tasks import findings

if TYPE_CHECKING:
    import pyarrow as pa

FINDINGS_FILE = "findings.json"


def findings_of(output: Output) -> list[findings.Finding]:
    return [findings.decode(stored) for stored in (output.folder / FINDINGS_FILE).read_json()]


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
