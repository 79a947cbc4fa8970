"""What a stage has to show, as data. The terminal, the report and Prefect each draw it their way.

Every string here is plain text, and may come from the user's files. Numbers stay numbers: the
name of their column or axis says when they are seconds, bytes or a share, as `formatter` lists.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from graphmill.configs import units

Cell = str | int | float | None

_QUANTITY = re.compile(r"[\d,.]+(%| [mµn]?s| [kKMGTP]?i?B| k?W)")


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


def percent(share: float) -> str:
    """To a tenth of a point, or finer where that would turn a few into none or most into all."""
    gap = min(abs(share), abs(1 - share)) * 100
    return f"{share:.{1 if gap >= 0.1 or gap < 1e-9 else 1 - math.floor(math.log10(gap))}%}"


_FORMATTERS: dict[str, Callable[[float], str]] = {
    r"(.* )?seconds": units.show_duration,
    r"bytes( .*)?": units.show_size,
    r"share( of .*)?|(.* )?(accuracy|precision)|recall|F1|efficiency": percent,
}


def formatter(name: str) -> Callable[[float], str] | None:
    """How to write the numbers of a column or an axis, if its name implies a unit."""
    return next((show for names, show in _FORMATTERS.items() if re.fullmatch(names, name)), None)


def text_rows(table: Table) -> list[list[str]]:
    """Every cell as text, in its column's unit."""
    columns = [
        _column_text(name, [row[at] for row in table.rows]) for at, name in enumerate(table.columns)
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _column_text(name: str, cells: Sequence[Cell]) -> list[str]:
    cells = [None if isinstance(c, float) and not math.isfinite(c) else c for c in cells]
    if show := formatter(name):
        return [show(c) if isinstance(c, int | float) else cell_text(c) for c in cells]
    # Equal decimals line up: enough for three digits of the largest, and one of the smallest.
    sizes = [abs(cell) for cell in cells if isinstance(cell, float) and cell % 1] or [100]
    places = max(0, 2 - math.floor(math.log10(max(sizes))), -math.floor(math.log10(min(sizes))))
    return [
        f"{c:,.{places}f}"
        if isinstance(c, float) and places < 9 and abs(c) < 1e15
        else cell_text(c)
        for c in cells
    ]


def numeric_columns(table: Table) -> list[bool]:
    """Which columns to align on the right: those of numbers, and of quantities such as `3 ms`."""
    return [
        not any(isinstance(c := row[at], str) and not _QUANTITY.fullmatch(c) for row in table.rows)
        for at in range(len(table.columns))
    ]


def printable(text: str) -> str:
    """Control characters spelt out, so that they can neither hide nor act."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text
    )


def series(
    points: Iterable[tuple[str, float, float]],
) -> dict[str, tuple[list[float], list[float]]]:
    """A chart's series from (name, x, y)."""
    lines: dict[str, tuple[list[float], list[float]]] = {}
    for name, x, y in points:
        xs, ys = lines.setdefault(name, ([], []))
        xs.append(x)
        ys.append(y)
    return lines
