"""Where the boxes and arrows of a case's drawings go. The page's template makes SVG of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.storage.readers.buffers import string_array
from graphmill.tasks.data.cases.case import Case
from graphmill.tasks.data.cases.findings import leading, ring_roles
from graphmill.tasks.data.parties import Party, parties, shortened
from graphmill.tasks.runtime.findings import FORMATTERS

_WIDTH, _HEIGHT = 112, 32
_COLUMN, _ROW, _RING_COLUMN = 160, 39, 280
_PER_COLUMN, _RING_MEMBERS = 10, 30
_LABEL_CELLS = 15


@dataclass(eq=False)
class Box:
    """A vertex, or with no `party` all those that are left out of its column."""

    party: Party | None
    label: str
    detail: str
    # `self`, `member`, `shared`, `other` or `rest`.
    role: str
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class Arrow:
    path: str
    head: str
    width: float


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    width: float
    height: float
    # What it leaves out, if no box says so.
    note: str = ""
    box_width: int = _WIDTH
    box_height: int = _HEIGHT


# From one box to another, and the amount.
_Link = tuple[Box, Box, float | None]


def neighbourhood(case: Case) -> Drawing:
    """Payers are on the left and payees on the right, and beyond them the second hop, or else the
    ring's other members."""
    centre = _box(case, case.party, case.score)
    both = case.direct["both"]
    sides = [both or case.direct["in"], case.direct["out"]]
    links: list[_Link] = []
    columns = []
    for rows, is_payer in zip(sides, (True, False), strict=True):
        shown = leading(case, rows, _PER_COLUMN)
        inner = _boxes(case, shown, len(rows))
        amounts = [*shown["amount"].to_pylist(), None]
        for box, amount in zip(inner, amounts, strict=False):
            links.append((box, centre, amount) if is_payer else (centre, box, amount))
        outer, more = _second_hop(case, inner) if case.at_hop(2) else _rest_of_ring(case, inner)
        links += more
        columns.append([inner, outer])
    ordered = [column for column in [*columns[0][::-1], [centre], *columns[1]] if column]
    return _laid_out(ordered, links, _COLUMN, is_directed=not both)


