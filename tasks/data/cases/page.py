"""What a case's page holds, whether it stands alone or is part of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from graphmill.tasks.data.cases import drawing, findings
from graphmill.tasks.data.cases.case import Case
from graphmill.tasks.data.cases.drawing import Drawing
from graphmill.tasks.runtime.findings import Table, cell_text


@dataclass(frozen=True)
class CasePage:
    title: str
    tiles: dict[str, str]
    summary: str
    warnings: Sequence[str]
    tables: list[Table]
    neighbourhood: Drawing
    legend: str
    ring: Drawing | None

    @classmethod
    def of(cls, case: Case, warnings: Sequence[str] = ()) -> Self:
        tiles = {}
        if case.rank is not None:
            tiles = {"rank": cell_text(case.rank), "score": f"{case.score:.3g}"}
        for direction, name in findings.neighbour_words(case.ranking.graph).items():
            if rows := case.direct[direction]:
                tiles[name.lower()] = cell_text(len(rows))
        if case.ring:
            tiles["in its ring"] = cell_text(len(case.ring.members))
        legend = ""
        if case.neighbours["amount"].null_count < len(case.neighbours):
            legend = "Under an id are the amount and, if it is ranked, its score."
        return cls(
            findings.title(case),
            tiles,
            findings.summary(case),
            warnings,
            list(findings.tables(case)),
            drawing.neighbourhood(case),
            legend,
            drawing.ring(case),
        )
