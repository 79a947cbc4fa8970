"""A case in sentences and tables, for the terminal and for its page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.times import from_microseconds, show_age
from graphmill.storage.readers.buffers import string_array, to_numpy, whole
from graphmill.tasks.data.cases.case import Case
from graphmill.tasks.data.cases.cycles import MOST_CYCLES, why_no_cycles
from graphmill.tasks.data.cases.neighbours import HUB_DEGREE
from graphmill.tasks.data.cases.ranking import RingTables
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.parties import Party, dates, days, filled_table, parties, shortened
from graphmill.tasks.data.ranker.wording import reason_in_words
from graphmill.tasks.runtime.findings import FORMATTERS, Cell, Table, counted

_REASONS, _NEIGHBOURS, _MEMBERS, _ROUTES = 6, 15, 25, 10
_TOP_SHARE = 0.01
_ID_CELLS = 25
# A column of ids under one of these names would be overwritten by the table's own.
_OWN_COLUMNS = {"rank", "score", "known", "ring", "members", "via", "links"}
_OWN_COLUMNS |= {"amount", "payments", "dates"}
_amount = FORMATTERS["amount"]


def kind_of(graph: StoredGraph, side: str | None) -> str:
    """What a side's vertices are called: its column's name in the input, such as `card`."""
    name = graph.columns.get(side, side) if side else "id"
    return f"{name} id" if name in _OWN_COLUMNS else name


def neighbour_words(graph: StoredGraph) -> dict[str, str]:
    """Edges with neither amounts nor times are not taken for payments."""
    if graph.weighted or graph.has_events:
        return {"in": "Payers", "out": "Payees", "both": "Neighbours"}
    return {"in": "Incoming", "out": "Outgoing", "both": "Neighbours"}


def title(case: Case) -> str:
    party = case.party
    return f"{kind_of(case.ranking.graph, party.side)} {party.id}" if party.side else party.id


def summary(case: Case) -> str:
    ranking, said = case.ranking, []
    if case.rank is None:
        said.append("It is not on the list, since its side of the graph had no labels.")
    else:
        known = ", and is already known to be positive" if case.known else ""
        place = f"{case.rank:,} of {ranking.listed:,}"
        said.append(f"It ranks {place}, with a score of {case.score:.3g}{known}.")
    if case.ring:
        others = counted(len(case.ring.members) - 1, "other")
        said.append(f"It is in ring {case.ring.number:,}, with {others}.")
    elif case.rank is not None and "rings" in ranking.output.tables:
        said.append("It is in no ring.")
    if rings := ranking.rings_around(case.party):
        which = "ring" if len(rings) == 1 else "rings"
        said.append(f"It is a shared counterparty of {which} {', '.join(map(str, rings))}.")
    if not case.neighbours:
        said.append("It has no edges.")
    elif (edges := len(case.at_hop(1))) > HUB_DEGREE:
        said.append(f"It is a hub, so its {edges:,} edges are summarised.")
    if case.cycles is not None:
        said.append(_about_cycles(case))
    elif not ranking.graph.bipartite:
        said.append(why_no_cycles(ranking.graph) or "")
    return " ".join(said)


def tables(case: Case) -> Iterator[Table]:
    """Their topics are `reasons`, `neighbours`, `ring` and `cycles`."""
    if case.reasons:
        yield _reasons(case, case.reasons)
    graph = case.ranking.graph
    for direction, heading in neighbour_words(graph).items():
        if rows := case.direct[direction]:
            yield _neighbours(case, heading, rows)
    for hop in range(2, (case.neighbours["hop"][-1].as_py() if case.neighbours else 0) + 1):
        yield _further(case, hop)
    if case.ring:
        yield from _ring(graph, case.ring)
    if case.cycles:
        yield _routes(case.cycles)


def ring_roles(case: Case) -> dict[Party, str]:
    if not case.ring:
        return {}
    shared = dict.fromkeys(parties(case.ring.counterparties), "shared")
    return shared | dict.fromkeys(parties(case.ring.members), "member")


def leading(case: Case, rows: pa.Table, count: int) -> pa.Table:
    """The first rows, with those of the case's ring moved to the front."""
    ids = string_array([party.id for party in ring_roles(case)])
    in_ring = pc.is_in(rows["id"].cast(pa.string()), ids)
    others = rows[:count].filter(pc.invert(in_ring[:count]))
    return pa.concat_tables([rows.filter(in_ring), others])[:count]


