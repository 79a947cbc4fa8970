"""Charts and diagrams as images that need no other file."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from graphmill.tasks.runtime.findings import FORMATTERS, Chart, Diagram, Unit
from graphmill.tasks.stages.report.diagrams import draw_diagram, short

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
_WIDTH, _HEIGHT = 5.2, 3.1


def image(finding: Chart | Diagram) -> str:
    """An SVG as a data URI. Shown in an `img`, nothing inside it can run."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _chart(finding) if isinstance(finding, Chart) else draw_diagram(finding)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _chart(chart: Chart) -> Figure:
    figure = Figure(figsize=(_WIDTH, _HEIGHT), dpi=72, layout="constrained")
    FigureCanvasSVG(figure)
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
            axis.set_minor_locator(_minor_ticks(high / low))
            axis.set_minor_formatter(ticks)
        if not (chart.kind == "bar" and axis is axes.xaxis):
            axis.set_major_formatter(ticks)
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    if len(drawn) > 1:
        names = [short(name, 40) for name in chart.series]
        figure.legend(drawn, names, loc="outside lower center", ncols=2, frameon=False)
        figure.set_figheight(_HEIGHT + 0.2 * math.ceil(len(drawn) / 2))
    # A figure that has a layout engine would be drawn twice when it is saved.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    return figure


def _minor_ticks(span: float) -> Locator:
    """On a logarithmic axis whose ends differ by this factor, as many as have room for labels."""
    if span < 5:
        return LogLocator(subs="auto")
    return LogLocator(subs=(2, 5)) if span < 100 else NullLocator()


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
    labels = [short(str(x)) for x in places]
    tilt: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(labels)) > 55 else {}
    axes.set_xticks(range(len(labels)), labels, **tilt)
    return drawn


def _numbers(values: Any) -> list[float]:
    return [math.nan if value is None else float(value) for value in values]


def _axis_title(name: str) -> str:
    """The ticks carry the unit."""
    return {"seconds": "time", "bytes": "size"}.get(name, name)


def _ticks(unit: Unit | None) -> Callable[[float, int | None], str]:
    if unit == "share":
        return lambda share, _: f"{100 * share:.6f}".rstrip("0").rstrip(".") + "%"
    show = FORMATTERS[unit] if unit else _count
    return lambda value, _: show(value) if value else "0"


def _count(value: float) -> str:
    for power, suffix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if value >= 10**power:
            return f"{value / 10**power:g}{suffix}"
    return f"{value:g}"
