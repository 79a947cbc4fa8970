"""What the mine stage shows of patterns in time order."""

from collections.abc import Iterator, Mapping
from typing import Any

from graphmill.configs.mine import MineSettings
from graphmill.engines.mining.temporal.pattern import MAX_ARCS, TimedPattern, parse_timed
from graphmill.storage.parquet import ParquetTable
from graphmill.tasks.runtime.findings import Cell, Diagram, Finding, Table, amount, counted
from graphmill.tasks.stages.mine.findings import MAX_DIAGRAMS, around_note, vertex_labels
from graphmill.tasks.stages.mine.request import MiningRequest
from graphmill.tasks.stages.mine.resident import Labels

_DRAWN_MOTIFS = 12
_READ_MATCHES, _SHOWN_MATCHES = 2000, 10
_MAX_DRAWN_FAN = 7


def counts(
    request: MiningRequest, totals: Mapping[str, int], settings: MineSettings
) -> Iterator[Finding]:
    windows, patterns = settings.windows(), request.timed
    order = "time order, ties allowed" if settings.equal_times else "time order"
    rows: list[list[Cell]] = [
        [name, "any order" if pattern.is_fan else order, windows[name], totals[name]]
        for name, pattern in patterns.items()
    ]
    note = "A match is a set of events, so repeats between the same vertices count apart."
    columns = ("pattern", "events in", "within", "count")
    yield Table("Patterns of events", columns, rows, note + around_note(settings.around))
    for name, pattern in list(patterns.items())[:MAX_DIAGRAMS]:
        if len(pattern.arcs) <= (_MAX_DRAWN_FAN if pattern.is_fan else MAX_ARCS):
            note = f"{counted(totals[name], 'match', 'matches')} within {windows[name]}"
            yield _diagram(name, pattern, request.labels, note)


def motifs(totals: Mapping[str, int], settings: MineSettings) -> Iterator[Finding]:
    names, whole = sorted(totals, key=lambda name: -totals[name]), max(sum(totals.values()), 1)
    yield Table(
        f"Motifs of three events within {settings.within}",
        ("motif", "count", "share"),
        [[name, totals[name], totals[name] / whole] for name in names],
        "The arcs are in the order of their times." + around_note(settings.around),
        units={"share": "share"},
    )
    for name in filter(totals.get, names[:_DRAWN_MOTIFS]):
        yield _diagram(name, parse_timed(name, 0), None, counted(totals[name], "match", "matches"))


def first_matches(matches: ParquetTable) -> Iterator[Finding]:
    """Repeated events make many matches on the same vertices, of which one is shown."""
    first: dict[tuple[Any, ...], dict[str, Any]] = {}
    for match in matches.read(range(min(len(matches), _READ_MATCHES))).to_pylist():
        first.setdefault((match["pattern"], *match["vertices"]), match)
    rows: list[list[Cell]] = [
        [
            match["pattern"],
            ", ".join(map(str, match["vertices"])),
            *(f"{end(match['times']):%Y-%m-%d %H:%M:%S}" for end in (min, max)),
            *([", ".join(map(amount, match["weights"]))] if match["weights"] else []),
        ]
        for match in list(first.values())[:_SHOWN_MATCHES]
    ]
    if rows:
        columns = ("pattern", "vertices", "from (UTC)", "to", "weights")[: len(rows[0])]
        more = f"{len(rows)} of the {len(matches):,} in the table `matches`, on different vertices."
        yield Table("Matches", columns, rows, more if len(rows) < len(matches) else "")


def _diagram(title: str, pattern: TimedPattern, labels: Labels | None, note: str) -> Diagram:
    names, arcs = vertex_labels(pattern.shape, labels), [arc[:2] for arc in pattern.arcs]
    if pattern.is_fan:
        return Diagram(title, names, (), note, arcs=arcs)
    plain = [arc[:2] for arc in pattern.arcs if not arc.directed]
    steps = [place for place, arc in enumerate(pattern.arcs, 1) if not arc.directed]
    steps += [place for place, arc in enumerate(pattern.arcs, 1) if arc.directed]
    arrows = [arc[:2] for arc in pattern.arcs if arc.directed]
    return Diagram(title, names, plain, note, arcs=arrows, steps=steps)