def ring(case: Case) -> Drawing | None:
    """A ring whose members may pay each other. A bipartite one shows in the neighbourhood."""
    if not case.ring or case.ranking.graph.bipartite:
        return None
    members = case.ring.members[:_RING_MEMBERS]
    scores = dict(zip(parties(members), members["score"].to_pylist(), strict=True))
    scores[case.party] = case.score
    scores |= dict.fromkeys(parties(case.ring.counterparties[: _PER_COLUMN // 2]))
    boxes = {party.id: _box(case, party, score) for party, score in scores.items()}
    links = [(boxes[a], boxes[b], w) for a, b, w in _ring_edges(case) if {a, b} <= boxes.keys()]
    # Following the payments keeps a cycle from crossing itself.
    order, waiting = list[Box](), list(boxes.values())[::-1]
    while waiting:
        if (box := waiting.pop()) not in order:
            order.append(box)
            waiting += [target for source, target, _ in links if source is box]
    half = (len(order) + 1) // 2
    columns = [order[:half], order[half:][::-1]]
    drawn = _laid_out(columns, links, _RING_COLUMN, case.ranking.graph.directed)
    if len(boxes) == (count := len(case.ring.members) + len(case.ring.counterparties)):
        return drawn
    return replace(drawn, note=f"Only {len(boxes)} of these {count} accounts are drawn.")


def _box(case: Case, party: Party, score: float | None, amount: float | None = None) -> Box:
    role = "self" if party == case.party else ring_roles(case).get(party, "other")
    details = [] if amount is None else [FORMATTERS["amount"](amount)]
    details += [] if score is None else [f"{'' if details else 'score '}{score:.2f}"]
    return Box(party, shortened(party.id, _LABEL_CELLS), " · ".join(details), role)


def _boxes(case: Case, shown: pa.Table, count: int) -> list[Box]:
    values = (shown[name].to_pylist() for name in ("score", "amount"))
    boxes = [_box(case, *row) for row in zip(parties(shown), *values, strict=True)]
    if count > len(shown):
        boxes.append(Box(None, f"{count - len(shown):,} more", "", "rest"))
    return boxes


def _second_hop(case: Case, inner: Sequence[Box]) -> tuple[list[Box], list[_Link]]:
    by_id, rows = {box.party.id: box for box in inner if box.party}, case.at_hop(2)
    rows = rows.filter(pc.is_in(rows["via"].cast(pa.string()), string_array(list(by_id))))
    shown = leading(case, rows, _PER_COLUMN)
    # In the order of the boxes that they join, their lines do not cross.
    places = pc.index_in(shown["via"].cast(pa.string()), string_array(list(by_id)))
    shown = shown.take(pc.sort_indices(places))
    outer, links = _boxes(case, shown, len(rows)), list[_Link]()
    facts = shown.select(["via", "direction", "amount"]).to_pylist()
    for box, row in zip(outer, facts, strict=False):
        via = by_id[str(row["via"])]
        links.append(
            (box, via, row["amount"]) if row["direction"] == "in" else (via, box, row["amount"])
        )
    return outer, links


def _rest_of_ring(case: Case, inner: Sequence[Box]) -> tuple[list[Box], list[_Link]]:
    if not (case.ring and case.ranking.graph.bipartite and inner):
        return [], []
    scored = zip(parties(case.ring.members), case.ring.members["score"].to_pylist(), strict=True)
    mates = [(p, score) for p, score in scored if p != case.party and p.side == case.party.side]
    outer = [_box(case, *mate) for mate in mates[:_PER_COLUMN]]
    boxes = {box.party: box for box in (*inner, *outer)}
    ends = ((Party(a, "src"), Party(b, "dst"), amount) for a, b, amount in _ring_edges(case))
    links = [(boxes[a], boxes[b], amount) for a, b, amount in ends if {a, b} <= boxes.keys()]
    if len(mates) > len(outer):
        outer.append(Box(None, f"{len(mates) - len(outer):,} more", "in the ring", "rest"))
    return outer, links


def _ring_edges(case: Case) -> Iterator[tuple[str, str, float | None]]:
    for edge in case.ring.edges.select(["src", "dst", "amount"]).to_pylist() if case.ring else ():
        yield str(edge["src"]), str(edge["dst"]), edge["amount"]


def _laid_out(
    columns: list[list[Box]], links: list[_Link], pitch: int, is_directed: bool
) -> Drawing:
    height = _ROW * max(map(len, columns))
    for place, column in enumerate(columns):
        for row, box in enumerate(column):
            box.x, box.y = 1 + place * pitch, (height - _ROW * len(column)) / 2 + row * _ROW + 3
    largest = max((abs(amount) for _, _, amount in links if amount), default=1)
    arrows = [
        _arrow(source, target, 0.7 + 2.3 * abs(amount or 0) / largest, is_directed)
        for source, target, amount in links
    ]
    boxes = [box for column in columns for box in column]
    return Drawing(boxes, arrows, pitch * (len(columns) - 1) + _WIDTH + 2, height)


def _arrow(source: Box, target: Box, width: float, has_head: bool) -> Arrow:
    """It leaves a box just above its middle and enters one just below, by their facing sides."""

    def end(box: Box, other: Box, drop: int) -> tuple[float, float, int]:
        # Boxes in one column are joined through the middle of the drawing.
        on_right = box.x < other.x or box.x == other.x < _WIDTH
        return box.x + _WIDTH * on_right, box.y + _HEIGHT / 2 + drop, 1 if on_right else -1

    drop = 5 if has_head else 0
    if source.x == target.x and source.y < target.y:
        # Or the arrows down a column would cross each other.
        drop = -drop
    (x0, y0, out), (x1, y1, back) = end(source, target, -drop), end(target, source, drop)
    bend, tail = abs(x1 - x0) / 2 or min(30 + abs(y1 - y0) / 4, 90), x1 + back * 7 * has_head
    path = f"M{x0:g} {y0:g}C{x0 + out * bend:g} {y0:g} {x1 + back * bend:g} {y1:g} {tail:g} {y1:g}"
    head = f"M{x1:g} {y1:g}L{tail:g} {y1 - 3.5:g}v7z" if has_head else ""
    return Arrow(path, head, round(width, 1))
