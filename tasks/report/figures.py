"""Charts and diagrams as images that need no other file."""

import base64
import io
import math
import warnings
from collections import Counter
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from graphmill.tasks.findings import Chart, Diagram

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
_MOST_MARKERS = 30
_MOST_LABELLED = 48
_LONGEST_LABEL = 24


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
    figure = Figure(figsize=(5.6, 3.4), layout="constrained")
    axes = figure.subplots()
    drawn = _bars(axes, chart) if chart.kind == "bar" else _lines(axes, chart)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    for axis, set_scale, is_log in (
        (axes.xaxis, axes.set_xscale, chart.log_x),
        (axes.yaxis, axes.set_yscale, chart.log_y),
    ):
        if is_log and axis.get_data_interval()[1] > 0:
            set_scale("log")
            axis.set_major_formatter(FuncFormatter(_tick))
            low, high = axis.get_view_interval()
            axis.set_minor_formatter(FuncFormatter(_tick) if high < 5 * low else NullFormatter())
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    if len(drawn) > 1:
        names = [_short(name, 40) for name in chart.series]
        figure.legend(drawn, names, loc="outside lower center", ncols=2, frameon=False)
        figure.set_figheight(3.4 + 0.2 * math.ceil(len(drawn) / 2))
    return figure


def _lines(axes: Axes, chart: Chart) -> list[Any]:
    drawn = []
    for xs, ys in chart.series.values():
        style: dict[str, Any] = {"marker": "o" if len(xs) <= _MOST_MARKERS else None}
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
    side = 1.7 if count <= 8 else 5.6
    figure = Figure(figsize=(side, side))
    axes = figure.add_axes((0, 0, 1, 1))
    turns = [2 * math.pi * (vertex + 0.5 * (count % 2 == 0)) / count for vertex in range(count)]
    points = diagram.positions or [(math.sin(turn), math.cos(turn)) for turn in turns]
    edges = Counter((min(edge), max(edge)) for edge in diagram.edges)
    segments = [(points[a], points[b]) for a, b in edges]
    widths = [min(repeats, 4) * (1.3 if count <= 8 else 0.6) for repeats in edges.values()]
    axes.add_collection(LineCollection(segments, linewidths=widths, colors="#8a94a3", zorder=1))
    labelled = count <= _MOST_LABELLED and any(diagram.labels)
    colours = ["#f9d9b8" if vertex in diagram.marked else "#d4e3f5" for vertex in range(count)]
    size = 340 if labelled else 130 if count <= 8 else 30
    xs, ys = [x for x, _ in points], [y for _, y in points]
    axes.scatter(xs, ys, size, colours, edgecolors="#4b5563", linewidths=0.7, zorder=2)
    for label, (x, y) in zip(diagram.labels, points, strict=True):
        if labelled:
            axes.text(x, y, _short(label, 12), ha="center", va="center", fontsize=7)
    axes.margins(0.2 if count <= 8 else 0.05)
    axes.set_aspect("equal", adjustable="datalim")
    axes.axis("off")
    return figure


def _numbers(values: Any) -> list[float]:
    return [math.nan if value is None else float(value) for value in values]


def _tick(value: float, _: int | None) -> str:
    for power, suffix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if value >= 10**power:
            return f"{value / 10**power:g}{suffix}"
    return f"{value:g}"


def _short(text: str, most: int = _LONGEST_LABEL) -> str:
    # A control character would make the SVG invalid.
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"
