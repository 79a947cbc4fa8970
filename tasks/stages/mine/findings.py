"""What the mine stage shows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.job import MOTIF, TRIAD, MiningJob, Query, short_name
from graphmill.engines.mining.pattern import MAX_VERTICES, Pattern, shape_name
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.findings import Cell, Diagram, Finding, Table, counted
from graphmill.tasks.stages.mine.frequent import pattern_text
from graphmill.tasks.stages.mine.resident import Labels

if TYPE_CHECKING:
    from graphmill.engines.mining.estimate import Interval

DIRECTION_IGNORED = (
    "the graph is directed, and mining ignores direction unless a pattern has arrows"
)
TOP_VERTICES = 10
MAX_RANKINGS = 4
MAX_DIAGRAMS = 24
_MAX_ROWS = 40


def counts(
    job: MiningJob, totals: Mapping[str, int], labels: Labels | None, around: Sequence[str] = ()
) -> Iterator[Finding]:
    drawn = [query for query in job.queries if query.name == short_name(query.name)]
    if drawn:
        rows: list[list[Cell]] = [[q.name, _kind(q), totals[q.name]] for q in drawn]
        induced = all(query.induced for query in drawn)
        note = "" if induced else "An edge-induced match may have further edges among its vertices."
        note = (note + around_note(around)).strip()
        yield Table("Pattern counts", ("pattern", "matched as", "count"), rows, note)
    for prefix in (MOTIF, TRIAD):
        if census := [query for query in job.queries if query.name.startswith(prefix)]:
            if len(census) > _MAX_ROWS:
                census.sort(key=lambda query: -totals[query.name])
            yield _census(prefix, census, totals, around)
            drawn += census
    for query in drawn[:MAX_DIAGRAMS]:
        if query.pattern.size <= MAX_VERTICES:
            note = counted(totals[query.name], "match", "matches")
            yield _diagram(query.name, query.pattern, labels, note)


def _census(
    prefix: str, queries: Sequence[Query], totals: Mapping[str, int], around: Sequence[str]
) -> Table:
    whole = max(sum(totals[query.name] for query in queries), 1)
    rows: list[list[Cell]] = [
        [short_name(q.name), totals[q.name], totals[q.name] / whole] for q in queries[:_MAX_ROWS]
    ]
    title = f"Connected induced subgraphs of {queries[0].pattern.size} vertices"
    note = "A set of vertices counts once, as the shape that all its edges form."
    if len(rows) < len(queries):
        note += f" These are the {len(rows)} commonest of {len(queries)}."
    return Table(
        "Connected triads" if prefix == TRIAD else title,
        (prefix.strip(), "count", "share"),
        rows,
        note + around_note(around),
        units={"share": "share"},
    )


def around_note(around: Sequence[str]) -> str:
    """A sentence to add to a note."""
    named = " or ".join(around) if len(around) <= 3 else f"one of {len(around):,} given vertices"
    return f" Only matches that hold {named} are counted." if around else ""


def estimates(
    job: MiningJob,
    intervals: Mapping[str, "Interval"],
    sampled: int,
    walks: Mapping[str, int],
    seconds: float,
) -> Iterator[Finding]:
    sources = [f"{sampled:,} of {job.chunks:,} chunks"] if sampled else []
    sources += [f"{sum(walks.values()):,} random walks"] if any(walks.values()) else []
    sources += ["the degrees"] if 0 in walks.values() else []
    how_near = "very roughly" if walks else "about"
    yield Table(
        "Estimated counts",
        ("pattern", "estimate", "95% from", "to"),
        [[name, found.value, found.low, found.high] for name, found in intervals.items()],
        f"From {' and '.join(sources)}. "
        f"The exact count should take {how_near} {_duration(seconds)} on the same workers.",
    )


def top_vertices(
    loaded: StoredGraph, columns: Mapping[str, NDArray[np.int64]]
) -> Iterator[Finding]:
    for name, values in islice(columns.items(), MAX_RANKINGS):
        best = np.argsort(-values, kind="stable")[:TOP_VERTICES].tolist()
        yield from top_table(loaded, name, [(vertex, int(values[vertex])) for vertex in best])


def top_table(loaded: StoredGraph, name: str, best: Sequence[tuple[int, int]]) -> Iterator[Finding]:
    """`best` holds vertices with their counts, highest first."""
    if found := {vertex: count for vertex, count in best if count}:
        rows = list(zip(loaded.vertex_names(list(found)), found.values(), strict=True))
        title = f"Vertices in most matches of {name}"
        yield Table(title, ("vertex", "matches"), rows, headline=False)


def frequent(found: Mapping[Pattern, int], labels: Labels, min_support: int) -> Iterator[Finding]:
    by_size: dict[int, list[Pattern]] = {}
    for pattern in found:
        by_size.setdefault(len(pattern.edges), []).append(pattern)
    shown = [p for level in by_size.values() for p in level[: _MAX_ROWS // len(by_size)]]
    yield Table(
        "Frequent patterns",
        ("edges", "shape", "pattern", "support"),
        [[len(p.edges), shape_name(p) or "", pattern_text(p, labels), found[p]] for p in shown],
        f"{len(found):,} patterns have a support of {min_support:,} or more."
        + (" These are the best supported of each size." if len(shown) < len(found) else ""),
    )
    for pattern in [p for level in by_size.values() for p in level[:2]]:
        title = shape_name(pattern) or str(pattern)
        yield _diagram(f"frequent {title}", pattern, labels, f"support {found[pattern]:,}")


def _kind(query: Query) -> str:
    return "vertex-induced" if query.induced else "edge-induced"


def vertex_labels(pattern: Pattern, labels: Labels | None) -> list[str]:
    names = [labels.names[code] for code in pattern.labels] if labels else []
    return names or [str(vertex) for vertex in range(pattern.size)]


def _diagram(title: str, pattern: Pattern, labels: Labels | None, note: str) -> Diagram:
    arcs = pattern.arcs
    plain = [edge for edge in pattern.edges if edge not in arcs and edge[::-1] not in arcs]
    return Diagram(title, vertex_labels(pattern, labels), plain, note, arcs=arcs)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
