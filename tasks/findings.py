"""What a stage has to show, as data. The terminal, the report and Prefect each draw it their way.

Every string here is plain text, and may come from the user's files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """A few rows: at most 50 or so. Numbers are formatted when drawn, so give ids as strings."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    # False keeps a table out of the terminal.
    headline: bool = True


@dataclass(frozen=True)
class Chart:
    """Lines or bars. A series is its name, then its x and its y values."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[Sequence[float] | Sequence[str], Sequence[float]]]
    note: str = ""
    kind: Literal["line", "bar", "scatter"] = "line"
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Diagram:
    """A small graph, on a circle unless `positions` are given. Repeated edges draw thicker."""

    title: str
    labels: Sequence[str]
    edges: Sequence[tuple[int, int]]
    note: str = ""
    positions: Sequence[tuple[float, float]] | None = None
    # Vertices to draw in the second colour.
    marked: Sequence[int] = ()


Finding = Table | Chart | Diagram

_KINDS: dict[str, type[Finding]] = {"table": Table, "chart": Chart, "diagram": Diagram}


def encode(finding: Finding) -> dict[str, Any]:
    return {"type": type(finding).__name__.lower(), **asdict(finding)}


def decode(stored: Mapping[str, Any]) -> Finding:
    fields = dict(stored)
    return _KINDS[fields.pop("type")](**fields)


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return cell


def numeric_columns(table: Table) -> list[bool]:
    """Which columns to align on the right."""
    return [
        not any(isinstance(row[column], str) for row in table.rows)
        for column in range(len(table.columns))
    ]