def _named(graph: StoredGraph, rows: pa.Table) -> dict[str, Sequence[Cell]]:
    """The column of ids, under the name of their side if they share one."""
    found = parties(rows)
    if len(sides := {party.side for party in found}) == 1:
        return {kind_of(graph, sides.pop()): [party.id for party in found]}
    return {"id": [party.name for party in found]}


def _standing(rows: pa.Table) -> dict[str, Sequence[Cell]]:
    scores = [score and round(score, 4) for score in rows["score"].to_pylist()]
    return {"rank": rows["rank"].to_pylist(), "score": scores}


def _dealings(rows: pa.Table) -> dict[str, Sequence[Cell]]:
    amounts, payments = rows["amount"].to_pylist(), rows["payments"].to_pylist()
    return {"amount": amounts, "payments": payments, "dates": dates(rows)}


def _blank_if_any(marks: list[str | None]) -> Sequence[Cell]:
    """A column with no mark at all stays None, and so is left out."""
    return [mark or "" for mark in marks] if any(marks) else marks


def _in_all(rows: pa.Table) -> str:
    """Such as `1,204.50 in 31 payments, 2026-03-01 to 2026-03-09`."""
    total, payments = (pc.sum(rows[name]).as_py() for name in ("amount", "payments"))
    sizes = [] if total is None else [_amount(total)]
    if payments is None:
        return "".join(sizes)
    span = days(pc.min(rows["first"]).value, pc.max(rows["last"]).value)
    return f"{' in '.join([*sizes, counted(payments, 'payment')])}, {span}"


def _reasons(case: Case, reasons: pa.Table) -> Table:
    strongest = sorted(reasons.to_pylist(), key=lambda row: -abs(row["contribution"]))[:_REASONS]
    rows = [
        [reason_in_words(row["description"], row["value"], row["typical"]), row["contribution"]]
        for row in sorted(strongest, key=lambda row: -row["contribution"])
    ]
    note = f"Above 0 raises the score. {case.ranking.output.metrics['reasons_explain']}"
    return Table("Reasons", ["reason", "contribution"], rows, note, topic="reasons")


def _neighbours(case: Case, heading: str, rows: pa.Table) -> Table:
    count = len(rows) if len(rows) <= 2 * _NEIGHBOURS else _NEIGHBOURS
    shown, roles = leading(case, rows, count), ring_roles(case)
    cells = _named(case.ranking.graph, shown) | _standing(shown) | _dealings(shown)
    cells["ring"] = _blank_if_any([roles.get(party) for party in parties(shown)])
    notes = [f"In all: {total}."] if (total := _in_all(rows)) else []
    if len(shown) < len(rows):
        notes += _about_a_hub(case, rows)
    return filled_table(f"{heading}: {len(rows):,}", cells, " ".join(notes), topic="neighbours")


def _about_a_hub(case: Case, rows: pa.Table) -> Iterator[str]:
    ranks = to_numpy(whole(rows["rank"].drop_null()))
    if len(ranks):
        top = max(1, round(_TOP_SHARE * case.ranking.listed))
        expected = len(ranks) * top / case.ranking.listed
        yield (
            f"Among the list's first {top:,} are {(ranks <= top).sum():,} of them, where chance "
            f"would give about {expected:,.0f}."
        )
    order = (
        "highest ranked" if len(ranks) else "largest" if case.ranking.graph.weighted else "first"
    )
    ours = "those of the ring and then " if case.ring else ""
    yield f"Shown are {ours}the {order}; `graphmill inspect` gives a table of all."


