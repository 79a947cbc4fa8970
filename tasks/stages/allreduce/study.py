"""The state that the stage's modules share: its inputs, and the times and findings so far."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.configs import units
from graphmill.configs.allreduce import AllreduceSettings
from graphmill.engines.collectives.forecast import TrainingStep
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Chart, Finding, Unit, series

DEFAULT_BYTES = 64 << 20
CHART_SIZES = tuple(1 << power for power in range(10, 31, 2))
AXIS_UNITS: dict[str, Unit] = {"bytes": "bytes", "seconds": "seconds", "efficiency": "share"}
MEASURED = "measured"
BASES = {"lower-bound": "bound", "calibrated": "interpolated from measurements"}


class Time(NamedTuple):
    network: str
    collective: str
    ranks: int | None
    aggregators: int | None
    bytes: int
    algorithm: str
    seconds: float

    @property
    def basis(self) -> str:
        return BASES.get(self.algorithm, "simulated")


@dataclass
class Study:
    context: Context
    ranks: int
    step: TrainingStep | None
    """Training's step, as it was recorded."""
    times: list[Time] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> AllreduceSettings:
        return self.context.settings.allreduce

    @property
    def bandwidth(self) -> float:
        return units.rate(self.settings.bandwidth)

    @property
    def latency(self) -> float:
        return units.duration(self.settings.latency)

    def messages(
        self, ranks: int, otherwise: Sequence[int] = (DEFAULT_BYTES,)
    ) -> dict[str, list[int]]:
        """The sizes to time for each collective: those given, else those that training sent."""
        collective, sizes = self.settings.collective, self.settings.bytes
        if sizes:
            return {collective: sorted({units.size(text) for text in sizes})}
        sent: dict[str, set[int]] = {}
        for call in self.step.scaled_to(ranks).calls if self.step else ():
            if collective in ("allreduce", call.collective):
                sent.setdefault(call.collective, set()).add(round(call.size))
        return {name: sorted(each) for name, each in sent.items()} or {collective: [*otherwise]}

    def write(self, name: str, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> None:
        columns = [*zip(*rows, strict=True)] or [()] * len(schema)
        self.context.draft.write(name, pa.table(columns, schema=schema))


def size_chart(title: str, times: Mapping[int, Mapping[str, float]], note: str = "") -> Chart:
    """Simulated seconds by size and algorithm. The bound ignores latency, so it is left out."""
    points = (
        (algorithm, size, seconds)
        for size in sorted(times)
        for algorithm, seconds in times[size].items()
        if algorithm != "lower-bound"
    )
    title = f"Time against message size: {title} (simulated)"
    return Chart(
        title, "bytes", "seconds", series(points), note, log_x=True, log_y=True, units=AXIS_UNITS
    )
