"""Drawing a small graph, with arrows and their order if it has any."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch

from graphmill.tasks.runtime.findings import Diagram

Point = tuple[float, float]

_LONGEST_LABEL = 24
_MAX_LABELLED = 48
_MAX_SMALL_DIAGRAM = 8
_LARGE = 5.2
_LINE, _OUTLINE, _STEP = "#8a94a3", "#4b5563", "#b45309"
# Areas in square points, and widths in points.
_LABELLED_AREA, _LARGEST_AREA = 240, 2200
_THINNEST, _THICKEST = 0.4, 7.0
# How far apart the middles of two curves between the same vertices lie, as a share of their length.
_CURVE_GAP = 0.24


def draw_diagram(diagram: Diagram) -> Figure:
    count = len(diagram.labels)
    small = count <= _MAX_SMALL_DIAGRAM and not diagram.sizes
    labels = [short(label, 12) for label in diagram.labels] if count <= _MAX_LABELLED else []
    boxed = any(len(label) > 3 for label in labels)
    has_arrows = bool(diagram.arcs or diagram.steps)
    # Curves are bent in the figure's own units, so with them both axes need one scale.
    stretched = small and boxed and not has_arrows
    if not small:
        size = _LARGE, 4.0 if diagram.sizes else _LARGE
    elif has_arrows:
        size = 2.4 if boxed else 1.8, 1.7
    else:
        size = 2.1 if boxed else 1.5, 1.4
    figure = Figure(figsize=size)
    axes = figure.add_axes((0, 0, 1, 1))
    points = diagram.positions or on_a_circle(diagram)

    colours = ["#f9d9b8" if vertex in diagram.marked else "#d4e3f5" for vertex in range(count)]
    areas: list[float] = [1 if boxed else _LABELLED_AREA if any(labels) else 130 if small else 30]
    if diagram.sizes:
        areas = _in_proportion(diagram.sizes, areas[0], _LARGEST_AREA)
    xs, ys = [x for x, _ in points], [y for _, y in points]
    axes.scatter(xs, ys, areas, colours, edgecolors=_OUTLINE, linewidths=0.7, zorder=2)
    boxes = []
    for label, x, y, colour in zip(labels, xs, ys, colours, strict=False):
        box = {"boxstyle": "round", "fc": colour, "ec": _OUTLINE, "lw": 0.7} if boxed else None
        boxes.append(axes.text(x, y, label, ha="center", va="center", fontsize=7, bbox=box))
    margin = 0.16 if small else 0.08
    if diagram.sizes or has_arrows:
        # Large discs and curves reach past the vertices' centres.
        reach = 0.15 * max(max(xs) - min(xs), max(ys) - min(ys))
        axes.update_datalim(
            [(min(xs) - reach, min(ys) - reach), (max(xs) + reach, max(ys) + reach)]
        )
        margin = 0.02
    axes.margins(0.5 if stretched else 0.15 if boxed and small else margin, margin)
    if not stretched:
        axes.set_aspect("equal", adjustable="datalim")
    axes.axis("off")

    if has_arrows:
        outlines = [text.get_bbox_patch() for text in boxes] or [None] * count
        radii = [math.sqrt(area) / 2 + 1 for area in (areas * count)[:count]]
        _draw_arrows(axes, diagram, points, list(zip(outlines, radii, strict=True)))
    else:
        _draw_lines(axes, diagram, points, 1.3 if small else 0.6)
    return figure


def _in_proportion(values: Sequence[float], least: float, most: float) -> list[float]:
    return [max(most * value / (max(values) or 1), least) for value in values]


def _draw_lines(axes: Axes, diagram: Diagram, points: Sequence[Point], width: float) -> None:
    edges: Sequence[tuple[int, int]] = diagram.edges
    if diagram.weights:
        widths = _in_proportion(diagram.weights, _THINNEST, _THICKEST)
    else:
        repeats = Counter((min(edge), max(edge)) for edge in edges)
        edges, widths = list(repeats), [min(count, 4) * width for count in repeats.values()]
    segments = [(points[a], points[b]) for a, b in edges]
    axes.add_collection(LineCollection(segments, linewidths=widths, colors=_LINE, zorder=1))


def _draw_arrows(
    axes: Axes,
    diagram: Diagram,
    points: Sequence[Point],
    outlines: Sequence[tuple[Patch | None, float]],
) -> None:
    """Each edge and arc is a curve of its own, and those between two vertices fan out."""
    links = [*diagram.edges, *diagram.arcs]
    between: dict[frozenset[int], list[int]] = defaultdict(list)
    for number, link in enumerate(links):
        between[frozenset(link)].append(number)
    for number, (tail, head) in enumerate(links):
        bundle = between[frozenset((tail, head))]
        gap = min(_CURVE_GAP, 0.9 / len(bundle))
        offset = gap * (bundle.index(number) - (len(bundle) - 1) / 2) * (1 if tail < head else -1)
        (x0, y0), (x1, y1) = points[tail], points[head]
        arrow = FancyArrowPatch(
            (x0, y0),
            (x1, y1),
            arrowstyle="-" if number < len(diagram.edges) else "-|>",
            # A quadratic curve's middle lies halfway to its control point.
            connectionstyle=f"arc3,rad={2 * offset}",
            mutation_scale=10,
            linewidth=1.2,
            color=_OUTLINE,
            clip_on=False,
            # After the labels, whose boxes have no size to end at until they are drawn.
            zorder=4,
            patchA=outlines[tail][0],
            patchB=outlines[head][0],
            shrinkA=outlines[tail][1],
            shrinkB=outlines[head][1],
        )
        axes.add_artist(arrow)
        if diagram.steps:
            # Short of the middle, where the numbers of two crossing arrows would cover each other.
            along = 0.4 if len(bundle) == 1 else 0.5
            x = x0 + along * (x1 - x0) + offset * (y1 - y0)
            y = y0 + along * (y1 - y0) - offset * (x1 - x0)
            box = {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none"}
            style = {"fontsize": 8, "fontweight": "bold", "color": _STEP, "zorder": 5}
            axes.text(x, y, f"t{diagram.steps[number]}", style, ha="center", va="center", bbox=box)


def on_a_circle(diagram: Diagram) -> list[Point]:
    """A small diagram takes the order with the shortest edges, so a cycle has no crossings."""
    count, links = len(diagram.labels), [*diagram.edges, *diagram.arcs]
    turns = [2 * math.pi * (vertex + 0.5 * (count % 2 == 0)) / count for vertex in range(count)]
    points = [(math.sin(turn), math.cos(turn)) for turn in turns]
    if count > _MAX_SMALL_DIAGRAM:
        return points
    orders = ([points[0], *others] for others in itertools.permutations(points[1:]))
    return min(orders, key=lambda at: round(sum(math.dist(at[a], at[b]) for a, b in links), 6))


def short(text: str, max_length: int = _LONGEST_LABEL) -> str:
    # A control character would make the SVG invalid.
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