def _further(case: Case, hop: int) -> Table:
    rows = case.at_hop(hop)
    shown = leading(case, rows, _NEIGHBOURS)
    cells = _named(case.ranking.graph, shown) | _standing(shown)
    cells |= {"via": [str(id) for id in shown["via"].to_pylist()]}
    cells |= {name: shown[name].to_pylist() for name in ("amount", "links")}
    note = "`links` counts each one's edges to the hop before, and the amount is of the one shown."
    return filled_table(f"{hop} hops away: {len(rows):,}", cells, note, topic="neighbours")


def _ring(graph: StoredGraph, ring: RingTables) -> Iterator[Table]:
    def first(rows: pa.Table) -> str:
        return f" The first {_MEMBERS} are shown." if len(rows) > _MEMBERS else ""

    members = ring.members[:_MEMBERS]
    cells = _named(graph, members) | _standing(members)
    cells["known"] = _blank_if_any(["yes" if k else None for k in members["known"].to_pylist()])
    total = _in_all(ring.summary)
    note = f"Among the members and with their shared counterparties: {total}." if total else ""
    heading = f"Ring {ring.number:,}: {counted(len(ring.members), 'member')}"
    yield filled_table(
        heading, cells | _dealings(members), note + first(ring.members), topic="ring"
    )
    if shared := ring.counterparties[:_MEMBERS]:
        cells = _named(graph, shared) | {"members": shared["members"].to_pylist()}
        count = counted(len(ring.counterparties), "shared counterparty", "shared counterparties")
        note = f"Only the members' dealings with each are counted.{first(ring.counterparties)}"
        heading = f"Ring {ring.number:,}: {count}"
        yield filled_table(heading, cells | _dealings(shared), note, topic="ring")


def _about_cycles(case: Case) -> str:
    kind, count = f"of up to {case.longest_cycle} payments in time order", case.cycle_count
    if count == MOST_CYCLES:
        return f"At least {count} cycles {kind} pass through it."
    if count > 1:
        return f"{count} cycles {kind} pass through it."
    return f"{'One' if count else 'No'} cycle {kind} passes through it."


def _routes(cycles: pa.Table) -> Table:
    """Repeated payments make many cycles along one route, so each route is shown once."""
    steps = cycles.set_column(4, "time", cycles["time"].cast(pa.int64())).to_pylist()
    examples: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    counts = Counter[tuple[str, ...]]()
    for _, group in groupby(steps, lambda step: step["cycle"]):
        cycle = list(group)
        ids = tuple(str(step["src"]) for step in cycle)
        route = min(ids[turn:] + ids[:turn] for turn in range(len(ids)))
        examples.setdefault(route, cycle)
        counts[route] += 1
    shown = dict(list(examples.items())[:_ROUTES])
    times = [[from_microseconds(c[at]["time"]) for at in (0, -1)] for c in shown.values()]
    amounts = [[step["amount"] for step in cycle] for cycle in shown.values()]
    cells: dict[str, Sequence[Cell]] = {
        "route": [
            " → ".join(shortened(str(step["src"]), _ID_CELLS) for step in [*c, c[0]])
            for c in shown.values()
        ],
        "amounts": [None if None in each else " → ".join(map(_amount, each)) for each in amounts],
        "begins (UTC)": [f"{start:%Y-%m-%d %H:%M}" for start, _ in times],
        "takes": [show_age(end - start) for start, end in times],
        "cycles": [counts[route] for route in shown],
    }
    note = "The shortest come first. The amounts and times are those of one cycle along each route."
    if len(shown) < len(examples):
        note += f" {len(shown)} of {len(examples)} routes are shown."
    return filled_table("Cycles in time order", cells, note, topic="cycles")
