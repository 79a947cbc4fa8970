"""Charts and diagrams as images that need no other file."""

import base64
import io
import itertools
import math
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from graphmill.tasks.runtime.findings import FORMATTERS, Chart, Diagram, Unit

_COLOURS = ["#2563a8", "#d9730d", "#2e8b57", "#b23a48", "#7a5bb5", "#6b7280", "#0e9aa7", "#a6761d"]
_STYLE: Any = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "graphmill",
    # A label such as $5$ is the user's text, not a formula.
    "text.parse_math": False,
}
_MAX_MARKERS = 30
_MAX_LABELLED = 48
_LONGEST_LABEL = 24
_MAX_SMALL_DIAGRAM = 8
_WIDTH, _HEIGHT = 5.2, 3.1


def image(finding: Chart | Diagram) -> str:
    """An SVG as a data URI. Shown in an `img`, nothing inside it can run."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _chart(finding) if isinstance(finding, Chart) else _diagram(finding)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _chart(chart: Chart) -> Figure:
    figure = Figure(figsize=(_WIDTH, _HEIGHT), layout="constrained")
    axes = figure.subplots()
    drawn = _bars(axes, chart) if chart.kind == "bar" else _lines(axes, chart)
    axes.set(xlabel=_axis_title(chart.x_label), ylabel=_axis_title(chart.y_label))
    for axis, set_scale, name, is_log in (
        (axes.xaxis, axes.set_xscale, chart.x_label, chart.log_x),
        (axes.yaxis, axes.set_yscale, chart.y_label, chart.log_y),
    ):
        ticks = FuncFormatter(_ticks(chart.units.get(name)))
        if is_log and axis.get_data_interval()[1] > 0:
            set_scale("log")
            low, high = axis.get_view_interval()
            axis.set_minor_formatter(ticks if high < 5 * low else NullFormatter())
        if not (chart.kind == "bar" and axis is axes.xaxis):
            axis.set_major_formatter(ticks)
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    if len(drawn) > 1:
        names = [_short(name, 40) for name in chart.series]
        figure.legend(drawn, names, loc="outside lower center", ncols=2, frameon=False)
        figure.set_figheight(_HEIGHT + 0.2 * math.ceil(len(drawn) / 2))
    return figure


def _lines(axes: Axes, chart: Chart) -> list[Any]:
    drawn = []
    for xs, ys in chart.series.values():
        style: dict[str, Any] = {"marker": "o" if len(xs) <= _MAX_MARKERS else None}
        if chart.kind == "scatter":
            style = {"marker": "o", "linestyle": "none"}
        drawn += axes.plot(xs, _numbers(ys), markersize=3, linewidth=1.5, **style)
    if all(float(x).is_integer() for xs, _ in chart.series.values() for x in xs):
        axes.xaxis.set_major_locator(MaxNLocator(nbins=8, integer=True))
    return drawn


def _bars(axes: Axes, chart: Chart) -> list[Any]:
    every = [x for xs, _ in chart.series.values() for x in xs]
    places = {x: place for place, x in enumerate(dict.fromkeys(every))}
    width = 0.8 / max(1, len(chart.series))
    drawn = [
        axes.bar([places[x] - 0.4 + width * (slot + 0.5) for x in xs], _numbers(ys), width)
        for slot, (xs, ys) in enumerate(chart.series.values())
    ]
    labels = [_short(str(x)) for x in places]
    tilt: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(labels)) > 55 else {}
    axes.set_xticks(range(len(labels)), labels, **tilt)
    return drawn


def _diagram(diagram: Diagram) -> Figure:
    count = len(diagram.labels)
    small = count <= _MAX_SMALL_DIAGRAM
    labels = [_short(label, 12) for label in diagram.labels] if count <= _MAX_LABELLED else []
    boxed = any(len(label) > 3 for label in labels)
    figure = Figure(figsize=(2.1 if boxed else 1.5, 1.4) if small else (_WIDTH, _WIDTH))
    axes = figure.add_axes((0, 0, 1, 1))
    points = diagram.positions or _on_a_circle(diagram)
    edges = Counter((min(edge), max(edge)) for edge in diagram.edges)
    segments = [(points[a], points[b]) for a, b in edges]
    widths = [min(repeats, 4) * (1.3 if small else 0.6) for repeats in edges.values()]
    axes.add_collection(LineCollection(segments, linewidths=widths, colors="#8a94a3", zorder=1))
    colours = ["#f9d9b8" if vertex in diagram.marked else "#d4e3f5" for vertex in range(count)]
    size = 1 if boxed else 240 if any(labels) else 130 if small else 30
    xs, ys = [x for x, _ in points], [y for _, y in points]
    axes.scatter(xs, ys, size, colours, edgecolors="#4b5563", linewidths=0.7, zorder=2)
    for label, x, y, colour in zip(labels, xs, ys, colours, strict=False):
        box = {"boxstyle": "round", "fc": colour, "ec": "#4b5563", "lw": 0.7} if boxed else None
        axes.text(x, y, label, ha="center", va="center", fontsize=7, bbox=box)
    margin = 0.16 if small else 0.08
    axes.margins(0.5 if small and boxed else margin, margin)
    if not (small and boxed):
        axes.set_aspect("equal", adjustable="datalim")
    axes.axis("off")
    return figure


def _on_a_circle(diagram: Diagram) -> list[tuple[float, float]]:
    """A small diagram takes the order with the shortest edges, so a cycle has no crossings."""
    count = len(diagram.labels)
    turns = [2 * math.pi * (vertex + 0.5 * (count % 2 == 0)) / count for vertex in range(count)]
    points = [(math.sin(turn), math.cos(turn)) for turn in turns]
    if count > _MAX_SMALL_DIAGRAM:
        return points
    orders = ([points[0], *others] for others in itertools.permutations(points[1:]))
    return min(
        orders, key=lambda at: round(sum(math.dist(at[a], at[b]) for a, b in diagram.edges), 6)
    )


def _numbers(values: Any) -> list[float]:
    return [math.nan if value is None else float(value) for value in values]


def _axis_title(name: str) -> str:
    """The ticks carry the unit."""
    return {"seconds": "time", "bytes": "size"}.get(name, name)


def _ticks(unit: Unit | None) -> Callable[[float, int | None], str]:
    show = FORMATTERS[unit] if unit else _count
    if unit == "share":
        return lambda share, _: f"{100 * share:.6f}".rstrip("0").rstrip(".") + "%"
    return lambda value, _: show(value) if value else "0"


def _count(value: float) -> str:
    for power, suffix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if value >= 10**power:
            return f"{value / 10**power:g}{suffix}"
    return f"{value:g}"


def _short(text: str, max_length: int = _LONGEST_LABEL) -> str:
    # A control character would make the SVG invalid.
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
