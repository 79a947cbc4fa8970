"""What a stage has to show, as data. The terminal, the report and Prefect each draw it their way.

Every string here is plain text, and may come from the user's files. Numbers stay numbers, and
are formatted when they are drawn.
"""

import html
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from graphmill.configs.units import show_duration, show_size

Cell = str | int | float | None
Unit = Literal["seconds", "bytes", "share", "amount"]

_QUANTITY = re.compile(r"[\d,.]+(%| [mµn]?s| [kKMGTP]?i?B| k?W)")


@dataclass(frozen=True, kw_only=True)
class _Finding:
    # The unit of a column or an axis, by its title. A share, from 0 to 1, is shown in per cent.
    units: Mapping[str, Unit] = field(default_factory=dict)
    # A tag by which the stage's report section tells it from the others.
    topic: str = ""


@dataclass(frozen=True)
class Table(_Finding):
    """A few rows: at most 50 or so. Numbers are formatted when drawn, so give ids as strings."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    # False keeps a table out of the terminal.
    headline: bool = True


@dataclass(frozen=True)
class Chart(_Finding):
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
class Diagram(_Finding):
    """A small graph, on a circle unless `positions` are given. Repeated edges draw thicker."""

    title: str
    labels: Sequence[str]
    edges: Sequence[tuple[int, int]]
    note: str = ""
    positions: Sequence[tuple[float, float]] | None = None
    # Vertices to draw in the second colour.
    marked: Sequence[int] = ()
    # Arrows, drawn beside the plain `edges`.
    arcs: Sequence[tuple[int, int]] = ()
    # If given, a number to write on each of the edges and then each of the arcs: their order.
    steps: Sequence[int] = ()
    # If given, a vertex's area and an edge's width are in proportion to these.
    sizes: Sequence[float] = ()
    weights: Sequence[float] = ()


Finding = Table | Chart | Diagram


@dataclass(frozen=True)
class ReportSection:
    """A stage's part of the report. Sections with the same anchor are merged into one."""

    anchor: str
    heading: str
    shown: Sequence[Finding] = ()
    # The finding in a sentence or two.
    summary: str = ""
    warnings: Sequence[str] = ()
    # Detail, hidden behind its title.
    folded: Sequence[Finding] = ()
    fold_title: str = ""
    # Labels and figures for the top of the report.
    tiles: Mapping[str, str] = field(default_factory=dict)
    # Lower comes first: results are under 50, and what they cost is above.
    position: int = 35


_KINDS: dict[str, type[Finding]] = {"table": Table, "chart": Chart, "diagram": Diagram}


def encode(finding: Finding) -> dict[str, Any]:
    return {"type": type(finding).__name__.lower(), **asdict(finding)}


def decode(stored: Mapping[str, Any]) -> Finding:
    fields = dict(stored) if "units" in stored else _upgraded(stored)
    return _KINDS[fields.pop("type")](**fields)


def _upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Findings in older stores have no units or topics, and imply them by their titles."""
    titles = stored.get("columns") or [stored.get("x_label", ""), stored.get("y_label", "")]
    patterns = {
        "seconds": r"(.* )?seconds",
        "bytes": r"bytes( .*)?",
        "share": r"share( of .*)?|(.* )?(accuracy|precision)|recall|F1|efficiency",
    }
    implied = {t: unit for t in titles for unit in patterns if re.fullmatch(patterns[unit], t)}
    topic = {"collective": "traffic", "ranks": "scaling"}.get(titles[0], "")
    return {**stored, "units": implied, "topic": topic}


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


def amount(value: float) -> str:
    """Money, to the cent."""
    return f"{value:,.2f}" if 0.01 <= abs(value) < 1e15 or not value else f"{value:.3g}"


FORMATTERS: dict[Unit, Callable[[float], str]] = {
    "seconds": show_duration,
    "bytes": show_size,
    "share": percent,
    "amount": amount,
}


def text_rows(table: Table) -> list[list[str]]:
    """Every cell as text, in its column's unit."""
    columns = [
        _column_text([row[at] for row in table.rows], table.units.get(name))
        for at, name in enumerate(table.columns)
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _column_text(cells: Sequence[Cell], unit: Unit | None) -> list[str]:
    cells = [None if isinstance(c, float) and not math.isfinite(c) else c for c in cells]
    if unit:
        show = FORMATTERS[unit]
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


def to_html(table: Table) -> str:
    def row(cells: Iterable[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = row(table.columns, "th") + "".join(row(cells, "td") for cells in text_rows(table))
    title, note = html.escape(table.title), html.escape(table.note)
    return printable(f"<h4>{title}</h4><table>{rows}</table><p>{note}</p>")


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def rounded_duration(seconds: float) -> str:
    """A time from one run is good for three digits at most."""
    return show_duration(float(f"{seconds:.3g}"))


def printable(text: str) -> str:
    """Control characters spelt out, so that they can neither hide nor act."""
    # From U+202A are those that reorder text, and so could show one id as another.
    controls = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)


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
